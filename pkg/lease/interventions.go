package lease

import (
	"context"
	"errors"
)

// interventions serves what a person does to the leases of others. See [Intervention].
type interventions struct {
	committer *committer
	history   *history
}

func (v *interventions) revoke(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	return v.forEachHolder(ctx, name, i.ID, func(s *snapshot, h *holder) error {
		h.Lease = s.leaseOf(h) // so that history shows its last renewal
		s.end(h, ending{end: EndRevoked, detail: i.detail()})
		return nil
	})
}

func (v *interventions) unhold(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	return v.forEachHolder(ctx, name, i.ID, func(s *snapshot, h *holder) error {
		if !h.Hold {
			return s.heldError("a run has it, not a hold")
		}
		s.end(h, ending{end: EndReleased, detail: i.detail()})
		return nil
	})
}

func (v *interventions) cancel(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	return v.forEachHolder(ctx, name, i.ID, func(s *snapshot, h *holder) error {
		if h.Witness == WitnessNone {
			return s.heldError("lockd has no way to reach this holder")
		}
		if h.Stop != nil {
			return nil
		}
		h.Stop = &Stop{Who: i.author()}
		if !s.isFull() {
			h.Stop.Reason = i.Reason
		}
		s.cancelled = append(s.cancelled, h.Lease)
		return nil
	})
}

// forEachHolder acts on the lease with that ID, or on all if id is empty, in one commit each. It picks the leases
// once at the start, so it never acts on their successors. It returns a refusal only if it could act on none.
func (v *interventions) forEachHolder(
	ctx context.Context, name, id string, act func(*snapshot, *holder) error,
) ([]Lease, error) {
	atStart, err := v.committer.read(ctx, name)
	if err != nil {
		return nil, err
	}
	var refusal error
	affected := []Lease{}
	for _, l := range atStart.leases() {
		if id != "" && id != l.ID {
			continue
		}
		err := v.committer.update(ctx, name, func(s *snapshot) error {
			h := s.holderByID(l.ID)
			if h == nil {
				return nil
			}
			return act(s, h)
		})
		_, refused := errors.AsType[*HeldError](err)
		switch {
		case refused:
			refusal = err
		case err != nil:
			return nil, err
		default:
			affected = append(affected, l)
		}
	}
	if len(affected) == 0 && refusal != nil {
		return nil, refusal
	}
	return affected, nil
}

// acknowledge implements [Manager.Acknowledge].
func (v *interventions) acknowledge(ctx context.Context, name string, i Intervention) (History, error) {
	var entry *historyEntry
	err := v.committer.update(ctx, name, func(s *snapshot) (err error) {
		// The first attempt fixes the ID, so that a retry cannot clear a newer ending that nobody has seen.
		if i.ID == "" && s.Previous != nil {
			i.ID = s.Previous.ID
		}
		entry, err = v.history.findByID(ctx, &s.change, i.ID)
		if err != nil || s.Previous == nil {
			return err
		}
		if s.Previous.ID == i.ID {
			entry = s.acknowledge(entry, i)
			return nil
		}
		if entry == nil || entry.Acknowledged == nil {
			return s.heldError(
				"its unclean ending is that of lease " + s.Previous.ID + ", and not the one that was named")
		}
		return nil
	})
	acknowledged := History{Leases: []Ended{}}
	if err == nil && entry != nil && entry.Acknowledged != nil {
		acknowledged.Leases = append(acknowledged.Leases, entry.Ended)
	}
	return acknowledged, err
}
