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
	// Each of these contexts ends when the one before it does. renewing lasts while renewals are sent, held is
	// [Lease.Held], and work is [Lease.Context].
	renewing, held, work contextWithCancel
	background           sync.WaitGroup
	// awaitBackground waits for the renewals and the watch to end, which they do once renewing has ended.
	awaitBackground func()
	// renewNow asks for a renewal before it is due.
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

// resume renews a lease, and then keeps it alive.
func (c *Client) resume(ctx context.Context, grant lease.Grant) (*Lease, error) {
	renew := callOn(http.MethodPut, "locks", grant.Name)
	renew.secret = grant.Secret
	retries := c.newRetries()
	retries.limit = retryFor // even if nothing listens, since a daemon was there a moment ago
	for {
		sent := time.Now()
		err := c.tryOnce(ctx, renew, decodeInto(&grant.Lease))
		if err == nil {
			return c.keepAlive(ctx, grant, sent), nil
		}
		o, failed := errors.AsType[outage](err)
		if !failed {
			return nil, err
		}
		retries.record(o)
		if retries.exhausted() {
			return nil, err
		}
		pause(ctx, retries.after(o))
		if ctx.Err() != nil {
			return nil, err
		}
	}
}

// keepAlive starts the heartbeat of a lease whose TTL began no earlier than sent.
func (c *Client) keepAlive(ctx context.Context, grant lease.Grant, sent time.Time) *Lease {
	l := &Lease{Grant: grant, client: c, renewNow: make(chan struct{}, 1)}
	l.renewing = withCancel(context.WithoutCancel(ctx))
	l.held = withCancel(l.renewing)
	l.work = withCancel(l.held)
	l.update(grant.Lease)
	firstRenewal := time.Until(renewalDue(sent, time.Duration(grant.TTL)))
	stop := startAfter(min(watchPause, firstRenewal), func() {
		l.background.Go(l.watch)
		l.heartbeat(sent)
		l.background.Wait()
	})
	l.awaitBackground = sync.OnceFunc(stop)
	return l
}

// call returns a call about the lease's name that carries its secret.
func (l *Lease) call(method, route string) call {
	c := callOn(method, route, l.Name)
	c.secret = l.Secret
	return c
}

// Context ends when work under the lease must stop: it is lost, or its holder is asked to stop.
// [context.Cause] says which.
func (l *Lease) Context() context.Context { return l.work.Context }

// Held ends when the lease is lost or released. Unlike [Lease.Context] it outlasts a request to stop,
// so it suits cleaning up.
func (l *Lease) Held() context.Context { return l.held.Context }

// Current returns the lease as the daemon last showed it.
func (l *Lease) Current() lease.Lease { return *l.latest.Load() }

// update records the lease as a daemon has shown it, and ends the work if the holder has been asked to stop.
func (l *Lease) update(current lease.Lease) {
	old := l.latest.Load()
	if old != nil && current.Stop == nil {
		current.Stop = old.Stop // a response from before the request to stop may arrive after it
	}
	l.latest.Store(&current)
	if current.Stop != nil {
		l.work.cancel(ErrStop)
	}
}

// Note durably replaces the lease's [lease.Lease.Note], which history keeps. The limit is 1 KiB.
func (l *Lease) Note(ctx context.Context, text string) error {
	note := withBody(l.call(http.MethodPost, "note"), struct {
		Note string `json:"note"`
	}{text})
	noted, err := fetch[lease.Lease](ctx, l.client, note)
	if err == nil {
		l.update(noted)
	}
	return err
}

// Detach stops the heartbeat and leaves the lease to whoever else has its secret, or to expire.
func (l *Lease) Detach() {
	l.renewing.cancel(ErrReleased)
	l.awaitBackground()
}

// Release ends the lease cleanly. See [Lease.Finish].
func (l *Lease) Release(ctx context.Context) error { return l.Finish(ctx, lease.Outcome{}) }

// Finish ends the lease, and says how its run ended. It returns a [*lease.GoneError] if the lease had expired or
// been revoked. While no daemon answers, it tries until ctx ends or a TTL has passed, when the lease ends anyway.
func (l *Lease) Finish(ctx context.Context, outcome lease.Outcome) error {
	l.renewing.cancel(ErrReleased)
	defer l.awaitBackground()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(l.TTL))
	defer cancel()
	release := withBody(l.call(http.MethodDelete, "locks"), outcome)
	read := func(r *http.Response) error {
		end := lease.End(r.Header.Get("Lease-End"))
		if end == lease.EndExpired || end == lease.EndRevoked {
			return &lease.GoneError{Name: l.Name, Lease: &lease.Ended{Lease: l.Current(), End: end}}
		}
		return nil
	}
	var failure error
	pauses := l.client.newBackoff()
	for ctx.Err() == nil {
		// A daemon that hangs must leave time to tell another.
		attempt, cancel := context.WithTimeout(ctx, max(time.Duration(l.TTL)/4, time.Second))
		err := l.client.tryOnce(attempt, release, read)
		cancel()
		if !isOutage(err) {
			return err
		}
		// The error of a try that ctx cut short says less than the one before it.
		if failure == nil || ctx.Err() == nil {
			failure = err
		}
		pause(ctx, pauses.after(err))
	}
	return fmt.Errorf("the lease was not released, and will expire: %w", cmp.Or(failure, ctx.Err()))
}
