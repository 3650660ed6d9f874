package lease

import (
	"context"
	"errors"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// renewer serves the calls that a holder makes while it keeps its lease.
type renewer struct {
	store     backend.Store
	reader    *reader
	committer *committer
	history   *history
	probe     processProbe
	// onRenew is [Options.OnRenew].
	onRenew func(error)
}

// renew normally renews only the lease's pulse. It then takes no name lock, so a busy queue cannot starve it.
// A pulse is deleted in the commit that ends its lease, so a pulse that renews proves that the lease is still held.
func (r *renewer) renew(ctx context.Context, name string, secret secretHash) (_ Lease, err error) {
	if r.onRenew != nil {
		defer func() { r.onRenew(err) }()
	}
	s, err := r.reader.loadRecord(ctx, name)
	if err != nil {
		return Lease{}, err
	}
	h := s.holderOf(secret)
	switch {
	case h == nil:
		return Lease{}, r.history.goneError(ctx, &s.change, secret)
	case reached(h.Deadline, s.now):
		// The lease stays until its pulse lapses or it is released, which gives its run time to die.
		return Lease{}, &GoneError{Name: name, Lease: &Ended{Lease: h.Lease, End: EndTimedOut, EndedAt: h.Deadline}}
	case h.Witness == WitnessNone:
		return r.renewRecord(ctx, name, secret)
	}
	err = r.renewPulse(ctx, name, h)
	if errors.Is(err, backend.ErrLapsed) {
		return r.renewRecord(ctx, name, secret)
	}
	h.setRenewed(s.now)
	return h.Lease, err
}

// renewRecord renews a lease that has no pulse, because it never had one or because that has lapsed.
func (r *renewer) renewRecord(ctx context.Context, name string, secret secretHash) (l Lease, err error) {
	err = r.committer.update(ctx, name, func(s *snapshot) error {
		h := s.holderOf(secret)
		if h == nil {
			return r.history.goneError(ctx, &s.change, secret)
		}
		s.extendUnwatched(h)
		if h.Witness != WitnessNone {
			// The holder has not expired, so the store still shows a pulse. Either the store has yet to delete the
			// lapsed one, or a daemon that watches the process has created another.
			err := r.renewPulse(ctx, name, h)
			if errors.Is(err, backend.ErrLapsed) {
				s.expire(h, r.probe.liveness(h.Process))
			} else if err != nil {
				return err
			}
		}
		if len(s.ended) > 0 {
			return &GoneError{Name: name, Lease: &s.ended[0].Ended}
		}
		l = h.Lease
		if !l.Hold {
			l.setRenewed(s.now)
		}
		return nil
	})
	return l, err
}

func (r *renewer) renewPulse(ctx context.Context, name string, h *holder) error {
	return r.store.Renew(ctx, storekey.LeasePulse(name, h.ID))
}

// setNote implements [Manager.Note].
func (r *renewer) setNote(ctx context.Context, name string, secret secretHash, text string) (l Lease, err error) {
	err = r.committer.update(ctx, name, func(s *snapshot) error {
		h := s.holderOf(secret)
		switch {
		case h == nil:
			return r.history.goneError(ctx, &s.change, secret)
		case len(s.Holders) > 1 && s.isFull():
			return ErrCrowded
		}
		h.Note = text
		l = s.leaseOf(h)
		return nil
	})
	return l, err
}
