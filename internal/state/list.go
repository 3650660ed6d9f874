package state

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/lease"
)

// List returns, in byte order, up to limit names that have versions, start with prefix, sort above after,
// and are wanted.
func (s *Store) List(
	ctx context.Context, prefix, after string, limit int, wanted func(name string) bool,
) ([]lease.State, error) {
	err := s.leases.Ready(ctx)
	if err != nil {
		return nil, err
	}
	var states []lease.State
	for item, err := range storeutil.Items(ctx, s.backend, manifestKey(prefix), manifestKey(after), pageSize) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(item.Key, manifestPrefix)
		if !wanted(name) {
			continue
		}
		m, err := decode[manifest](item)
		if err != nil {
			return nil, err
		}
		if len(m.Entries) == 0 {
			continue // all were purged
		}
		state, err := s.summarise(ctx, name, m)
		states = append(states, state)
		if err != nil || len(states) == limit {
			return states, err
		}
	}
	return states, nil
}

func (r *Repository) summarise(ctx context.Context, name string, m manifest) (lease.State, error) {
	state := lease.State{Name: name, Versions: len(m.Entries), Keys: []string{}}
	for _, e := range slices.Backward(m.Entries) {
		keyID := cmp.Or(e.Key, noKey)
		if e.Stored > 0 && !slices.Contains(state.Keys, keyID) {
			state.Keys = append(state.Keys, keyID)
		}
		if e.Number == m.Current {
			meta, err := r.readMetadataOrPartial(ctx, name, e)
			if err != nil {
				return state, err
			}
			state.Current = &meta.Version
		}
	}
	return state, nil
}

// Versions lists a name's versions, newest first: all of them, or limit if that is not zero.
func (s *Store) Versions(ctx context.Context, name string, limit int) (lease.Versions, error) {
	m, _, err := s.readManifest(ctx, name)
	if err != nil {
		return lease.Versions{}, err
	}
	slices.Reverse(m.Entries)
	if limit > 0 {
		m.Entries = m.Entries[:min(limit, len(m.Entries))]
	}
	all, err := s.readAllMetadata(ctx, name, m.Entries)
	list := lease.Versions{Current: m.Current, Versions: []lease.Version{}}
	for _, meta := range all {
		list.Versions = append(list.Versions, meta.Version)
	}
	return list, err
}
