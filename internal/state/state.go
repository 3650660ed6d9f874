// Package state keeps the versions of each name's state, as opaque bytes.
//
// A version's bytes are a blob: compressed, perhaps encrypted, and cut into chunks. A name's manifest lists its
// versions. A write first uploads a blob that no manifest lists (upload.go). Then one commit, which the lease manager
// fences, adds it to the manifest (publish.go). So a reader sees a whole version or an error, and never a part.
// A blob that no manifest lists has a tombstone, by which the garbage collector finds it (garbage.go).
//
// The keys are listed in schema.go.
package state

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/storeutil"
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

// The limits for state on the daemon's own disk or in S3, and in etcd and Consul, which keep everything in memory.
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
	// ErrSettings means that this daemon lacks the key or the bucket that the state needs.
	ErrSettings = errors.New("the settings do not fit the stored state")
)

// storeTimeout bounds one call to the store.
const storeTimeout = 15 * time.Second

// Repository holds the versions of all names. It needs no lease manager, so it serves backup, restore, checks and
// garbage collection. To read and write a state, make a [Store] of it.
type Repository struct {
	backend backend.Store
	limits  Limits
	log     *slog.Logger
	keys    atomic.Pointer[Keys]
	// bucket is nil if chunks go to the store.
	bucket *Bucket
	// checkedFolder caches the folder that has been found in the bucket.
	checkedFolder atomic.Pointer[string]
}

// NewRepository returns a repository with no keys. The bucket may be nil.
func NewRepository(b backend.Store, bucket *Bucket, limits Limits, log *slog.Logger) *Repository {
	r := &Repository{backend: storeutil.WithTimeout(b, storeTimeout), bucket: bucket, limits: limits, log: log}
	r.keys.Store(&Keys{})
	return r
}

// Store reads and writes state. Any number of them may share a backend.
type Store struct {
	*Repository
	leases *lease.Manager
}

// Fenced returns a store whose writes are fenced by leases. Run [Repository.Collect] beside it.
func (r *Repository) Fenced(leases *lease.Manager) *Store { return &Store{r, leases} }

// New returns a store that keeps its chunks in b.
func New(b backend.Store, leases *lease.Manager, limits Limits, log *slog.Logger) *Store {
	return NewRepository(b, nil, limits, log).Fenced(leases)
}

// get reports a damaged store as damaged state.
func (r *Repository) get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	items, err := r.backend.Get(ctx, keys...)
	if errors.Is(err, backend.ErrDamaged) {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return items, err
}

const pageSize = 100

// items lists every key under prefix, in order.
func (r *Repository) items(ctx context.Context, prefix string) iter.Seq2[backend.Item, error] {
	return storeutil.Items(ctx, r.backend, prefix, "", pageSize)
}
