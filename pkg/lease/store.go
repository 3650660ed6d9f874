package lease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// storeTimeout bounds one call to the store, so that a store that hangs looks like one that is down.
const storeTimeout = 5 * time.Second

// withStoreTimeout returns the store as this package uses it: each call has [storeTimeout], and a commit that has
// begun cannot be cancelled.
func withStoreTimeout(store backend.Store) backend.Store {
	return uncancellableCommits{storeutil.WithTimeout(store, storeTimeout)}
}

// uncancellableCommits finishes a commit whose caller hangs up, because stopping would leave its outcome unknown.
type uncancellableCommits struct{ backend.Store }

func (s uncancellableCommits) Commit(ctx context.Context, txn backend.Txn) (backend.Revision, error) {
	err := ctx.Err()
	if err != nil {
		return 0, err
	}
	return s.Store.Commit(context.WithoutCancel(ctx), txn)
}

// forEachBatch visits all the items under prefix, in batches that fit into a commit beside one condition.
func forEachBatch(ctx context.Context, store backend.Store, prefix string, visit func([]backend.Item) error) error {
	for items, err := range storeutil.Pages(ctx, store, prefix, "", maxPage) {
		if err != nil {
			return err
		}
		for batch := range slices.Chunk(items, backend.MaxOperations-1) {
			err = visit(batch)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// listPage serves a caller's [Page] of the keys that start with keyPrefix+namePrefix.
// Both page.After and next are keys without keyPrefix.
func listPage(
	ctx context.Context, store backend.Store, keyPrefix, namePrefix string, page Page,
) (items []backend.Item, next string, err error) {
	limit, err := page.check(namePrefix)
	if err != nil {
		return nil, "", err
	}
	items, err = store.List(ctx, keyPrefix+namePrefix, keyPrefix+page.After, limit+1)
	if len(items) <= limit {
		return items, "", err
	}
	return items[:limit], strings.TrimPrefix(items[limit-1].Key, keyPrefix), err
}

// format is the version of everything that lockd keeps in a store: this package's keys, and those of state.
const format = 1

// meta describes the store as a whole.
type meta struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
	// TokenFloor is set by a restore. Every token granted since is larger.
	TokenFloor uint64       `json:"token_floor,omitempty"`
	Restore    restorePhase `json:"restore,omitempty"`
}

func newMeta() meta { return meta{Format: format, ID: newID(time.Now())} }

// readMeta returns a zero meta for a new store. It refuses a store that is not lockd's, or is a newer lockd's.
func readMeta(ctx context.Context, store backend.Store) (found meta, item backend.Item, err error) {
	items, err := store.Get(ctx, storekey.Meta)
	if err != nil {
		return found, item, err
	}
	item = items[0]
	if !item.Exists() {
		return found, item, nil
	}
	err = json.Unmarshal(item.Value, &found)
	switch {
	case err != nil || found.Format < 1:
		err = invalid("the store's key %q was not written by lockd: choose another prefix", storekey.Meta)
	case found.Format > format:
		err = invalid("the store has format %d and this lockd reads up to %d: upgrade lockd", found.Format, format)
	}
	return found, item, err
}

var errHalfRestored = errors.New(
	"a restore into the store is under way, or was interrupted; let it finish, or run `lockd restore` again")

// readUsableMeta is [readMeta], but also refuses a store that is being restored.
func readUsableMeta(ctx context.Context, store backend.Store) (meta, backend.Item, error) {
	found, item, err := readMeta(ctx, store)
	if err == nil && found.Restore != "" {
		err = errHalfRestored
	}
	return found, item, err
}

// ensureMeta writes the meta key of a new store, and returns the store's ID.
func ensureMeta(ctx context.Context, store backend.Store) (storeID string, err error) {
	for {
		found, item, err := readMeta(ctx, withStoreTimeout(store))
		_, refused := errors.AsType[*InvalidError](err)
		switch {
		case refused:
			return "", err
		case err != nil:
			return "", fmt.Errorf("reading the store: %w", err)
		case item.Exists():
			return found.ID, nil
		}
		_, err = store.Commit(ctx, backend.Txn{
			If:   []backend.Condition{item.Unchanged()},
			Puts: []backend.Put{{Key: storekey.Meta, Value: encode(newMeta())}},
		})
		if err != nil && !errors.Is(err, backend.ErrConflict) {
			return "", fmt.Errorf("setting up the store: %w", err)
		}
	}
}

// storedValue lists the types that this package keeps in a store. Their JSON is a released format.
type storedValue interface {
	meta | record | historyEntry | Freezes | timelineEntry | indexState
}

func encode[T storedValue](value T) []byte {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	// HTML escapes would make a text take much more room than its length limit allows for.
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	if err != nil {
		panic(err) // these types always encode
	}
	return data.Bytes()
}

func decode[T storedValue](item backend.Item) (value T, err error) {
	err = json.Unmarshal(item.Value, &value)
	if err != nil {
		return value, fmt.Errorf("the store's key %q is damaged: %w", item.Key, err)
	}
	return value, nil
}
