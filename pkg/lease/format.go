package lease

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// format is the version of everything that lockd keeps in a store: this package's keys, and those of state.
const format = 1

type meta struct {
	Format int    `json:"format"`
	ID     string `json:"id"`
}

// identify returns the store's id, and gives a new store one.
func identify(ctx context.Context, store backend.Store) (string, error) {
	for {
		items, err := store.Get(ctx, metaKey)
		if err != nil {
			return "", fmt.Errorf("reading the store: %w", err)
		}
		if !items[0].Exists() {
			first := backend.Put{Key: metaKey, Value: encode(meta{format, newID(time.Now())})}
			_, err := store.Commit(ctx, backend.Txn{If: []backend.Condition{items[0].Unchanged()}, Puts: []backend.Put{first}})
			if err != nil && !errors.Is(err, backend.ErrConflict) {
				return "", fmt.Errorf("setting up the store: %w", err)
			}
			continue
		}
		var found meta
		if json.Unmarshal(items[0].Value, &found) != nil || found.Format < 1 {
			return "", invalid("the store's key %q was not written by lockd: choose another prefix", metaKey)
		}
		if found.Format > format {
			return "", invalid("the store has format %d and this lockd reads up to %d: upgrade lockd", found.Format, format)
		}
		return found.ID, nil
	}
}

// stored is what this package keeps in a store.
type stored interface{ meta | record | pastLease }

func encode[T stored](value T) []byte {
	// Without HTML escapes, text takes hardly more room than its limit says.
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		panic(err) // these types always encode
	}
	return data.Bytes()
}

func decode[T stored](item backend.Item) (value T, err error) {
	if err := json.Unmarshal(item.Value, &value); err != nil {
		return value, fmt.Errorf("the store's key %q is damaged: %w", item.Key, err)
	}
	return value, nil
}
