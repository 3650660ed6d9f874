package remote

import (
	"context"
	"errors"
	"fmt"
	"time"
)

const (
	// hedgeAfter is how long a call waits for one endpoint before it also tries the next. It leaves time to renew
	// a pulse of 2 s at half its TTL. It grows with each round of the endpoints, so a slow store is not made slower.
	hedgeAfter = 400 * time.Millisecond
	// attemptTimeout frees the connection of an attempt that hangs. It grows too, so that a long read can finish.
	attemptTimeout = 3 * time.Second
	// retryTimeout bounds all the attempts of a [Retry] together, and onceTimeout the one attempt of a [Once].
	retryTimeout = 10 * time.Second
	onceTimeout  = 5 * time.Second
	// maxInFlight makes a burst queue here. At the store, its calls would all look slow, be repeated, and swamp it.
	maxInFlight = 32
)

// ErrTimeout is the error of an endpoint that neither answers nor refuses.
var ErrTimeout = errors.New("no answer in time")

// Retry makes an idempotent call. It tries the next endpoint when one fails or is slow, and returns the first answer,
// or else the error of each endpoint. Attempts may overlap, and may still be running after Retry has returned.
func Retry[E Endpoint, T any](ctx context.Context, p *Pool[E], call func(context.Context, E) (T, error)) (T, error) {
	type result struct {
		index int
		value T
		err   error
	}
	ctx, cancel := p.untilClosed(ctx)
	defer cancel(nil)
	var none T
	giveUp := time.After(retryTimeout)
	err := p.acquireSlot(ctx, giveUp)
	if err != nil {
		return none, err
	}
	defer p.releaseSlot()

	var (
		n                = len(p.endpoints)
		first, _         = p.preferred()
		errs             = make([]error, n) // by endpoint; nil for those that have not been tried
		results          = make(chan result)
		hedge            = time.NewTimer(0)
		started, pending int
	)
	startAttempt := func() {
		index := (first + started) % n
		round := time.Duration(1 + started/n)
		started++
		pending++
		if errs[index] == nil {
			errs[index] = ErrTimeout
		}
		hedge.Reset(round * hedgeAfter)
		go func() {
			value, err := attempt(ctx, round*attemptTimeout, p.endpoints[index], call)
			select {
			case results <- result{index, value, err}:
			case <-ctx.Done():
			}
		}()
	}
	startAttempt()
	for pending > 0 {
		select {
		case r := <-results:
			if r.err == nil {
				p.reportSuccess(p.endpoints[r.index])
				return r.value, nil
			}
			p.reportFailure(p.endpoints[r.index])
			errs[r.index] = r.err
			pending--
			if started < n && ctx.Err() == nil {
				startAttempt()
			}
		case <-hedge.C:
			latest := (first + started - 1) % n
			p.reportFailure(p.endpoints[latest])
			startAttempt()
		case <-giveUp:
			return none, p.joinErrors(errs)
		case <-ctx.Done():
			p.reportFailure(p.endpoints[first]) // or callers with deadlines below hedgeAfter would never fail over
			return none, fmt.Errorf("%w (%w)", context.Cause(ctx), p.joinErrors(errs))
		}
	}
	return none, p.joinErrors(errs)
}

func (p *Pool[E]) acquireSlot(ctx context.Context, giveUp <-chan time.Time) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	select {
	case p.slots <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-giveUp:
		index, _ := p.preferred()
		return fmt.Errorf("%v: %w, behind other calls", p.endpoints[index], ErrTimeout)
	}
}

func (p *Pool[E]) releaseSlot() { <-p.slots }

// Once makes a call at most once: a repeated commit would conflict with itself, and a repeated grant would leak.
// So it uses only an endpoint that has just answered, and probes for one if need be. After a read, there is one.
func Once[E Endpoint, T any](ctx context.Context, p *Pool[E], call func(context.Context, E) (T, error)) (T, error) {
	ctx, cancel := p.untilClosed(ctx)
	defer cancel(nil)
	var none T
	e, err := p.healthyEndpoint(ctx)
	if err != nil {
		return none, err
	}
	value, err := attempt(ctx, onceTimeout, e, call)
	if err != nil {
		p.reportFailure(e)
		return none, fmt.Errorf("%v: %w", e, err)
	}
	p.reportSuccess(e)
	return value, nil
}

func (p *Pool[E]) healthyEndpoint(ctx context.Context) (E, error) {
	index, healthy := p.preferred()
	if healthy && ctx.Err() == nil {
		return p.endpoints[index], nil
	}
	return Retry(ctx, p, func(ctx context.Context, e E) (E, error) { return e, e.Probe(ctx) })
}

// attempt calls one endpoint. It returns [ErrTimeout] after timeout, and the cause of ctx if that ends first.
// The client libraries report both alike.
func attempt[E, T any](
	ctx context.Context, timeout time.Duration, e E, call func(context.Context, E) (T, error),
) (T, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, ErrTimeout)
	defer cancel()
	value, err := call(ctx, e)
	if err == nil {
		return value, nil
	}
	deadline, _ := ctx.Deadline()
	if !time.Now().Before(deadline) {
		<-ctx.Done() // gRPC can notice a deadline before the context's own timer does
	}
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return value, err
}

// joinErrors puts the error of each endpoint that was tried on one line.
func (p *Pool[E]) joinErrors(errs []error) (all error) {
	for i, err := range errs {
		switch {
		case err == nil:
		case all == nil:
			all = fmt.Errorf("%v: %w", p.endpoints[i], err)
		default:
			all = fmt.Errorf("%w; %v: %w", all, p.endpoints[i], err)
		}
	}
	return all
}
