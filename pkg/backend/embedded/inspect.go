package embedded

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// Inspect reads all of the store in dir, changes nothing, and returns what is wrong with it.
//
// The store that it returns has the keys that are still intact, and refuses to change them with
// [errors.ErrUnsupported]. If there are faults, any key may be missing from it or be old, so it must not be served.
func Inspect(dir string) (intact backend.Store, faults []error, err error) {
	database, err := openDatabase(dir, os.O_RDONLY)
	if err != nil {
		return nil, nil, err
	}
	found := newScan(dir)
	found.entries, found.large = map[string]extent{}, map[string]extent{}
	err = found.read(database)
	if err != nil {
		return nil, nil, errors.Join(err, database.Close())
	}
	s := &readOnlyStore{found: found}
	for _, key := range slices.Sorted(maps.Keys(found.entries)) {
		_, err := s.item(key)
		if err != nil {
			found.databaseFault(fmt.Errorf("the value of %.300q is not what was written", key))
			delete(found.entries, key)
		}
	}
	s.keys = slices.AppendSeq(slices.Collect(maps.Keys(found.entries)), maps.Keys(found.replayed))
	slices.Sort(s.keys)
	s.keys = slices.Compact(s.keys)
	return s, found.faults, nil
}

// readOnlyStore reads values from where a scan found them, since bbolt cannot be trusted with a damaged file.
type readOnlyStore struct {
	found *scan
	// keys is in order, and includes those that the journal deletes.
	keys []string
}

func (s *readOnlyStore) item(key string) (backend.Item, error) {
	w, changed := s.found.replayed[key]
	place, stored := s.found.entries[key]
	if changed || !stored {
		return w.item(key), nil
	}
	entry, entryErr := s.found.pages.read(place)
	large, largeErr := s.found.pages.read(s.found.large[key])
	value, err := decodeEntry([]byte(key), entry, large)
	err = errors.Join(entryErr, largeErr, err)
	if err != nil {
		return backend.Item{}, err
	}
	return backend.Item{Key: key, Value: value, Revision: revisionOf(entry)}, nil
}

func (s *readOnlyStore) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	items := make([]backend.Item, len(keys))
	for i, key := range keys {
		var err error
		items[i], err = s.item(key)
		if err != nil {
			return nil, err
		}
	}
	return items, ctx.Err()
}

func (s *readOnlyStore) List(ctx context.Context, prefix, after string, limit int) ([]backend.Item, error) {
	var items []backend.Item
	first, _ := slices.BinarySearch(s.keys, max(prefix, after+"\x00"))
	for _, key := range s.keys[first:] {
		if len(items) >= limit || !strings.HasPrefix(key, prefix) {
			break
		}
		item, err := s.item(key)
		if err != nil {
			return nil, err
		}
		if item.Exists() {
			items = append(items, item)
		}
	}
	return items, ctx.Err()
}

var errReadOnly = fmt.Errorf("the store is open only to be read: %w", errors.ErrUnsupported)

func (*readOnlyStore) Commit(context.Context, backend.Txn) (backend.Revision, error) {
	return 0, errReadOnly
}
func (*readOnlyStore) Renew(context.Context, string) error                       { return errReadOnly }
func (*readOnlyStore) Watch(context.Context, string, func([]backend.Item)) error { return errReadOnly }
func (*readOnlyStore) RoundTTL(ttl time.Duration) time.Duration                  { return max(ttl, minTTL) }
func (s *readOnlyStore) Close() error                                            { return s.found.pages.file.Close() }
