package lease

import (
	"context"
	"errors"

	"github.com/lockd/lockd/pkg/backend"
)

// Renew gives a lease a whole TTL from now. It does not extend a hold.
func (m *Manager) Renew(ctx context.Context, name, secret string) (Lease, error) {
	return m.renew(ctx, name, hashOf(secret))
}

// renew waits for no other call on the name unless the lease is in doubt, so a busy queue cannot starve it.
// A pulse is deleted in the commit that ends its lease, so one that renews proves that the lease stands.
func (m *Manager) renew(ctx context.Context, name string, secret secretHash) (_ Lease, err error) {
	if m.options.OnRenew != nil {
		defer func() { m.options.OnRenew(err) }()
	}
	s, err := m.loadRecord(ctx, name)
	if err != nil {
		return Lease{}, err
	}
	h := s.holderOf(secret)
	switch {
	case h == nil:
		return Lease{}, m.gone(ctx, s, secret)
	case reached(h.Deadline, s.now):
		// The lease stays until its pulse lapses or it is released, which gives its run time to die.
		return Lease{}, &GoneError{Name: name, Lease: &Ended{Lease: h.Lease, End: EndTimedOut, EndedAt: h.Deadline}}
	case h.Witness != WitnessNone:
		if err := m.renewPulse(ctx, pulseKey(name, h.ID)); !errors.Is(err, backend.ErrLapsed) {
			h.renewed(s.now)
			return h.Lease, err
		}
	}
	return m.renewRecord(ctx, name, secret)
}

// renewRecord serves a lease that has no pulse: it never had one, or that has lapsed.
func (m *Manager) renewRecord(ctx context.Context, name string, secret secretHash) (l Lease, err error) {
	err = m.update(ctx, name, func(s *snapshot) error {
		h := s.holderOf(secret)
		if h == nil {
			return m.gone(ctx, s, secret)
		}
		if s.touch(h); h.Witness != WitnessNone {
			// The store still shows the pulse: it has yet to delete it, or a sidecar has started another.
			if err := m.renewPulse(ctx, pulseKey(name, h.ID)); errors.Is(err, backend.ErrLapsed) {
				s.lapse(h, m.liveness(h.Process))
			} else if err != nil {
				return err
			}
		}
		if len(s.ended) > 0 {
			return &GoneError{Name: name, Lease: &s.ended[0].Ended}
		}
		if l = h.Lease; !l.Hold {
			l.renewed(s.now)
		}
		return nil
	})
	return l, err
}

func (m *Manager) renewPulse(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return m.store.Renew(ctx, key)
}
