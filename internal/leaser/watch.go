package leaser

import (
	"context"
	"time"

	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// rejoinInterval is how often a run that has lost the daemon looks for it.
const rejoinInterval = time.Second

// Watch follows the lease until it is released, so that [Leaser.Status] knows of its loss.
func (l *Leaser) Watch() {
	if l.Secret == "" || l.lost != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	l.stopWatching = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		lost := l.watch(ctx)
		if ctx.Err() == nil {
			l.mu.Lock()
			l.lost = lost
			l.mu.Unlock()
			l.notify()
		}
	}()
}

func (l *Leaser) notify() {
	select {
	case l.Changed <- struct{}{}:
	default:
	}
}

// watch returns why the run must end, unless the context does first.
func (l *Leaser) watch(ctx context.Context) error {
	for {
		held := l.Lease()
		if held != nil {
			context.AfterFunc(held.Context(), l.notify)
			select {
			case <-ctx.Done():
				return nil
			case <-held.Held().Done():
			}
			why := context.Cause(held.Held())
			if !l.canRunWithoutLease(why) {
				return why
			}
			l.Warn("lost the daemon (%v); the run goes on, since it holds the backend's lock", why)
			held.Detach()
		}
		err := l.rejoin(ctx)
		if err != nil {
			return err
		}
	}
}

// canRunWithoutLease reports whether the run may go on without its lease: the backend's lock keeps others out, and
// nobody has ended the lease on purpose.
func (l *Leaser) canRunWithoutLease(why error) bool {
	end := endOf(why)
	return l.session != nil && !l.LeaseDecides && (end == "" || end == lease.EndExpired)
}

// rejoin returns nil once the run has a lease again, its old one or a new one, so that the daemon shows it and can
// stop it.
func (l *Leaser) rejoin(ctx context.Context) error {
	for {
		held, err := l.Client.Resume(ctx, l.Name, l.Secret)
		if isGone(err) && !l.canRunWithoutLease(err) {
			return err
		}
		if isGone(err) && !l.Joined {
			held, err = l.Client.Acquire(ctx, l.Name, l.requestAgain())
		}
		if err == nil {
			l.adopt(held)
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rejoinInterval):
		}
	}
}

func (l *Leaser) requestAgain() client.Request {
	h := l.Holder
	return client.Request{TTL: h.TTL, Who: h.Who, Operation: h.Operation, Reason: h.Reason, URL: h.URL}
}

func (l *Leaser) adopt(held *client.Lease) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.lease != nil && l.lease.ID != held.ID {
		l.expired = append(l.expired, l.lease)
	}
	l.lease, l.Secret = held, held.Secret
}
