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
	// waitRound is how long one call queues. The next keeps its place.
	waitRound = 5 * time.Minute
	// firstLook is long enough that a daemon which is merely busy is not asked about the queue as well.
	firstLook = 250 * time.Millisecond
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
		// A lease that ended before its answer came, say while this process was paused, has protected nothing yet.
		if _, gone := errors.AsType[*lease.GoneError](err); gone && time.Now().Before(until) {
			continue
		}
		if _, invalid := errors.AsType[*lease.InvalidError](err); err != nil && !invalid && a.mayHavePlace {
			a.withdraw(ctx)
		}
		return l, err
	}
}

type acquisition struct {
	*Client
	name, secret string
	request      Request
	until        time.Time
	// mayHavePlace is set once a daemon may have queued or granted the secret.
	mayHavePlace bool
	// queued is set once it has been seen in the queue. From then on an outage is waited out.
	queued  atomic.Bool
	telling sync.Mutex
}

func (a *acquisition) run(ctx context.Context) (*Lease, error) {
	for tries := a.newTries(); ; {
		sent := time.Now()
		grant, err := a.ask(ctx)
		o, failed := errors.AsType[outage](err)
		_, held := errors.AsType[*lease.HeldError](err)
		a.mayHavePlace = a.mayHavePlace || (!o.unsent && (!held || a.request.Wait > 0))
		switch waiting := time.Now().Before(a.until); {
		case err == nil && time.Since(sent) < time.Duration(grant.TTL)/10:
			return a.keep(ctx, grant, sent), nil
		case err == nil:
			// The TTL began at some unknown moment of the wait.
			return a.resume(ctx, grant)
		case ctx.Err() != nil:
			return nil, context.Cause(ctx)
		case held && waiting:
			tries = a.newTries()
		case !failed, tries.exhausted(o) && (!waiting || !a.queued.Load()):
			return nil, err
		default:
			pause(ctx, tries.after(o))
		}
	}
}

func (a *acquisition) ask(ctx context.Context) (grant lease.Grant, err error) {
	r, wait := a.request, min(max(0, time.Until(a.until)), waitRound)
	ask := withBody(on(http.MethodPost, "locks", a.name), lease.Request{
		TTL: lease.Duration(r.TTL), Wait: lease.Duration(wait), Shared: r.Shared,
		SoftTimeout: lease.Duration(r.SoftTimeout), Timeout: lease.Duration(r.Timeout),
		Who: cmp.Or(r.Who, identity.Who()), Operation: r.Operation, Reason: r.Reason, URL: cmp.Or(r.URL, identity.RunURL()),
	})
	ask.secret, ask.blocks = a.secret, wait
	ctx, cancel := context.WithCancel(ctx)
	if wait > 0 {
		defer startAfter(firstLook, func() { a.follow(ctx, cancel) })()
	}
	defer cancel()
	if err = a.once(ctx, ask, into(&grant)); isOutage(err) && a.queued.Load() && ctx.Err() == nil {
		a.tell(Waiting{Err: err})
	}
	if err == nil && grant.Secret != a.secret {
		err = errors.New("the server at " + a.Addr() + " does not answer like lockd")
	}
	return grant, err
}

// follow reports on the wait. If the queue has lost this waiter, its daemon hangs, and askAgain gives up on it.
func (a *acquisition) follow(ctx context.Context, askAgain func()) {
	id, missing := lease.WaiterID(a.secret), 0
	for interval := firstLook; ctx.Err() == nil; pause(ctx, interval) {
		var status lease.Status
		look, cancel := context.WithTimeout(ctx, 5*time.Second)
		err := a.once(look, on(http.MethodGet, "locks", a.name), into(&status))
		cancel()
		place := slices.IndexFunc(status.Waiters, func(w lease.Waiter) bool { return w.ID == id }) + 1
		if place > 0 {
			a.queued.Store(true)
			waiting := Waiting{Holders: status.Holders, Place: place}
			if status.Waiters[place-1].Frozen {
				waiting.Freeze = status.Freeze
			}
			a.tell(waiting)
			missing = 0
		} else if err == nil && interval >= time.Second {
			if missing++; missing == 2 {
				askAgain()
			}
		}
		// The longer the queue, the more each look costs the daemon, and the more there are who look.
		interval = min(4*interval, time.Second) + time.Duration(len(status.Waiters))*50*time.Millisecond
	}
}

func (a *acquisition) tell(w Waiting) {
	a.telling.Lock()
	defer a.telling.Unlock()
	if a.request.OnWait != nil {
		a.request.OnWait(w)
	}
}

// withdraw frees whatever the secret has, so that others need not wait for it to lapse.
func (a *acquisition) withdraw(ctx context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	release := on(http.MethodDelete, "locks", a.name)
	release.secret = a.secret
	_ = a.once(ctx, release, func(*http.Response) error { return nil }) // it lapses by itself
}
