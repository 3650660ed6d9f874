package lease

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"
)

// Owner is who a lease is for.
type Owner struct {
	// Secret makes an acquire safe to repeat. If it is empty the manager picks one.
	Secret string
	// Process, if set, is watched in place of a heartbeat.
	Process Process
}

// Acquire grants a lease, after queueing for up to r.Wait. Asking again with a live secret renews that lease,
// and with a queued one keeps its place.
func (m *Manager) Acquire(ctx context.Context, name string, r Request, owner Owner) (Grant, error) {
	t, err := m.termsFor(name, r, owner.Process, WitnessHeartbeat)
	if err != nil {
		return Grant{}, err
	}
	return m.acquire(ctx, name, t, owner.Secret)
}

// termsFor uses witness unless there is a process to watch.
func (m *Manager) termsFor(name string, r Request, process Process, witness Witness) (terms, error) {
	if process != "" {
		witness = WitnessProcess
	}
	t, err := r.terms(m.options.Policy(name), witness, m.store.RoundTTL)
	t.Process = process
	return t, err
}

// Hold grants a lease that lasts for r.For with no sign of life. The secret is as in [Owner].
func (m *Manager) Hold(ctx context.Context, name string, r HoldRequest, secret string) (Grant, error) {
	t, err := r.terms()
	if err != nil {
		return Grant{}, err
	}
	return m.acquire(ctx, name, t, secret)
}

// attempt is one open call for a lease.
type attempt struct {
	ticket
	until time.Time
	// mayReturn is set if the caller knows the secret, and so can ask again.
	mayReturn bool

	// withdrawn is set once the caller has released the secret that it waits with.
	withdrawn bool
	// queued is set once the call may have a place, and placed once it surely had one.
	queued, placed bool
	// frozen is set while a freeze keeps the call out. The end of that changes no record, so nothing would wake it.
	frozen bool

	grant    Grant
	repeated bool
}

// errQueued is an attempt's answer while it should go on waiting.
var errQueued = errors.New("queued")

func (m *Manager) acquire(ctx context.Context, name string, t terms, secret string) (Grant, error) {
	a := &attempt{
		ticket: ticket{terms: t, call: call{m.id, m.calls.Add(1)}, gone: ctx.Done()}, until: time.Now().Add(t.wait), mayReturn: secret != "",
	}
	if secret == "" {
		secret = NewSecret()
	}
	a.Secret = hashOf(secret)
	if err := m.pursue(ctx, name, a); err != nil {
		return Grant{}, err
	}
	a.grant.Secret = secret
	if !a.repeated {
		return a.grant, nil
	}
	// The caller counts the TTL from this call, not from the one whose answer it missed.
	var err error
	a.grant.Lease, err = m.Renew(ctx, name, secret)
	return a.grant, err
}

func (m *Manager) pursue(ctx context.Context, name string, a *attempt) error {
	if a.wait == 0 {
		return m.updateQuickly(ctx, name, func(s *snapshot) error { return m.try(ctx, s, a) })
	}
	// Listening starts before the first try, so that no change falls between a try and the wait for the next.
	// That try commits, so it cannot miss what comes before it.
	var tried atomic.Uint64
	tried.Store(math.MaxUint64)
	l := m.listeners.add(name, &a.ticket, func(r *record, place int) bool {
		return !r.active() || (r.Revision > tried.Load() && (place < 0 || r.admits(place, a.Shared)))
	})
	defer m.listeners.remove(l)
	defer m.presence.need()()
	timeout := time.NewTimer(a.wait)
	defer timeout.Stop()
	for {
		if handed := a.granted.Load(); handed != nil {
			a.grant, a.repeated = *handed, false
			return nil
		}
		err := m.updateQuickly(ctx, name, func(s *snapshot) error {
			if tried.Store(s.Revision); l.withdrawn.Load() {
				a.withdrawn, a.mayReturn = true, false
			}
			return m.try(ctx, s, a)
		})
		if errors.Is(err, errQueued) {
			a.placed = true
			var thaw <-chan time.Time
			if a.frozen {
				thaw = time.After(thawPoll)
			}
			select {
			case <-thaw:
				continue
			case <-l.woken:
				continue
			case <-timeout.C:
				continue
			case <-ctx.Done():
			}
		} else if _, held := errors.AsType[*HeldError](err); err == nil || held {
			return err
		}
		if a.queued && !errors.Is(context.Cause(ctx), ErrShutdown) {
			m.spawn(func() { m.abandon(name, a) })
		}
		return cmp.Or(context.Cause(ctx), err)
	}
}

// try grants, queues or refuses.
func (m *Manager) try(ctx context.Context, s *snapshot, a *attempt) error {
	if h := s.holderOf(a.Secret); h != nil {
		a.grant, a.repeated = s.grantOf(h), a.granted.Load() == nil
		return nil
	}
	if past, err := m.spent(ctx, s, a.Secret); err != nil {
		return err
	} else if past != nil {
		return &GoneError{Name: s.name, Lease: &past.Ended}
	}
	place, roomy := s.place(a.Secret), s.roomy()
	s.markFrozen()
	a.frozen = s.keepsOut(&a.Lease)
	if s.admits(place, a.Shared) && !a.withdrawn && !a.frozen {
		if len(s.Holders) > 0 && !roomy {
			return ErrCrowded
		}
		a.grant, a.repeated = s.grantOf(s.grant(a.terms)), false
		return nil
	}
	if a.withdrawn || !time.Now().Before(a.until) {
		held := s.refuse("")
		if a.frozen {
			held = s.refuseFrozen()
		}
		if place >= 0 {
			held.Queued = place
		}
		s.leave(a.Secret, a.call, a.mayReturn)
		return held
	}
	if place < 0 && (len(s.Queue) >= maxWaiters || !roomy) {
		return ErrCrowded
	}
	// Of two open calls with one secret the later has the place, or they would take it from each other for ever.
	if place < 0 || !a.placed || s.Queue[place].away() {
		if err := m.ensurePresent(ctx); err != nil {
			return err
		}
		a.queued = true
		s.enqueue(a.terms, a.call)
	}
	return errQueued
}

// abandon gives up the place of a call that has ended. It must succeed: others wait behind that place.
func (m *Manager) abandon(name string, a *attempt) {
	leave := func(s *snapshot) error {
		s.leave(a.Secret, a.call, a.mayReturn)
		return nil
	}
	for m.update(m.life, name, leave) != nil {
		if !pause(m.life, retryPause) {
			return
		}
	}
}
