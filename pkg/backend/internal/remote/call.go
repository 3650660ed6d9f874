package remote

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// hedgeAfter is how long a call waits for one endpoint before it also tries the next. It leaves time to renew
	// a pulse of 2 s at half its TTL. It grows with each round, so that a slow store is not made slower.
	hedgeAfter = 400 * time.Millisecond
	// attemptLimit frees the connection of an attempt that hangs. It grows likewise, so that a long read can finish.
	attemptLimit = 3 * time.Second
	askLimit     = 10 * time.Second
	sendLimit    = 5 * time.Second
	// maxAsking makes a burst queue here. At the store, its calls would all look slow, be repeated, and swamp it.
	maxAsking = 32
)

// ErrSilent is the fault of an endpoint that neither answers nor refuses.
var ErrSilent = errors.New("no answer in time")

// Ask makes a call that is safe to repeat, even at the same time and after Ask has returned. It tries further
// endpoints when one fails or is slow, and returns the first answer, or else what went wrong with each.
func Ask[E Endpoint, T any](ctx context.Context, p *Pool[E], call func(context.Context, E) (T, error)) (T, error) {
	type outcome struct {
		index int
		value T
		err   error
	}
	ctx, cancel := p.bind(ctx)
	defer cancel(nil)
	var none T
	giveUp := time.After(askLimit)
	if err := p.admit(ctx, giveUp); err != nil {
		return none, err
	}
	defer func() { <-p.asking }()
	var (
		n                = len(p.endpoints)
		first, _         = p.preferred()
		faults           = make([]error, n)
		outcomes         = make(chan outcome)
		hedge            = time.NewTimer(0)
		started, pending int
	)
	start := func() {
		index, round := (first+started)%n, time.Duration(1+started/n)
		started, pending = started+1, pending+1
		if faults[index] == nil {
			faults[index] = ErrSilent
		}
		hedge.Reset(round * hedgeAfter)
		go func() {
			value, err := within(ctx, round*attemptLimit, p.endpoints[index], call)
			select {
			case outcomes <- outcome{index, value, err}:
			case <-ctx.Done():
			}
		}()
	}
	for start(); pending > 0; {
		select {
		case o := <-outcomes:
			if o.err == nil {
				p.trust(p.endpoints[o.index])
				return o.value, nil
			}
			p.distrust(p.endpoints[o.index])
			faults[o.index], pending = o.err, pending-1
			if started < n && ctx.Err() == nil {
				start()
			}
		case <-hedge.C:
			p.distrust(p.endpoints[(first+started-1)%n])
			start()
		case <-giveUp:
			return none, p.explain(faults)
		case <-ctx.Done():
			p.distrust(p.endpoints[first]) // or callers in more of a hurry than hedgeAfter would never move on
			return none, fmt.Errorf("%w (%w)", context.Cause(ctx), p.explain(faults))
		}
	}
	return none, p.explain(faults)
}

func (p *Pool[E]) admit(ctx context.Context, giveUp <-chan time.Time) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case p.asking <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-giveUp:
		index, _ := p.preferred()
		return fmt.Errorf("%v: %w, behind other calls", p.endpoints[index], ErrSilent)
	}
}

// Do is [Ask] for a call with no result.
func (p *Pool[E]) Do(ctx context.Context, call func(context.Context, E) error) error {
	_, err := Ask(ctx, p, func(ctx context.Context, e E) (struct{}, error) { return struct{}{}, call(ctx, e) })
	return err
}

// Send makes a call at most once: a repeated commit would conflict with itself, and a repeated grant would leak.
// As there is no second chance, it goes only to an endpoint that has just answered; after a read, that costs nothing.
func Send[E Endpoint, T any](ctx context.Context, p *Pool[E], call func(context.Context, E) (T, error)) (T, error) {
	ctx, cancel := p.bind(ctx)
	defer cancel(nil)
	var none T
	index, trusted := p.preferred()
	e := p.endpoints[index]
	if !trusted || ctx.Err() != nil {
		var err error
		if e, err = Ask(ctx, p, func(ctx context.Context, e E) (E, error) { return e, e.Probe(ctx) }); err != nil {
			return none, err
		}
	}
	value, err := within(ctx, sendLimit, e, call)
	if err != nil {
		p.distrust(e)
		return none, fmt.Errorf("%v: %w", e, err)
	}
	p.trust(e)
	return value, nil
}

// within tells an endpoint's silence from the end of the caller's context; client libraries report both alike.
func within[E, T any](ctx context.Context, limit time.Duration, e E, call func(context.Context, E) (T, error)) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, ErrSilent)
	defer cancel()
	value, err := call(ctx, e)
	if deadline, _ := ctx.Deadline(); err != nil && !time.Now().Before(deadline) {
		<-ctx.Done() // gRPC can notice a deadline before the context's own timer does
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return value, err
}

// explain puts the fault of each endpoint that was tried on one line.
func (p *Pool[E]) explain(faults []error) (all error) {
	for i, fault := range faults {
		switch {
		case fault == nil:
		case all == nil:
			all = fmt.Errorf("%v: %w", p.endpoints[i], fault)
		default:
			all = fmt.Errorf("%w; %v: %w", all, p.endpoints[i], fault)
		}
	}
	return all
}
