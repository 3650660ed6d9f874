package state

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// Purge says which of a name's versions to remove. The current one always stays.
type Purge struct {
	// Version, unless it is zero, is the only one to remove.
	Version uint64
	// Keep is otherwise how many stay beside the current one, the newest first.
	Keep int
	// Refused also removes the refused versions that came after the last accepted write. They may await recovery.
	Refused bool
}

// Purged is what a purge has removed.
type Purged struct {
	Versions int   `json:"versions"`
	Bytes    int64 `json:"bytes"`
}

// Purge removes versions and frees their room at once, but for those that are being read. It adds nothing to the
// store, so it works on one that refuses state. It leaves the current state as it is, so it needs no lease.
func (s *Store) Purge(ctx context.Context, name string, p Purge) (Purged, error) {
	var done Purged
	for {
		removed, err := s.purgeSome(ctx, name, p)
		if errors.Is(err, backend.ErrConflict) {
			continue
		}
		if err != nil {
			return done, err
		}
		for _, e := range removed {
			done.Versions++
			done.Bytes += e.Stored
			s.discard(ctx, e.markKey())
		}
		if len(removed) < prunesPerWrite {
			return done, nil
		}
	}
}

// purgeSome makes garbage of as many versions as fit one commit.
func (s *Store) purgeSome(ctx context.Context, name string, p Purge) ([]entry, error) {
	_, kept, err := s.head(ctx, name)
	if err == nil {
		err = s.hasBucketFor(kept)
	}
	if err != nil {
		return nil, err
	}
	items, err := s.get(ctx, headKey(name), usageKey(shardOf(name)))
	if err != nil {
		return nil, err
	}
	if !items[0].Exists() {
		return nil, fmt.Errorf("%w: %s has never had one", ErrNone, name)
	}
	h, err := decode[head](items[0])
	if err != nil {
		return nil, err
	}
	removed, err := p.pick(name, h)
	if err != nil || len(removed) == 0 {
		return nil, err
	}
	removed = removed[:min(len(removed), prunesPerWrite)]
	before := h.bytes()
	h.Highest = h.next() - 1
	h.Entries = slices.DeleteFunc(h.Entries, func(e entry) bool { return slices.Contains(removed, e) })
	txn, err := replaceHead(items[0], h, items[1], h.bytes()-before)
	if err != nil {
		return nil, err
	}
	for _, e := range removed {
		txn.Puts = append(txn.Puts, e.mark(name))
	}
	_, err = s.backend.Commit(ctx, txn)
	return removed, err
}

// pick returns the entries to remove, oldest first.
func (p Purge) pick(name string, h head) ([]entry, error) {
	if p.Version != 0 {
		e, found := h.find(func(e entry) bool { return e.Number == p.Version })
		if !found {
			return nil, fmt.Errorf("%w: %s keeps no version %d", ErrNone, name, p.Version)
		}
		if e.Number == h.Current {
			reason := fmt.Sprintf("version %d is the current state of %s; write another first", e.Number, name)
			return nil, &lease.InvalidError{Reason: reason}
		}
		return []entry{e}, nil
	}
	old := slices.Clone(h.Entries)
	for !p.Refused && len(old) > 0 && old[len(old)-1].Refused {
		old = old[:len(old)-1]
	}
	// The mark of a deletion takes no room, and while it is there the refused versions before it do not look new.
	last := len(old) - 1
	if !p.Refused && last >= 0 && old[last].Stored == 0 {
		old = old[:last]
	}
	old = slices.DeleteFunc(old, func(e entry) bool { return e.Number == h.Current })
	return old[:max(0, len(old)-p.Keep)], nil
}
