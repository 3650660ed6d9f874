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

// Purge removes versions and frees their room at once, except for those that are being read. It adds nothing to the
// store, so it works on a full one. It leaves the current state as it is, so it needs no lease.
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
			s.discard(ctx, e.tombstoneKey())
		}
		if len(removed) < prunesPerWrite {
			return done, nil
		}
	}
}

// purgeSome removes as many versions as fit one commit, and gives their blobs tombstones.
func (s *Store) purgeSome(ctx context.Context, name string, p Purge) ([]entry, error) {
	_, required, err := s.readManifest(ctx, name)
	if err == nil {
		err = s.checkHasBucket(required)
	}
	if err != nil {
		return nil, err
	}
	items, err := s.get(ctx, manifestKey(name), usageKey(shardOf(name)))
	if err != nil {
		return nil, err
	}
	manifestItem, shard := items[0], items[1]
	if !manifestItem.Exists() {
		return nil, fmt.Errorf("%w: %s has never had one", ErrNone, name)
	}
	m, err := decode[manifest](manifestItem)
	if err != nil {
		return nil, err
	}
	removed, err := p.pick(name, m)
	if err != nil || len(removed) == 0 {
		return nil, err
	}
	removed = removed[:min(len(removed), prunesPerWrite)]
	before := m.bytes()
	m.Highest = m.newest()
	m.Entries = slices.DeleteFunc(m.Entries, func(e entry) bool { return slices.Contains(removed, e) })
	txn, err := replaceManifest(manifestItem, m, shard, m.bytes()-before)
	if err != nil {
		return nil, err
	}
	for _, e := range removed {
		txn.Puts = append(txn.Puts, e.putTombstone(name))
	}
	_, err = s.backend.Commit(ctx, txn)
	return removed, err
}

// pick returns the entries to remove, oldest first.
func (p Purge) pick(name string, m manifest) ([]entry, error) {
	if p.Version != 0 {
		e, found := m.find(func(e entry) bool { return e.Number == p.Version })
		if !found {
			return nil, fmt.Errorf("%w: %s keeps no version %d", ErrNone, name, p.Version)
		}
		if e.Number == m.Current {
			reason := fmt.Sprintf("version %d is the current state of %s; write another first", e.Number, name)
			return nil, &lease.InvalidError{Reason: reason}
		}
		return []entry{e}, nil
	}
	old := slices.Clone(m.Entries)
	// Refused versions after the last accepted write may await recovery.
	for !p.Refused && len(old) > 0 && old[len(old)-1].Refused {
		old = old[:len(old)-1]
	}
	// Keep a deletion that is the last accepted write. It takes no room, and without it the refused versions before
	// it would seem to await recovery.
	last := len(old) - 1
	if !p.Refused && last >= 0 && old[last].Stored == 0 {
		old = old[:last]
	}
	old = slices.DeleteFunc(old, func(e entry) bool { return e.Number == m.Current })
	return old[:max(0, len(old)-p.Keep)], nil
}
