package leaser

import (
	"context"
	"time"

	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// rejoinPause is how often a run that has lost the daemon looks for it.
const rejoinPause = time.Second

// Watch follows the lease until it is released, so that [Place.Situation] knows of its loss.
func (p *Place) Watch() {
	if p.Secret == "" || p.lost != nil {
		return
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	p.stopWatching = func() {
		cancel()
		<-done
	}
	go func() {
		defer close(done)
		lost := p.watch(ctx)
		if ctx.Err() == nil {
			p.mu.Lock()
			p.lost = lost
			p.mu.Unlock()
			p.notify()
		}
	}()
}

func (p *Place) notify() {
	select {
	case p.Changed <- struct{}{}:
	default:
	}
}

// watch returns why the run must end, unless the context does first.
func (p *Place) watch(ctx context.Context) error {
	for {
		l := p.Lease()
		if l != nil {
			context.AfterFunc(l.Context(), p.notify)
			select {
			case <-ctx.Done():
				return nil
			case <-l.Held().Done():
			}
			why := context.Cause(l.Held())
			if !p.survives(why) {
				return why
			}
			p.Warn("lost the daemon (%v); the run goes on, since it holds the backend's lock", why)
			l.Detach()
		}
		err := p.rejoin(ctx)
		if err != nil {
			return err
		}
	}
}

// survives reports whether the run may go on without its lease: the backend's lock keeps others out, and nobody has
// ended the lease on purpose.
func (p *Place) survives(why error) bool {
	end := endOf(why)
	return p.session != nil && !p.LeaseDecides && (end == "" || end == lease.EndExpired)
}

// rejoin returns nil once the run has a lease again, its old one or a new one, so that the daemon shows it and can
// stop it.
func (p *Place) rejoin(ctx context.Context) error {
	for {
		l, err := p.Client.Resume(ctx, p.Name, p.Secret)
		if isGone(err) && !p.survives(err) {
			return err
		}
		if isGone(err) && !p.Joined {
			l, err = p.Client.Acquire(ctx, p.Name, p.requestAgain())
		}
		if err == nil {
			p.adopt(l)
			return nil
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(rejoinPause):
		}
	}
}

func (p *Place) requestAgain() client.Request {
	h := p.Holder
	return client.Request{TTL: h.TTL, Who: h.Who, Operation: h.Operation, Reason: h.Reason, URL: h.URL}
}

func (p *Place) adopt(l *client.Lease) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lease != nil && p.lease.ID != l.ID {
		p.lapsed = append(p.lapsed, p.lease)
	}
	p.lease, p.Secret = l, l.Secret
}
