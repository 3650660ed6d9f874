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
	// maxQueryWait bounds how long one lost connection can hide changes, and how long Consul holds an abandoned query.
	maxQueryWait = 10 * time.Second
	// Every reply holds all the keys, so queries start no closer together than queryGap, plus gapPerKey for each.
	// While changes keep coming, the gap grows to busyGap.
	queryGap  = 5 * time.Millisecond
	busyGap   = 100 * time.Millisecond
	gapPerKey = 20 * time.Microsecond
)

// snapshot is all that is under a prefix at one moment.
type snapshot struct {
	from    *agent
	entries map[string]entry
	index   uint64
}

func (s *store) Watch(ctx context.Context, prefix string, apply func([]backend.Item)) error {
	last, err := remote.Retry(ctx, s.pool, func(ctx context.Context, a *agent) (snapshot, error) {
		return a.snapshot(ctx, prefix, 0)
	})
	if err != nil {
		return err
	}
	a, r := last.from, newReaper(s, last.from)
	deliver := func(keys []string, v snapshot) {
		for _, key := range keys {
			s.remember(key, v.entries[key])
			r.observe(key, v.entries[key])
		}
		apply(itemsOf(keys, v.entries))
	}
	deliver(slices.Sorted(maps.Keys(last.entries)), last)
	return s.pool.Watch(ctx, a, probeEvery, r.tick, func(ctx context.Context) error {
		gap := queryGap
		for {
			asked := time.Now()
			next, err := a.snapshot(ctx, prefix, last.index)
			if err != nil {
				return err
			}
			changed := changedKeys(last.entries, next.entries)
			if len(changed) > 0 {
				deliver(changed, next)
			}
			last = next

			gap = min(gap+queryGap, busyGap)
			if time.Since(asked) > busyGap { // the query had to wait, so the store is quiet
				gap = queryGap
			}
			pause := gap + time.Duration(len(next.entries))*gapPerKey - time.Since(asked)
			err = remote.Sleep(ctx, pause)
			if err != nil {
				return err
			}
		}
	})
}

// snapshot waits a while for something under prefix to change after index, unless that is zero.
// Snapshots are compared whole, so an index that goes backwards does no harm.
func (a *agent) snapshot(ctx context.Context, prefix string, index uint64) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*maxQueryWait)
	defer cancel()
	c, query := a.watches, consistentQuery(ctx)
	if c.listsByTxn.Load() {
		return a.snapshotByTxn(ctx, prefix, index)
	}
	query.WaitIndex, query.WaitTime = index, maxQueryWait
	pairs, meta, err := c.KV().List(c.names.encodePrefix(prefix), query)
	if isInvalidKeyName(err) {
		c.listsByTxn.Store(true)
		return a.snapshotByTxn(ctx, prefix, index)
	}
	if err != nil {
		return snapshot{}, err
	}
	err = c.checkListing(ctx, prefix, len(pairs), meta)
	return snapshot{from: a, entries: c.names.entries(pairs), index: max(1, meta.LastIndex)}, err
}

func changedKeys(before, after map[string]entry) (keys []string) {
	for key, e := range after {
		if before[key].revision != e.revision {
			keys = append(keys, key)
		}
	}
	for key := range before {
		_, there := after[key]
		if !there {
			keys = append(keys, key)
		}
	}
	return keys
}
