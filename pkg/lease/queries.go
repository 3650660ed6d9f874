package lease

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// queries answers questions about names. A status never shows a dead holder: the query first commits its ending.
type queries struct {
	store       backend.Store
	reader      *reader
	committer   *committer
	history     *history
	indexer     *indexer
	watcher     *watcher
	subscribers *subscribers
}

func (q *queries) status(ctx context.Context, name string) (Status, error) {
	s, err := q.committer.read(ctx, name)
	if err != nil {
		return Status{}, err
	}
	return s.status(), nil
}

// awaitChange implements [Manager.AwaitChange].
func (q *queries) awaitChange(ctx context.Context, name string, revision uint64, wait time.Duration) (Status, error) {
	sub := q.subscribers.add(name)
	defer q.subscribers.remove(sub)
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	// Every holder makes this call all the time, so the first read is skipped if the watch shows the same revision.
	// If the watch is only late, it wakes the subscriber when the change arrives.
	mustRead := !q.watcher.showsRevision(name, revision)
	for {
		if mustRead {
			status, err := q.status(ctx, name)
			if err != nil || status.Revision != revision {
				return status, err
			}
		}
		select {
		case <-sub.woken:
			mustRead = true
		case <-timeout.C:
			return q.status(ctx, name)
		case <-ctx.Done():
			return Status{}, context.Cause(ctx)
		}
	}
}

// activeLocks implements [Manager.List].
func (q *queries) activeLocks(ctx context.Context, prefix string, page Page) (Locks, error) {
	records, next, err := listPage(ctx, q.store, storekey.ActivePrefix, prefix, page)
	if err != nil {
		return Locks{}, err
	}
	statuses, err := q.statuses(ctx, records, (*snapshot).active)
	return Locks{Locks: statuses, Next: next}, err
}

// uncleanLocks implements [Manager.Unclean].
func (q *queries) uncleanLocks(ctx context.Context, prefix string, page Page) (Locks, error) {
	err := q.indexer.await(ctx)
	if err != nil {
		return Locks{}, err
	}
	indexed, next, err := listPage(ctx, q.store, storekey.UncleanPrefix, prefix, page)
	if err != nil {
		return Locks{}, err
	}
	var records []backend.Item
	for batch := range slices.Chunk(indexed, backend.MaxOperations/2) {
		var keys []string
		for _, item := range batch {
			name := strings.TrimPrefix(item.Key, storekey.UncleanPrefix)
			keys = append(keys, storekey.Active(name), storekey.Idle(name))
		}
		items, err := q.store.Get(ctx, keys...)
		if err != nil {
			return Locks{}, err
		}
		for pair := range slices.Chunk(items, 2) {
			records = append(records, currentRecord(pair[0], pair[1]))
		}
	}
	statuses, err := q.statuses(ctx, records, func(s *snapshot) bool { return s.Previous != nil })
	return Locks{Locks: statuses, Next: next}, err
}

// statuses commits what has expired in some listed records, and returns the statuses of those still wanted after that.
func (q *queries) statuses(ctx context.Context, records []backend.Item, wanted func(*snapshot) bool) ([]Status, error) {
	snapshots, err := q.reader.loadListed(ctx, records)
	if err != nil {
		return nil, err
	}
	statuses := []Status{}
	for _, s := range snapshots {
		s, err = q.committer.withoutDead(ctx, s)
		if err != nil {
			return nil, err
		}
		if wanted(s) {
			statuses = append(statuses, s.status())
		}
	}
	return statuses, nil
}

// names implements [Manager.Names]. It merges a page of the active records with a page of the idle ones.
func (q *queries) names(ctx context.Context, prefix string, page Page) (Names, error) {
	names := []string{}
	more := false
	for _, keyPrefix := range storekey.RecordPrefixes() {
		items, next, err := listPage(ctx, q.store, keyPrefix, prefix, page)
		if err != nil {
			return Names{}, err
		}
		for _, item := range items {
			names = append(names, strings.TrimPrefix(item.Key, keyPrefix))
		}
		more = more || next != ""
	}
	slices.Sort(names)
	names = slices.Compact(names)
	limit, err := page.Size()
	if more || len(names) > limit {
		return Names{Names: names[:limit], Next: names[limit-1]}, err
	}
	return Names{Names: names}, err
}

// historyOf implements [Manager.History].
func (q *queries) historyOf(ctx context.Context, name string, page Page) (History, error) {
	// This read commits the ending of a holder whose death nobody has noticed yet, so that history shows it.
	s, err := q.committer.read(ctx, name)
	if err != nil {
		return History{}, err
	}
	entries, next, err := q.history.page(ctx, &s.change, page)
	if err != nil {
		return History{}, err
	}
	leases := make([]Ended, len(entries))
	for i, entry := range entries {
		leases[i] = entry.Ended
	}
	return History{Leases: leases, Next: next}, nil
}

// endings implements [Manager.Endings].
func (q *queries) endings(ctx context.Context, f Filter, after string, limit int) (History, error) {
	err := q.indexer.await(ctx)
	if err != nil {
		return History{}, err
	}
	return q.history.search(ctx, f, after, limit)
}

// findBySecret implements [Manager.Recognise].
func (q *queries) findBySecret(ctx context.Context, name string, secret secretHash) (l *Lease, live bool, err error) {
	if name != "" {
		l, live, err = q.findOnName(ctx, name, secret)
		if l != nil || err != nil {
			return l, live, err
		}
	}
	other := q.watcher.nameHeldBy(secret)
	if other == "" {
		return nil, false, nil
	}
	l, live, err = q.findOnName(ctx, other, secret)
	if !live {
		return nil, false, err
	}
	return l, true, nil
}

func (q *queries) findOnName(ctx context.Context, name string, secret secretHash) (l *Lease, live bool, err error) {
	s, err := q.reader.loadRecord(ctx, name)
	if err != nil {
		return nil, false, err
	}
	h := s.holderOf(secret)
	if h != nil {
		return &h.Lease, true, nil
	}
	ended, err := q.history.findBySecret(ctx, &s.change, secret)
	if err != nil || ended == nil {
		return nil, false, err
	}
	return &ended.Lease, false, nil
}
