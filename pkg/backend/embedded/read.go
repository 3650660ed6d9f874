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
	err := s.view(ctx, func(f file) (err error) {
		for i, key := range keys {
			w, changed := s.recent[key]
			if changed {
				items[i] = w.item(key)
			} else {
				items[i], err = f.item([]byte(key), f.keys.Get([]byte(key)))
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
	err = s.view(ctx, func(f file) error {
		cursor := f.keys.Cursor()
		key, entry := cursor.Seek([]byte(max(prefix, after+"\x00")))
		for ; key != nil && bytes.HasPrefix(key, []byte(prefix)) && len(items) < limit; key, entry = cursor.Next() {
			_, changed := s.recent[string(key)]
			if changed {
				continue
			}
			item, err := f.item(key, entry)
			if err != nil {
				return err
			}
			items = append(items, item)
		}
		for key, w := range s.recent {
			if w.revision != 0 && key > after && strings.HasPrefix(key, prefix) {
				items = append(items, w.item(key))
			}
		}
		return nil
	})
	slices.SortFunc(items, func(a, b backend.Item) int { return strings.Compare(a.Key, b.Key) })
	return items[:max(0, min(limit, len(items)))], err
}

// view shows the database and s.recent as of one moment. A checkpoint only copies s.recent, so it may go on meanwhile.
func (s *store) view(ctx context.Context, read func(file) error) error {
	err := s.usable(ctx)
	if err != nil {
		return err
	}
	s.reading.RLock()
	defer s.reading.RUnlock()
	return s.guarded(func() error {
		return s.db.View(func(tx *bolt.Tx) error { return read(fileOf(tx)) })
	})
}
