// Package state keeps the versions of each name's state, as opaque bytes.
//
// A write first stores its compressed chunks as a blob that nothing refers to. One commit, through the lease
// manager's fence, then makes the blob a version. So a reader sees a whole version or an error, and never a part.
package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// Limits bounds what state may take of a store. All are in bytes; all but Size count after compression.
type Limits struct {
	Size   int64 // of one version, as it is sent
	Stored int64 // of one version
	Name   int64 // of a name's versions together; the oldest are dropped to fit
	Total  int64 // of all names; zero for no limit
}

// The limits for a store on the daemon's own disk, and for etcd and Consul, which keep everything in memory.
var (
	LocalLimits  = Limits{Size: 512 << 20, Stored: 520 << 20, Name: 2 << 30}
	SharedLimits = Limits{Size: 512 << 20, Stored: 32 << 20, Name: 96 << 20, Total: 512 << 20}
)

var (
	// ErrNone means that the name has no state, or no such version.
	ErrNone = errors.New("no such state")
	// ErrTooLarge means that a write is past a limit on its size.
	ErrTooLarge = errors.New("the state is too large")
	// ErrDamaged means that what is stored is not what was written.
	ErrDamaged = errors.New("the stored state is damaged")
)

// storeTimeout bounds one call to the store.
const storeTimeout = 15 * time.Second

// Store reads and writes state. Any number of them may share a backend.
type Store struct {
	backend backend.Store
	leases  *lease.Manager
	limits  Limits
	log     *slog.Logger
}

// New returns a store whose writes are fenced by leases. Run [Store.Collect] beside it.
func New(b backend.Store, leases *lease.Manager, limits Limits, log *slog.Logger) *Store {
	return &Store{b, leases, limits, log}
}

func headKey(name string) string         { return "state/" + name }
func infoKey(blob string) string         { return "blob/" + blob + "/info" }
func chunkKey(blob string, n int) string { return fmt.Sprintf("blob/%s/%d", blob, n) }

// info describes a blob that has been a version.
type info struct {
	lease.Version
	// Name keeps a blob from passing for another name's.
	Name string `json:"name"`
}

// stored is what this package keeps in a store, beside chunks.
type stored interface{ head | info | garbage | usage }

func put[T stored](key string, value T) backend.Put {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // these types always encode
	}
	return backend.Put{Key: key, Value: data}
}

// decode returns the zero value for an absent key.
func decode[T stored](item backend.Item) (value T, err error) {
	if item.Exists() {
		if err := json.Unmarshal(item.Value, &value); err != nil {
			return value, fmt.Errorf("%w: key %q: %w", ErrDamaged, item.Key, err)
		}
	}
	return value, nil
}

func (s *Store) get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return s.backend.Get(ctx, keys...)
}

func (s *Store) commit(ctx context.Context, txn backend.Txn) (backend.Revision, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return s.backend.Commit(ctx, txn)
}
