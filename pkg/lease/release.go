package lease

import (
	"context"
	"errors"
)

// Release ends the lease that has secret, or gives up its place in the queue. It is safe to repeat.
// It returns the lease as it ended, now or before, or nil if the name knows of none.
// With [Outcome.KeptLock], it corrects the ending of a lease that has expired.
func (m *Manager) Release(ctx context.Context, name, secret string, o Outcome) (ended *Ended, err error) {
	if err := o.check(); err != nil {
		return nil, err
	}
	hash := hashOf(secret)
	m.listeners.withdraw(name, hash)
	err = m.updateQuickly(ctx, name, func(s *snapshot) error {
		if h := s.holderOf(hash); h != nil {
			s.release(h, o)
			m.handOver(s)
			ended = &s.ended[0].Ended
			return nil
		}
		s.withdraw(hash)
		past, err := m.spent(ctx, s, hash)
		ended = nil
		if err != nil || past == nil {
			return err
		}
		if o.KeptLock && past.End == EndExpired && past.Witness != WitnessNone {
			past = s.correct(past, o)
		}
		ended = &past.Ended
		return nil
	})
	return ended, err
}

// Revoke ends leases whatever their holders are doing, and returns them.
// The holders hear of it at once, and their writes are refused from now on.
func (m *Manager) Revoke(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	return m.intervene(ctx, name, i, func(s *snapshot, h *holder) error {
		h.Lease = s.shown(h)
		s.end(h, ending{end: EndRevoked, detail: i.detail()})
		return nil
	})
}

// Unhold ends a hold without its secret, and returns it. It refuses to touch a run's lease.
func (m *Manager) Unhold(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	return m.intervene(ctx, name, i, func(s *snapshot, h *holder) error {
		if !h.Hold {
			return s.refuse("a run has it, not a hold")
		}
		s.end(h, ending{end: EndReleased, detail: i.detail()})
		return nil
	})
}

// Cancel asks holders to stop gently, and returns their leases, which they keep until they have stopped.
func (m *Manager) Cancel(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	return m.intervene(ctx, name, i, func(s *snapshot, h *holder) error {
		if h.Witness == WitnessNone {
			return s.refuse("lockd has no way to reach this holder")
		}
		if h.Stop == nil {
			h.Stop = &Stop{Who: i.author()}
			if s.roomy() {
				h.Stop.Reason = i.Reason
			}
			s.cancelled = append(s.cancelled, h.Lease)
		}
		return nil
	})
}

// intervene acts on the leases that stand when it is called, and so never on their successors.
// It fails with a refusal only if it could act on none.
func (m *Manager) intervene(ctx context.Context, name string, i Intervention, act func(*snapshot, *holder) error) ([]Lease, error) {
	if err := i.check(); err != nil {
		return nil, err
	}
	seen, err := m.read(ctx, name)
	if err != nil {
		return nil, err
	}
	var refusal error
	affected := []Lease{}
	for _, l := range seen.leases() {
		if i.ID != "" && i.ID != l.ID {
			continue
		}
		err := m.update(ctx, name, func(s *snapshot) error {
			if h := s.holderByID(l.ID); h != nil {
				return act(s, h)
			}
			return nil
		})
		if _, held := errors.AsType[*HeldError](err); held {
			refusal = err
		} else if err != nil {
			return nil, err
		} else {
			affected = append(affected, l)
		}
	}
	if len(affected) == 0 && refusal != nil {
		return nil, refusal
	}
	return affected, nil
}
