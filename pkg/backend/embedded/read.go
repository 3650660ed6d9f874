package embedded

import (
	"bytes"
	"context"
	"slices"
	"strings"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

func (s *store) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	items := make([]backend.Item, len(keys))
	err := s.view(ctx, func(b buckets) (err error) {
		for i, key := range keys {
			w, changed := s.memtable[key]
			if changed {
				items[i] = w.item(key)
			} else {
				items[i], err = b.item([]byte(key), b.keys.Get([]byte(key)))
			}
			if err != nil {
				return err
			}
			items[i].Expires = s.pulses.expiry(key)
		}
		return nil
	})
	return items, err
}

func (s *store) List(ctx context.Context, prefix, after string, limit int) (items []backend.Item, err error) {
	err = s.view(ctx, func(b buckets) error {
		cursor := b.keys.Cursor()
		key, entry := cursor.Seek([]byte(max(prefix, after+"\x00")))
		for ; key != nil && bytes.HasPrefix(key, []byte(prefix)) && len(items) < limit; key, entry = cursor.Next() {
			_, changed := s.memtable[string(key)]
			if changed {
				continue
			}
			item, err := b.item(key, entry)
			if err != nil {
				return err
			}
			items = append(items, item)
		}
		for key, w := range s.memtable {
			if w.revision != 0 && key > after && strings.HasPrefix(key, prefix) {
				items = append(items, w.item(key))
			}
		}
		return nil
	})
	slices.SortFunc(items, func(a, b backend.Item) int { return strings.Compare(a.Key, b.Key) })
	return items[:max(0, min(limit, len(items)))], err
}

// view lets read see the database and the memtable as of one moment. A checkpoint may write to the database meanwhile,
// since it only copies what the memtable has, and clears that only once the readers are done.
func (s *store) view(ctx context.Context, read func(buckets) error) error {
	err := s.usable(ctx)
	if err != nil {
		return err
	}
	s.memtableMu.RLock()
	defer s.memtableMu.RUnlock()
	return s.catchDamage(func() error {
		return s.db.View(func(tx *bolt.Tx) error { return read(bucketsOf(tx)) })
	})
}
