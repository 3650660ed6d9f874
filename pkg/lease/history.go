package lease

import (
	"context"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

const (
	// historyLength is how many ended leases a name keeps.
	historyLength = 1000
	// trimEvery is how many endings a name's history grows past its length before it is trimmed.
	trimEvery = 16
	// maxScan is how many entries of the timeline one page of [Manager.Endings] may read when few of them match.
	maxScan = 50_000
)

// history reads and trims the entries of ended leases. The committer writes them, in the commit that ends a lease.
type history struct {
	store backend.Store
	group *background.Group
}

// timelineEntry is an ending in the timeline, the index of all names' history by time. It points to the entry in
// history, and repeats what a [Filter] asks about.
type timelineEntry struct {
	Name    string `json:"name"`
	Number  uint64 `json:"n"`
	Unclean bool   `json:"unclean,omitempty"`
}

func historyPut(name string, entry historyEntry) backend.Put {
	return backend.Put{Key: storekey.History(name, entry.number), Value: encode(entry)}
}

func timelinePut(entry historyEntry) backend.Put {
	value := timelineEntry{Name: entry.Name, Number: entry.number, Unclean: entry.Unclean()}
	return backend.Put{Key: entry.timelineKey(), Value: encode(value)}
}

func decodeHistoryEntry(item backend.Item) (historyEntry, error) {
	entry, err := decode[historyEntry](item)
	entry.number = storekey.NumberOfHistory(item.Key)
	return entry, err
}

// findBySecret returns the recently ended lease that had secret, or nil.
func (h *history) findBySecret(ctx context.Context, c *change, secret secretHash) (*historyEntry, error) {
	for _, number := range c.possibleEndingsOf(secret) {
		items, err := h.store.Get(ctx, storekey.History(c.name, number))
		if err != nil {
			return nil, err
		}
		entry, err := decodeHistoryEntry(items[0])
		if err != nil {
			return nil, err
		}
		if entry.Secret == secret {
			return &entry, nil
		}
	}
	return nil, nil
}

// goneError returns the [*GoneError] for a secret that is not among the holders, or the store's error.
func (h *history) goneError(ctx context.Context, c *change, secret secretHash) error {
	entry, err := h.findBySecret(ctx, c, secret)
	switch {
	case err != nil:
		return err
	case entry == nil:
		return &GoneError{Name: c.name}
	}
	return &GoneError{Name: c.name, Lease: &entry.Ended}
}

// findByID returns nil if the name's history has no lease with that ID.
func (h *history) findByID(ctx context.Context, c *change, id string) (*historyEntry, error) {
	if id == "" {
		return nil, nil
	}
	var page Page
	for {
		entries, next, err := h.page(ctx, c, page)
		if err != nil {
			return nil, err
		}
		for _, entry := range entries {
			if entry.ID == id {
				return &entry, nil
			}
		}
		if next == "" {
			return nil, nil
		}
		page.After = next
	}
}

// page returns part of a name's history, newest first. It leaves out the entries that are waiting to be trimmed.
func (h *history) page(ctx context.Context, c *change, page Page) (entries []historyEntry, next string, err error) {
	items, next, err := listPage(ctx, h.store, storekey.HistoryOf(c.name), "", page)
	if err != nil {
		return nil, "", err
	}
	for _, item := range items {
		entry, err := decodeHistoryEntry(item)
		if err != nil {
			return nil, "", err
		}
		kept := entry.number+historyLength > c.Endings
		if kept {
			entries = append(entries, entry)
		}
		nextIsKept := entry.number+historyLength > c.Endings+1
		if !nextIsKept {
			return entries, "", nil
		}
	}
	return entries, next, nil
}

// trimIfDue starts a trim in the background after every trimEvery endings. The commit that ends a lease does not
// trim, because it would have to read each old entry to learn its key in the timeline.
func (h *history) trimIfDue(c *change) {
	name := c.name
	for _, entry := range c.ended {
		if entry.number > historyLength && entry.number%trimEvery == 0 {
			oldestKept := entry.number - historyLength + 1
			h.group.Go(func(ctx context.Context) { h.trim(ctx, name, oldestKept) })
		}
	}
}

// trim deletes a name's entries from before oldestKept. It stops at an error, and the next trim deletes the rest.
func (h *history) trim(ctx context.Context, name string, oldestKept uint64) {
	const entriesPerCommit = backend.MaxOperations / 2 // each has a key in history and one in the timeline
	after := storekey.History(name, oldestKept)
	for items, err := range storeutil.Pages(ctx, h.store, storekey.HistoryOf(name), after, entriesPerCommit) {
		if err != nil {
			return
		}
		var txn backend.Txn
		for _, item := range items {
			txn.Deletes = append(txn.Deletes, item.Key)
			entry, err := decodeHistoryEntry(item)
			if err == nil && !slices.Contains(txn.Deletes, entry.timelineKey()) {
				txn.Deletes = append(txn.Deletes, entry.timelineKey())
			}
		}
		_, err = h.store.Commit(ctx, txn)
		if err != nil {
			return
		}
	}
}

// search returns up to limit endings of all names that match f, newest first.
func (h *history) search(ctx context.Context, f Filter, after string, limit int) (History, error) {
	matches, next, err := h.scanTimeline(ctx, f, after, limit)
	if err != nil {
		return History{}, err
	}
	found := History{Leases: []Ended{}, Next: next}
	for batch := range slices.Chunk(matches, backend.MaxOperations) {
		leases, err := h.readMatches(ctx, batch)
		if err != nil {
			return History{}, err
		}
		found.Leases = append(found.Leases, leases...)
	}
	return found, nil
}

// timelineMatch is the keys of an ending that matches a filter.
type timelineMatch struct{ timelineKey, historyKey string }

func (h *history) scanTimeline(
	ctx context.Context, f Filter, after string, limit int,
) (matches []timelineMatch, next string, err error) {
	prefix, end := storekey.TimelineRange(f.Since)
	next = after
	scanned := 0
	for item, err := range storeutil.Items(ctx, h.store, prefix, storekey.TimelinePrefix+after, maxPage) {
		if err != nil {
			return nil, "", err
		}
		if item.Key >= end {
			break
		}
		entry, err := decode[timelineEntry](item)
		if err != nil {
			return nil, "", err
		}
		if f.matches(entry) {
			if len(matches) == limit {
				return matches, next, nil
			}
			matches = append(matches, timelineMatch{item.Key, storekey.History(entry.Name, entry.Number)})
		}
		next = strings.TrimPrefix(item.Key, storekey.TimelinePrefix)
		scanned++
		if scanned == maxScan {
			return matches, next, nil
		}
	}
	return matches, "", nil
}

// readMatches reads endings from history. It leaves out those that were trimmed or corrected since they were indexed.
func (h *history) readMatches(ctx context.Context, matches []timelineMatch) (leases []Ended, err error) {
	keys := make([]string, len(matches))
	for i, match := range matches {
		keys[i] = match.historyKey
	}
	items, err := h.store.Get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		if !item.Exists() {
			continue
		}
		entry, err := decodeHistoryEntry(item)
		if err != nil {
			return nil, err
		}
		if entry.timelineKey() == matches[i].timelineKey {
			leases = append(leases, entry.Ended)
		}
	}
	return leases, nil
}
