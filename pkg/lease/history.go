package lease

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	historyLength = 1000
	// trimEvery is how many endings a name's history grows past its length before it is cut back.
	trimEvery = 16
	// maxScan bounds the work of one page of [Manager.Endings] when few endings match.
	maxScan = 50_000
)

// History is a page of ended leases, newest first. A name keeps its last 1000.
type History struct {
	Leases []Ended `json:"leases"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// History shows a name's ended leases.
func (m *Manager) History(ctx context.Context, name string, page Page) (History, error) {
	// Reading the name records a death that nobody has noticed yet.
	s, err := m.read(ctx, name)
	if err != nil {
		return History{}, err
	}
	entries, next, err := m.historyPage(ctx, s, page)
	if err != nil {
		return History{}, err
	}
	history := History{Leases: make([]Ended, len(entries)), Next: next}
	for i, past := range entries {
		history.Leases[i] = past.Ended
	}
	return history, nil
}

func (m *Manager) historyPage(ctx context.Context, s *snapshot, page Page) ([]pastLease, string, error) {
	items, next, err := m.page(ctx, historyPrefix(s.name), "", page)
	if err != nil {
		return nil, "", err
	}
	var entries []pastLease
	for _, item := range items {
		past, err := decodePast(item)
		if err != nil {
			return nil, "", err
		}
		if past.number+historyLength > s.Endings {
			entries = append(entries, past)
		}
		if past.number+historyLength <= s.Endings+1 {
			return entries, "", nil // what is older waits to be trimmed
		}
	}
	return entries, next, nil
}

func decodePast(item backend.Item) (pastLease, error) {
	past, err := decode[pastLease](item)
	past.number = numberOfHistoryKey(item.Key)
	return past, err
}

// trimHistory deletes what lies more than a history's length before the ending of that number. It is no part of the
// commit that ends a lease, which would have to read an entry to learn its key in the timeline.
func (m *Manager) trimHistory(name string, number uint64) {
	oldestKept := historyKey(name, number-historyLength+1)
	for {
		items, err := m.list(m.life, historyPrefix(name), oldestKept, backend.MaxOperations/2)
		if err != nil || len(items) == 0 {
			return // the next trim takes what is left
		}
		var txn backend.Txn
		for _, item := range items {
			txn.Deletes = append(txn.Deletes, item.Key)
			past, err := decodePast(item)
			if err == nil && !slices.Contains(txn.Deletes, timelineKey(past.Ended)) {
				txn.Deletes = append(txn.Deletes, timelineKey(past.Ended))
			}
		}
		_, err = m.write(m.life, txn)
		if err != nil || len(items) < backend.MaxOperations/2 {
			return
		}
	}
}

// Filter picks endings of all names. Its zero value picks all.
type Filter struct {
	Prefix string
	// Since leaves out what ended before it.
	Since time.Time
	// Unclean picks only those of which [Ended.Unclean] holds, acknowledged or not.
	Unclean bool
	// Allow, if set, says which names may be shown. It is not sent to a daemon.
	Allow func(name string) bool
}

// timelineEntry points from the time of an ending to its place in history. It holds what a [Filter] asks about.
type timelineEntry struct {
	Name    string `json:"name"`
	Number  uint64 `json:"n"`
	Unclean bool   `json:"unclean,omitempty"`
}

func timelinePut(past pastLease) backend.Put {
	entry := timelineEntry{Name: past.Name, Number: past.number, Unclean: past.Unclean()}
	return backend.Put{Key: timelineKey(past.Ended), Value: encode(entry)}
}

func (f Filter) picks(e timelineEntry) bool {
	return strings.HasPrefix(e.Name, f.Prefix) && (e.Unclean || !f.Unclean) && (f.Allow == nil || f.Allow(e.Name))
}

// Endings shows the ended leases of all names. Its work follows the endings that it passes, and not the number of
// names. A page may be short, or empty, and still have a next one.
func (m *Manager) Endings(ctx context.Context, f Filter, page Page) (History, error) {
	limit, err := page.check(f.Prefix)
	if err != nil {
		return History{}, err
	}
	err = m.awaitIndexes(ctx)
	if err != nil {
		return History{}, err
	}
	picked, next, err := m.scanTimeline(ctx, f, page.After, limit)
	if err != nil {
		return History{}, err
	}
	history := History{Leases: []Ended{}, Next: next}
	for batch := range slices.Chunk(picked, backend.MaxOperations) {
		leases, err := m.followTimeline(ctx, batch)
		if err != nil {
			return History{}, err
		}
		history.Leases = append(history.Leases, leases...)
	}
	return history, nil
}

// pickedEnding is an ending's keys in the timeline and in history.
type pickedEnding struct{ timelineKey, historyKey string }

func (m *Manager) scanTimeline(ctx context.Context, f Filter, after string, limit int) ([]pickedEnding, string, error) {
	var picked []pickedEnding
	prefix, end := timelineRange(f.Since)
	last := timelinePrefix + after
	for scanned := 0; scanned < maxScan; scanned += maxPage {
		items, err := m.list(ctx, prefix, last, maxPage)
		if err != nil {
			return nil, "", err
		}
		for _, item := range items {
			if item.Key >= end {
				return picked, "", nil
			}
			entry, err := decode[timelineEntry](item)
			if err != nil {
				return nil, "", err
			}
			if f.picks(entry) {
				if len(picked) == limit {
					return picked, strings.TrimPrefix(last, timelinePrefix), nil
				}
				picked = append(picked, pickedEnding{item.Key, historyKey(entry.Name, entry.Number)})
			}
			last = item.Key
		}
		if len(items) < maxPage {
			return picked, "", nil
		}
	}
	return picked, strings.TrimPrefix(last, timelinePrefix), nil
}

// followTimeline leaves out the endings that have been trimmed or corrected since they were entered.
func (m *Manager) followTimeline(ctx context.Context, picked []pickedEnding) (leases []Ended, err error) {
	keys := make([]string, len(picked))
	for i, p := range picked {
		keys[i] = p.historyKey
	}
	items, err := m.get(ctx, keys...)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		if !item.Exists() {
			continue
		}
		past, err := decodePast(item)
		if err != nil {
			return nil, err
		}
		if timelineKey(past.Ended) == picked[i].timelineKey {
			leases = append(leases, past.Ended)
		}
	}
	return leases, nil
}
