package lease

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/lockd/lockd/pkg/backend"
)

// Unclean shows the names that start with prefix and have a [Status.Previous]: no apply has ended cleanly since, and
// nobody has acknowledged it. A page may be short, and still have a next one.
func (m *Manager) Unclean(ctx context.Context, prefix string, page Page) (Locks, error) {
	err := m.awaitIndexes(ctx)
	if err != nil {
		return Locks{}, err
	}
	marks, next, err := m.page(ctx, uncleanPrefix, prefix, page)
	if err != nil {
		return Locks{}, err
	}
	var records []backend.Item
	for batch := range slices.Chunk(marks, backend.MaxOperations/2) {
		var keys []string
		for _, mark := range batch {
			name := strings.TrimPrefix(mark.Key, uncleanPrefix)
			keys = append(keys, activePrefix+name, idlePrefix+name)
		}
		items, err := m.get(ctx, keys...)
		if err != nil {
			return Locks{}, err
		}
		for pair := range slices.Chunk(items, 2) {
			records = append(records, recordAmong(pair[0], pair[1]))
		}
	}
	statuses, err := m.statuses(ctx, records, func(s *snapshot) bool { return s.Previous != nil })
	return Locks{Locks: statuses, Next: next}, err
}

// withUncleanMark keeps a name's key under uncleanPrefix in step with its record.
func (s *snapshot) withUncleanMark(txn backend.Txn) backend.Txn {
	switch s.Previous {
	case s.base.Previous:
	case nil:
		txn.Deletes = append(txn.Deletes, uncleanPrefix+s.name)
	default:
		txn.Puts = append(txn.Puts, uncleanMark(s.name))
	}
	return txn
}

func uncleanMark(name string) backend.Put {
	return backend.Put{Key: uncleanPrefix + name, Value: []byte("{}")}
}

// markIfUnclean is for a record that was written with no regard to the marks.
func (m *Manager) markIfUnclean(ctx context.Context, name string) error {
	for {
		s, err := m.loadRecord(ctx, name)
		if err != nil || s.Previous == nil {
			return err
		}
		_, err = m.write(ctx, backend.Txn{If: s.unchanged, Puts: []backend.Put{uncleanMark(name)}})
		if !errors.Is(err, backend.ErrConflict) {
			return err
		}
	}
}
