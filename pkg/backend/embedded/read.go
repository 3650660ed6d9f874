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
	err := s.view(ctx, func(f file) {
		for i, key := range keys {
			if w, ok := s.recent[key]; ok {
				items[i] = w.item(key)
			} else {
				items[i] = f.item([]byte(key), f.keys.Get([]byte(key)))
			}
			items[i].Expires = s.pulses.expiry(key)
		}
	})
	return items, err
}

func (s *store) List(ctx context.Context, prefix, after string, limit int) (items []backend.Item, err error) {
	err = s.view(ctx, func(f file) {
		cursor := f.keys.Cursor()
		key, entry := cursor.Seek([]byte(max(prefix, after+"\x00")))
		for ; key != nil && bytes.HasPrefix(key, []byte(prefix)) && len(items) < limit; key, entry = cursor.Next() {
			if _, changed := s.recent[string(key)]; !changed {
				items = append(items, f.item(key, entry))
			}
		}
		for key, w := range s.recent {
			if w.revision != 0 && key > after && strings.HasPrefix(key, prefix) {
				items = append(items, w.item(key))
			}
		}
	})
	slices.SortFunc(items, func(a, b backend.Item) int { return strings.Compare(a.Key, b.Key) })
	return items[:max(0, min(limit, len(items)))], err
}

// view shows the database and s.recent as of one moment. A checkpoint only copies s.recent, so it may go on meanwhile.
func (s *store) view(ctx context.Context, read func(file)) error {
	if err := s.usable(ctx); err != nil {
		return err
	}
	s.reading.RLock()
	defer s.reading.RUnlock()
	return s.db.View(func(tx *bolt.Tx) error {
		read(fileOf(tx))
		return nil
	})
}
