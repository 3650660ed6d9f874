package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// The causes with which a lease's contexts end, beside a [*lease.GoneError].
var (
	// ErrUnrenewed means that nine tenths of the TTL have passed with no renewal, so the lease is about to pass on.
	ErrUnrenewed = errors.New("the lease could not be renewed in time")
	// ErrStop means that the holder was asked to stop, and still holds the lease. [Lease.Current] says by whom.
	ErrStop = errors.New("the holder was asked to stop")
	// ErrReleased means that this process has let the lease go.
	ErrReleased = errors.New("the lease was released")
)

// Lease is a lease that this process keeps alive, until [Lease.Release].
type Lease struct {
	// Grant is the lease as it was granted.
	lease.Grant

	client *Client
	latest atomic.Pointer[lease.Lease]
	// Each of these contexts ends with the one before it.
	beating, held, work contextWithCancel
	background          sync.WaitGroup
	// awaitQuiet returns once the calls in the background have ended with beating.
	awaitQuiet func()
	// renewNow asks for a renewal out of turn.
	renewNow chan struct{}
}

type contextWithCancel struct {
	context.Context
	cancel context.CancelCauseFunc
}

func withCancel(parent context.Context) (c contextWithCancel) {
	c.Context, c.cancel = context.WithCancelCause(parent)
	return c
}

// Resume keeps alive a lease that was acquired elsewhere, such as by a parent process.
func (c *Client) Resume(ctx context.Context, name, secret string) (*Lease, error) {
	return c.resume(ctx, lease.Grant{Lease: lease.Lease{Name: name}, Secret: secret})
}

func (c *Client) resume(ctx context.Context, grant lease.Grant) (*Lease, error) {
	renew := on(http.MethodPut, "locks", grant.Name)
	renew.secret = grant.Secret
	for tries := c.newTries(); ; {
		sent := time.Now()
		err := c.once(ctx, renew, into(&grant.Lease))
		if err == nil {
			return c.keep(ctx, grant, sent), nil
		}
		tries.patience = patience // the daemon was there a moment ago
		o, failed := errors.AsType[outage](err)
		if !failed || tries.exhausted(o) || !pause(ctx, tries.after(o)) {
			return nil, err
		}
	}
}

// keep starts the heartbeat of a lease whose TTL began no earlier than sent.
func (c *Client) keep(ctx context.Context, grant lease.Grant, sent time.Time) *Lease {
	l := &Lease{Grant: grant, client: c, renewNow: make(chan struct{}, 1)}
	l.beating = withCancel(context.WithoutCancel(ctx))
	l.held = withCancel(l.beating)
	l.work = withCancel(l.held)
	l.learn(grant.Lease)
	renewalDue := time.Until(sent.Add(time.Duration(grant.TTL) / 2))
	l.awaitQuiet = sync.OnceFunc(startAfter(min(listenPause, renewalDue), func() {
		l.background.Go(l.listen)
		l.beat(sent)
		l.background.Wait()
	}))
	return l
}

// Context ends when work under the lease must stop: it is lost, or its holder is asked to stop.
// [context.Cause] says which.
func (l *Lease) Context() context.Context { return l.work.Context }

// Held ends when the lease is lost or released. Unlike [Lease.Context] it outlasts a request to stop,
// so it suits cleaning up.
func (l *Lease) Held() context.Context { return l.held.Context }

// Current returns the lease as the daemon last showed it.
func (l *Lease) Current() lease.Lease { return *l.latest.Load() }

func (l *Lease) learn(current lease.Lease) {
	if old := l.latest.Load(); old != nil && current.Stop == nil {
		current.Stop = old.Stop // answers can overtake each other
	}
	if l.latest.Store(&current); current.Stop != nil {
		l.work.cancel(ErrStop)
	}
}

// Note durably replaces the lease's [lease.Lease.Note], which history keeps. The limit is 1 KiB.
func (l *Lease) Note(ctx context.Context, text string) error {
	note := withBody(on(http.MethodPost, "note", l.Name), struct {
		Note string `json:"note"`
	}{text})
	note.secret = l.Secret
	noted, err := fetch[lease.Lease](ctx, l.client, note)
	if err == nil {
		l.learn(noted)
	}
	return err
}

// Detach stops the heartbeat and leaves the lease to whoever else has its secret, or to expire.
func (l *Lease) Detach() {
	l.beating.cancel(ErrReleased)
	l.awaitQuiet()
}

// Release ends the lease cleanly. See [Lease.Finish].
func (l *Lease) Release(ctx context.Context) error { return l.Finish(ctx, lease.Outcome{}) }

// Finish ends the lease, and says how its run ended. It returns a [*lease.GoneError] if the lease had expired or
// been revoked. While no daemon answers, it tries until ctx ends or a TTL has passed, when the lease ends anyway.
func (l *Lease) Finish(ctx context.Context, outcome lease.Outcome) error {
	l.beating.cancel(ErrReleased)
	defer l.awaitQuiet()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(l.TTL))
	defer cancel()
	release := withBody(on(http.MethodDelete, "locks", l.Name), outcome)
	release.secret = l.Secret
	read := func(r *http.Response) error {
		if end := lease.End(r.Header.Get("Lease-End")); end == lease.EndExpired || end == lease.EndRevoked {
			return &lease.GoneError{Name: l.Name, Lease: &lease.Ended{Lease: l.Current(), End: end}}
		}
		return nil
	}
	var failure error
	pauses := l.client.newBackoff()
	for ctx.Err() == nil {
		// A daemon that hangs must leave time to tell another.
		attempt, cancel := context.WithTimeout(ctx, max(time.Duration(l.TTL)/4, time.Second))
		err := l.client.once(attempt, release, read)
		if cancel(); !isOutage(err) {
			return err
		}
		if failure == nil || ctx.Err() == nil {
			failure = err
		}
		pause(ctx, pauses.after(err))
	}
	return fmt.Errorf("the lease was not released, and will expire: %w", cmp.Or(failure, ctx.Err()))
}
