package lease

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

const (
	// indexWait is how long a call waits for the indexes to be built. It is shorter than a client's timeout.
	indexWait = 8 * time.Second
	// upgradeWindow is how long older daemons, which write no indexes, may go on running beside one that does.
	upgradeWindow = time.Hour
)

var errIndexing = errors.New("its history is being indexed, after an upgrade or a restore; try again soon")

// indexer builds the two indexes, the timeline and the unclean names, for a store that lacks them: one written by an
// older lockd, or one that has just been restored. After that, each commit keeps them up to date.
type indexer struct {
	store  backend.Store
	reader *reader
	group  *background.Group
	log    *slog.Logger

	mu sync.Mutex
	// running is nil unless a build is under way. There is one at a time.
	running *indexBuild
}

type indexBuild struct {
	done chan struct{}
	err  error
}

// indexState is stored once the indexes are complete.
type indexState struct {
	// TokenFloor is that of the store's meta at the time. Every restore raises that, so a difference shows a restore.
	TokenFloor uint64 `json:"token_floor"`
	// RebuildAt is when to build once more, to take in what older daemons wrote meanwhile. It is zero for never.
	RebuildAt time.Time `json:"rebuild_at,omitzero"`
}

// uncleanPut enters a name in the index of unclean names.
func uncleanPut(name string) backend.Put {
	return backend.Put{Key: storekey.Unclean(name), Value: []byte("{}")}
}

// await returns nil once the indexes are complete. It starts a build if they are not.
func (x *indexer) await(ctx context.Context) error {
	found, _, err := readUsableMeta(ctx, x.store)
	if err != nil {
		return err
	}
	items, err := x.store.Get(ctx, storekey.Indexed)
	if err != nil {
		return err
	}
	state, err := decode[indexState](items[0])
	complete := err == nil && state.TokenFloor == found.TokenFloor
	if complete {
		if reached(state.RebuildAt, time.Now()) {
			x.start(indexState{TokenFloor: found.TokenFloor})
		}
		return nil
	}
	build := x.start(indexState{TokenFloor: found.TokenFloor, RebuildAt: time.Now().UTC().Add(upgradeWindow)})
	select {
	case <-build.done:
		return build.err
	case <-time.After(indexWait):
		return errIndexing
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// start returns the build that is under way, or starts one that stores final when it is done.
func (x *indexer) start(final indexState) *indexBuild {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.running != nil {
		return x.running
	}
	build := &indexBuild{done: make(chan struct{})}
	x.running = build
	x.group.Go(func(ctx context.Context) {
		err := x.build(ctx, final)
		if err != nil && ctx.Err() == nil {
			x.log.Warn("cannot index the store's history", "error", err)
		}
		if err != nil {
			build.err = fmt.Errorf("indexing its history: %w", err)
		}
		x.mu.Lock()
		defer x.mu.Unlock()
		x.running = nil
		close(build.done)
	})
	return build
}

// build only adds keys, and readers skip those that are out of date, so it may run beside commits and other builds.
// It skips a damaged key, which must not hide all the others; a call that reads that name reports the damage.
func (x *indexer) build(ctx context.Context, final indexState) error {
	empty := true
	for _, prefix := range storekey.RecordPrefixes() {
		err := forEachBatch(ctx, x.store, prefix, func(records []backend.Item) error {
			empty = false
			return x.indexRecords(ctx, records)
		})
		if err != nil {
			return err
		}
	}
	err := forEachBatch(ctx, x.store, storekey.HistoryPrefix, func(entries []backend.Item) error {
		return x.indexHistory(ctx, entries)
	})
	if err != nil {
		return err
	}
	if empty {
		final.RebuildAt = time.Time{} // a new store, which no older daemon has used
	}
	_, err = x.store.Commit(ctx, backend.Txn{Puts: []backend.Put{{Key: storekey.Indexed, Value: encode(final)}}})
	return err
}

func (x *indexer) indexRecords(ctx context.Context, records []backend.Item) error {
	for _, item := range records {
		r, err := decode[record](item)
		if err != nil || r.Previous == nil {
			continue
		}
		err = x.indexIfUnclean(ctx, storekey.NameOfRecord(item.Key))
		if err != nil {
			return err
		}
	}
	return nil
}

// indexIfUnclean reads the record again and commits on its conditions, so it never indexes a name that is now clean.
func (x *indexer) indexIfUnclean(ctx context.Context, name string) error {
	for {
		s, err := x.reader.loadRecord(ctx, name)
		if err != nil || s.Previous == nil {
			return err
		}
		_, err = x.store.Commit(ctx, backend.Txn{If: s.conditions, Puts: []backend.Put{uncleanPut(name)}})
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}

func (x *indexer) indexHistory(ctx context.Context, entries []backend.Item) error {
	var txn backend.Txn
	added := map[string]bool{} // a commit must not write a key twice
	for _, item := range entries {
		entry, err := decodeHistoryEntry(item)
		if err != nil || added[entry.timelineKey()] {
			continue
		}
		added[entry.timelineKey()] = true
		txn.Puts = append(txn.Puts, timelinePut(entry))
	}
	if len(txn.Puts) == 0 {
		return nil
	}
	_, err := x.store.Commit(ctx, txn)
	return err
}
