package consul

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

const (
	// blockFor bounds how long one lost connection can hide changes, and how long Consul holds an abandoned query.
	blockFor = 10 * time.Second
	// Every reply holds all the keys, so queries start no closer together than queryGap, plus gapPerKey for each.
	// While changes keep coming, the gap grows to busyGap.
	queryGap  = 5 * time.Millisecond
	busyGap   = 100 * time.Millisecond
	gapPerKey = 20 * time.Microsecond
)

// view is all that is under a prefix at one moment.
type view struct {
	from    *agent
	entries map[string]entry
	index   uint64
}

func (s *store) Watch(ctx context.Context, prefix string, apply func([]backend.Item)) error {
	last, err := remote.Ask(ctx, s.pool, func(ctx context.Context, a *agent) (view, error) { return a.view(ctx, prefix, 0) })
	if err != nil {
		return err
	}
	a, r := last.from, newReaper(s, last.from)
	deliver := func(keys []string, v view) {
		for _, key := range keys {
			s.remember(key, v.entries[key])
			r.observe(key, v.entries[key])
		}
		apply(itemsOf(keys, v.entries))
	}
	deliver(slices.Sorted(maps.Keys(last.entries)), last)
	return s.pool.Follow(ctx, a, probeEvery, r.tick, func(ctx context.Context) error {
		for gap := queryGap; ; {
			asked := time.Now()
			next, err := a.view(ctx, prefix, last.index)
			if err != nil {
				return err
			}
			if keys := changedKeys(last.entries, next.entries); len(keys) > 0 {
				deliver(keys, next)
			}
			if last, gap = next, min(gap+queryGap, busyGap); time.Since(asked) > busyGap {
				gap = queryGap
			}
			if err := remote.Sleep(ctx, gap+time.Duration(len(next.entries))*gapPerKey-time.Since(asked)); err != nil {
				return err
			}
		}
	})
}

// view waits a while for something under prefix to change after index, unless that is zero.
// Views are compared whole, so an index that goes backwards does no harm.
func (a *agent) view(ctx context.Context, prefix string, index uint64) (view, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*blockFor)
	defer cancel()
	c, query := a.watches, consistent(ctx)
	if c.strict.Load() {
		return a.strictView(ctx, prefix, index)
	}
	query.WaitIndex, query.WaitTime = index, blockFor
	pairs, meta, err := c.KV().List(c.names.prefix(prefix), query)
	if refusesName(err) {
		c.strict.Store(true)
		return a.strictView(ctx, prefix, index)
	}
	if err != nil {
		return view{}, err
	}
	return view{a, c.names.entries(pairs), max(1, meta.LastIndex)}, c.trustListing(ctx, prefix, len(pairs), meta)
}

func changedKeys(before, after map[string]entry) (keys []string) {
	for key, e := range after {
		if before[key].revision != e.revision {
			keys = append(keys, key)
		}
	}
	for key := range before {
		if _, there := after[key]; !there {
			keys = append(keys, key)
		}
	}
	return keys
}
