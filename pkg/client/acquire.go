package client

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/pkg/lease"
)

// Forever is the Wait of a request that queues until its context ends.
const Forever = time.Duration(math.MaxInt64)

const (
	// maxWaitPerCall is how long one call queues. The next call keeps its place in the queue.
	maxWaitPerCall = 5 * time.Minute
	// firstQueuePoll is how long a call is in flight before the queue is polled. A daemon that is merely busy answers
	// sooner, and is spared the extra call.
	firstQueuePoll   = 250 * time.Millisecond
	queuePollTimeout = 5 * time.Second
)

// Request asks for a lease. Its zero value asks for an exclusive one, at once, on the terms of the name's policy.
type Request struct {
	TTL time.Duration
	// Wait is how long to queue if the name is held.
	Wait   time.Duration
	Shared bool
	// SoftTimeout, counted from the grant, ends the lease's context. At Timeout the daemon stops renewing.
	SoftTimeout, Timeout time.Duration

	// Who is user@host if empty, and URL that of the CI run.
	Who, Operation, Reason, URL string

	// OnWait, if set, is told every few seconds how the wait is going. It must not block.
	OnWait func(Waiting)
}

// Waiting is the progress of a queued request.
type Waiting struct {
	Holders []lease.Lease
	// Place is 1 for the next to be served.
	Place int
	// Freeze is set while that keeps the request out.
	Freeze *lease.Freeze
	// Err is set, and nothing else, while no daemon answers.
	Err error
}

// Acquire returns a lease that is renewed until it is released. ctx bounds only the wait.
func (c *Client) Acquire(ctx context.Context, name string, r Request) (*Lease, error) {
	until := time.Now().Add(r.Wait)
	for {
		a := &acquisition{Client: c, name: name, request: r, until: until, secret: lease.NewSecret()}
		l, err := a.run(ctx)
		// A lease that ended before its response came, say while this process was paused, has protected nothing yet.
		if isGone(err) && time.Now().Before(until) {
			continue
		}
		if err != nil && !isInvalid(err) && a.mayHavePlace {
			a.withdraw(ctx)
		}
		return l, err
	}
}

// acquisition is an attempt to get a lease with one secret. It may take many calls, to several daemons.
type acquisition struct {
	*Client
	name, secret string
	request      Request
	// until is when the wait ends.
	until time.Time
	// mayHavePlace is set once a daemon may have queued or granted the secret.
	mayHavePlace bool
	// queued is set once the request has been seen in the queue. From then on an outage is waited out.
	queued atomic.Bool
	// reportMu keeps the calls of OnWait from overlapping.
	reportMu sync.Mutex
}

func (a *acquisition) run(ctx context.Context) (*Lease, error) {
	retries := a.newRetries()
	for {
		sent := time.Now()
		grant, err := a.ask(ctx)
		o, failed := errors.AsType[outage](err)
		_, held := errors.AsType[*lease.HeldError](err)
		refusedAtOnce := held && a.request.Wait <= 0
		if !o.unsent && !refusedAtOnce {
			a.mayHavePlace = true
		}
		stillWaiting := time.Now().Before(a.until)
		switch {
		case err == nil && time.Since(sent) < time.Duration(grant.TTL)/10:
			return a.keepAlive(ctx, grant, sent), nil
		case err == nil:
			// The TTL began at some unknown moment of the wait. A renewal starts it at a known one.
			return a.resume(ctx, grant)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case held && stillWaiting:
			retries = a.newRetries()
			continue
		case !failed:
			return nil, err
		}
		retries.record(o)
		waitsOutOutage := stillWaiting && a.queued.Load()
		if retries.exhausted() && !waitsOutOutage {
			return nil, err
		}
		pause(ctx, retries.after(o))
	}
}

// ask makes one call for the lease, and polls the queue while that call waits.
func (a *acquisition) ask(ctx context.Context) (lease.Grant, error) {
	r := a.request
	wait := min(max(0, time.Until(a.until)), maxWaitPerCall)
	acquire := withBody(callOn(http.MethodPost, "locks", a.name), lease.Request{
		TTL:         lease.Duration(r.TTL),
		Wait:        lease.Duration(wait),
		Shared:      r.Shared,
		SoftTimeout: lease.Duration(r.SoftTimeout),
		Timeout:     lease.Duration(r.Timeout),
		Who:         cmp.Or(r.Who, identity.Who()),
		Operation:   r.Operation,
		Reason:      r.Reason,
		URL:         cmp.Or(r.URL, identity.RunURL()),
	})
	acquire.secret = a.secret
	acquire.extraTime = wait
	ctx, cancel := context.WithCancel(ctx)
	if wait > 0 {
		stopPolling := startAfter(firstQueuePoll, func() { a.pollQueue(ctx, cancel) })
		defer stopPolling() // runs after cancel, which ends the polling that it waits for
	}
	defer cancel()
	var grant lease.Grant
	err := a.tryOnce(ctx, acquire, decodeInto(&grant))
	if isOutage(err) && a.queued.Load() && ctx.Err() == nil {
		a.report(Waiting{Err: err})
	}
	if err == nil && grant.Secret != a.secret {
		err = errors.New("the server at " + a.Addr() + " does not answer like lockd")
	}
	return grant, err
}

// pollQueue reports the request's place in the queue until ctx ends. If the request is missing from the queue twice,
// the daemon that has the call must be stuck, and abandonCall is called so that the request is made again.
func (a *acquisition) pollQueue(ctx context.Context, abandonCall func()) {
	id := lease.WaiterID(a.secret)
	interval := firstQueuePoll
	timesMissing := 0
	for ctx.Err() == nil {
		var status lease.Status
		poll, cancel := context.WithTimeout(ctx, queuePollTimeout)
		err := a.tryOnce(poll, callOn(http.MethodGet, "locks", a.name), decodeInto(&status))
		cancel()
		i := slices.IndexFunc(status.Waiters, func(w lease.Waiter) bool { return w.ID == id })
		if i >= 0 {
			a.queued.Store(true)
			waiting := Waiting{Holders: status.Holders, Place: i + 1}
			if status.Waiters[i].Frozen {
				waiting.Freeze = status.Freeze
			}
			a.report(waiting)
			timesMissing = 0
		} else if err == nil && interval >= time.Second {
			timesMissing++
			if timesMissing == 2 {
				abandonCall()
			}
		}
		// The longer the queue, the more each poll costs the daemon, and the more clients there are that poll.
		interval = min(4*interval, time.Second) + time.Duration(len(status.Waiters))*50*time.Millisecond
		pause(ctx, interval)
	}
}

func (a *acquisition) report(w Waiting) {
	a.reportMu.Lock()
	defer a.reportMu.Unlock()
	if a.request.OnWait != nil {
		a.request.OnWait(w)
	}
}

// withdraw frees the secret's lease or place in the queue, so that others need not wait for it to expire.
func (a *acquisition) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	release := callOn(http.MethodDelete, "locks", a.name)
	release.secret = a.secret
	_ = a.tryOnce(ctx, release, ignoreBody) // if this fails, it expires by itself
}
