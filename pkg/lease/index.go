package lease

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// The timeline and the marks of unclean names are indexes. Commits keep them up to date, and they are built from the
// records and history for a store that has none: one from an earlier lockd, or one that has just been restored.

const (
	// indexPatience is how long a call waits for the indexes to be built. It is below a client's patience.
	indexPatience = 8 * time.Second
	// upgradeWindow is how long daemons that know of no indexes may go on writing beside one that does.
	upgradeWindow = time.Hour
)

// indexState is stored once the indexes are whole.
type indexState struct {
	// TokenFloor is that of the store's meta, which every restore raises.
	TokenFloor uint64 `json:"token_floor"`
	// RebuildAt is when they are built once more, to take in what those daemons wrote. It is zero for never.
	RebuildAt time.Time `json:"rebuild_at,omitzero"`
}

// indexer lets one build run at a time.
type indexer struct {
	mu      sync.Mutex
	current *indexBuild
}

type indexBuild struct {
	done chan struct{}
	err  error
}

var errIndexing = errors.New("its history is being indexed, after an upgrade or a restore; try again soon")

func (m *Manager) awaitIndexes(ctx context.Context) error {
	found, _, err := m.wholeMeta(ctx)
	if err != nil {
		return err
	}
	items, err := m.get(ctx, indexKey)
	if err != nil {
		return err
	}
	state, err := decode[indexState](items[0])
	if err == nil && state.TokenFloor == found.TokenFloor {
		if reached(state.RebuildAt, time.Now()) {
			m.startIndexing(indexState{TokenFloor: found.TokenFloor})
		}
		return nil
	}
	build := m.startIndexing(indexState{TokenFloor: found.TokenFloor, RebuildAt: time.Now().UTC().Add(upgradeWindow)})
	select {
	case <-build.done:
		return build.err
	case <-time.After(indexPatience):
		return errIndexing
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (m *Manager) startIndexing(then indexState) *indexBuild {
	m.indexer.mu.Lock()
	defer m.indexer.mu.Unlock()
	if m.indexer.current != nil {
		return m.indexer.current
	}
	build := &indexBuild{done: make(chan struct{})}
	m.indexer.current = build
	m.spawn(func() {
		err := m.buildIndexes(m.life, then)
		if err != nil && m.life.Err() == nil {
			m.options.Log.Warn("cannot index the store's history", "error", err)
		}
		if err != nil {
			build.err = fmt.Errorf("indexing its history: %w", err)
		}
		m.indexer.mu.Lock()
		defer m.indexer.mu.Unlock()
		m.indexer.current = nil
		close(build.done)
	})
	return build
}

// buildIndexes only adds, so it may run beside commits and other builds. Readers pass over what is out of date.
// One damaged key must not hide the rest, so it is left to whoever reads that name.
func (m *Manager) buildIndexes(ctx context.Context, then indexState) error {
	empty := true
	// In this order, a record that moves meanwhile is still found.
	for _, family := range []string{activePrefix, idlePrefix} {
		err := m.walk(ctx, family, func(items []backend.Item) error {
			empty = false
			return m.markUncleanAmong(ctx, items)
		})
		if err != nil {
			return err
		}
	}
	err := m.walk(ctx, historyFamily, func(items []backend.Item) error { return m.enterInTimeline(ctx, items) })
	if err != nil {
		return err
	}
	if empty {
		then.RebuildAt = time.Time{}
	}
	_, err = m.write(ctx, backend.Txn{Puts: []backend.Put{{Key: indexKey, Value: encode(then)}}})
	return err
}

func (m *Manager) markUncleanAmong(ctx context.Context, records []backend.Item) error {
	for _, item := range records {
		r, err := decode[record](item)
		if err != nil || r.Previous == nil {
			continue
		}
		err = m.markIfUnclean(ctx, nameOfRecord(item.Key))
		if err != nil {
			return err
		}
	}
	return nil
}

func (m *Manager) enterInTimeline(ctx context.Context, history []backend.Item) error {
	var txn backend.Txn
	entered := map[string]bool{}
	for _, item := range history {
		past, err := decodePast(item)
		put := timelinePut(past)
		if err == nil && !entered[put.Key] {
			entered[put.Key], txn.Puts = true, append(txn.Puts, put)
		}
	}
	if len(txn.Puts) == 0 {
		return nil
	}
	_, err := m.write(ctx, txn)
	return err
}
