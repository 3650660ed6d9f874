package lease

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	defaultPage = 100
	maxPage     = 1000
)

// Page asks for part of a list. The zero value asks for the first 100 entries.
type Page struct {
	// After is the Next of the page before.
	After string
	// Limit is at most 1000.
	Limit int
}

// Size returns how many entries the page asks for, or an [*InvalidError].
func (p Page) Size() (int, error) {
	if p.Limit < 0 || p.Limit > maxPage {
		return 0, invalid("limit is %d; it must be 1 to %d", p.Limit, maxPage)
	}
	return cmp.Or(p.Limit, defaultPage), nil
}

// Locks is a page of the names that are held or waited for, in byte order.
type Locks struct {
	Locks []Status `json:"locks"`
	// Next is empty on the last page.
	Next string `json:"next"`
}

// Status shows a name, held or free.
func (m *Manager) Status(ctx context.Context, name string) (Status, error) {
	s, err := m.read(ctx, name)
	if err != nil {
		return Status{}, err
	}
	return s.status(), nil
}

func (s *snapshot) status() Status {
	status := Status{
		Name: s.name, Holders: s.leases(), Waiters: make([]Waiter, len(s.Queue)),
		Previous: s.Previous, RefusedVersion: s.RefusedVersion, Freeze: s.freeze, Revision: s.Revision,
	}
	for i, w := range s.Queue {
		status.Waiters[i] = w.Waiter
	}
	return status
}

// AwaitChange shows a name once its revision differs from the given one, or after wait.
func (m *Manager) AwaitChange(ctx context.Context, name string, revision uint64, wait time.Duration) (Status, error) {
	if err := atMost("wait", wait, MaxWait); err != nil {
		return Status{}, err
	}
	l := m.listeners.add(name, nil, nil)
	defer m.listeners.remove(l)
	timeout := time.NewTimer(wait)
	defer timeout.Stop()
	// Every holder waits like this all the time. If the watch has yet to bring a change, it will wake the listener.
	for look := !m.mirror.shows(name, revision); ; look = true {
		if look {
			if status, err := m.Status(ctx, name); err != nil || status.Revision != revision {
				return status, err
			}
		}
		select {
		case <-l.woken:
		case <-timeout.C:
			return m.Status(ctx, name)
		case <-ctx.Done():
			return Status{}, context.Cause(ctx)
		}
	}
}

// List shows the names that start with prefix and are in use.
func (m *Manager) List(ctx context.Context, prefix string, page Page) (Locks, error) {
	items, next, err := m.page(ctx, activePrefix, prefix, page)
	if err != nil {
		return Locks{}, err
	}
	statuses, err := m.statuses(ctx, items, (*snapshot).active)
	return Locks{Locks: statuses, Next: next}, err
}

// statuses shows those of some stored records that are wanted once nothing dead is left in them.
func (m *Manager) statuses(ctx context.Context, records []backend.Item, wanted func(*snapshot) bool) ([]Status, error) {
	freezes, err := m.readFreezes(ctx)
	if err != nil {
		return nil, err
	}
	snapshots := make([]*snapshot, len(records))
	for i, item := range records {
		name := nameOfRecord(item.Key)
		base, err := m.memo.decode(name, item)
		if err != nil {
			return nil, err
		}
		snapshots[i] = m.snapshotOf(name, base, freezes)
	}
	err = m.gatherEvidence(ctx, snapshots...)
	if err != nil {
		return nil, err
	}
	statuses := []Status{}
	for _, s := range snapshots {
		s, err = m.withoutDead(ctx, s)
		if err != nil {
			return nil, err
		}
		if wanted(s) {
			statuses = append(statuses, s.status())
		}
	}
	return statuses, nil
}

// check returns the size of a page of the names that start with prefix.
func (p Page) check(prefix string) (int, error) {
	limit, err := p.Size()
	return limit, errors.Join(err, fits("prefix", prefix, maxNameBytes), fits("after", p.After, maxNameBytes))
}

func (m *Manager) page(ctx context.Context, family, prefix string, page Page) ([]backend.Item, string, error) {
	limit, err := page.check(prefix)
	if err != nil {
		return nil, "", err
	}
	items, err := m.list(ctx, family+prefix, family+page.After, limit+1)
	if len(items) <= limit {
		return items, "", err
	}
	return items[:limit], strings.TrimPrefix(items[limit-1].Key, family), err
}
