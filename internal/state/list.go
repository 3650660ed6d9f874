package state

import (
	"cmp"
	"context"
	"errors"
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
	for item, err := range storeutil.Items(ctx, s.backend, headKey(prefix), headKey(after), pageSize) {
		if err != nil {
			return nil, err
		}
		name := strings.TrimPrefix(item.Key, headPrefix)
		if !wanted(name) {
			continue
		}
		h, err := decode[head](item)
		if err != nil {
			return nil, err
		}
		if len(h.Entries) == 0 {
			continue // all were purged
		}
		state, err := s.summarise(ctx, name, h)
		states = append(states, state)
		if err != nil || len(states) == limit {
			return states, err
		}
	}
	return states, nil
}

func (v *Vault) summarise(ctx context.Context, name string, h head) (lease.State, error) {
	state := lease.State{Name: name, Versions: len(h.Entries), Keys: []string{}}
	for _, e := range slices.Backward(h.Entries) {
		if key := cmp.Or(e.Key, noKey); e.Stored > 0 && !slices.Contains(state.Keys, key) {
			state.Keys = append(state.Keys, key)
		}
		if e.Number == h.Current {
			about, err := v.describeOrSketch(ctx, name, e)
			if err != nil {
				return state, err
			}
			state.Current = &about.Version
		}
	}
	return state, nil
}

// describeOrSketch is for work on all names, which one damaged description must not stop.
func (v *Vault) describeOrSketch(ctx context.Context, name string, e entry) (info, error) {
	infos, err := v.describe(ctx, name, []entry{e})
	if errors.Is(err, ErrDamaged) {
		return e.sketch(name), nil
	} else if err != nil {
		return info{}, err
	}
	return infos[0], nil
}
