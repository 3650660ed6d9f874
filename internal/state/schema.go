package state

import (
	"encoding/json"
	"fmt"

	"github.com/lockd/lockd/pkg/backend"
)

// The keys that this package keeps in a store. They and the JSON of their values are a stored format.
const (
	manifestPrefix  = "state/"   // + NAME: a [manifest]
	blobPrefix      = "blob/"    // + ID/info: a blob's [metadata]; + ID/N: its chunk number N
	tombstonePrefix = "garbage/" // + ID: the [tombstone] of a blob that is not yet, or no longer, a version
	pinPrefix       = "pinned/"  // + ID or GROUP: a pulse that protects a slow transfer from the garbage collector
	usagePrefix     = "usage/"   // + SHARD: a part of the count of stored bytes
	settingsKey     = "storage"  // the [settings]
)

func manifestKey(name string) string { return manifestPrefix + name }
func usageKey(shard uint32) string   { return fmt.Sprintf("%s%x", usagePrefix, shard) }

func (b blob) metadataKey() string   { return blobPrefix + b.ID + "/info" }
func (b blob) chunkKey(n int) string { return fmt.Sprintf("%s%s/%d", blobPrefix, b.ID, n) }
func (b blob) tombstoneKey() string  { return tombstonePrefix + b.ID }

// record is a value that is stored as JSON.
type record interface {
	manifest | metadata | tombstone | usage | settings
}

func put[T record](key string, value T) backend.Put {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // these types always encode
	}
	return backend.Put{Key: key, Value: data}
}

// decode returns the zero value for an absent key.
func decode[T record](item backend.Item) (T, error) {
	var value T
	if !item.Exists() {
		return value, nil
	}
	err := json.Unmarshal(item.Value, &value)
	if err != nil {
		return value, fmt.Errorf("%w: key %q: %w", ErrDamaged, item.Key, err)
	}
	return value, nil
}
