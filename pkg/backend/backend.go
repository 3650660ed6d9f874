// Package backend is the interface between lockd and the store that it keeps everything in.
//
// A store knows nothing of locks. It is a key/value map with conditional transactions and watches.
//
// A key that is written with a TTL is called a pulse. The store deletes it (it lapses) unless it is renewed in time.
// A pulse may lapse late, and an outage of the store may prolong it, but it never lapses early.
//
// The limits here are those of the tightest store, so what works on one works on all.
// Package backendtest holds the suite that every store passes.
package backend

import (
	"context"
	"errors"
	"time"
)

// Store is a durable, linearizable map from keys to values, safe for concurrent use.
// A key is UTF-8 with no control characters. A store that cannot answer returns an error, never "absent".
//
// Callers may implement Store; methods will not be added to it.
type Store interface {
	// Get returns one item for each of up to [MaxOperations] keys, in order, all as of one moment.
	// An absent key has revision 0.
	Get(ctx context.Context, keys ...string) ([]Item, error)

	// List returns, in byte order, the first limit items whose keys start with prefix and sort above after.
	// Some stores read every key under prefix to answer, so keep prefixes narrow.
	List(ctx context.Context, prefix, after string, limit int) ([]Item, error)

	// Commit applies txn whole and durably, and returns the revision that its puts now have.
	// After [ErrConflict], [ErrInvalid] or [ErrFull] nothing was written.
	// After any other error the commit may have happened, or may yet: read again.
	Commit(ctx context.Context, txn Txn) (Revision, error)

	// Renew gives the pulse at key a whole TTL from some moment during the call, or returns [ErrLapsed].
	// It may change the pulse's revision, so only a pulse's absence makes a useful [Condition].
	Renew(ctx context.Context, key string) error

	// Watch calls apply with all the items under prefix (once, even if there are none), then with changes,
	// until ctx ends or the store can no longer tell; it returns why. A deleted key has revision 0.
	// Changes may be merged, but a commit is never split over two calls. Calls do not overlap.
	Watch(ctx context.Context, prefix string, apply func([]Item)) error

	// RoundTTL returns the shortest TTL that the store can give a pulse and that is not below ttl.
	RoundTTL(ttl time.Duration) time.Duration

	// Close frees the store's resources. It ends no pulse.
	Close() error
}

// Revision identifies one write of a key; a later write has a larger one. Zero means that the key is absent.
type Revision uint64

// Item is a key as it was read. Its Value must not be modified.
type Item struct {
	Key      string
	Value    []byte
	Revision Revision
	// Expires is, for a pulse read by Get, about the earliest time on the reader's clock at which it can lapse.
	// It is for showing to people: only the key's absence proves a lapse.
	Expires time.Time
}

// Exists reports whether the key was present.
func (i Item) Exists() bool { return i.Revision != 0 }

// Unchanged returns the condition that the key is still as it was read, present or not.
func (i Item) Unchanged() Condition { return Condition{Key: i.Key, Revision: i.Revision} }

var (
	// ErrConflict means that a condition of a commit did not hold.
	ErrConflict = errors.New("changed by someone else")
	// ErrInvalid means that a commit is malformed or past a limit.
	ErrInvalid = errors.New("invalid commit")
	// ErrFull means that the store has no room for a commit.
	ErrFull = errors.New("the store is full")
	// ErrDamaged means that a store does not hold what it acknowledged.
	ErrDamaged = errors.New("the store is damaged")
	// ErrLapsed means that there is no pulse at a key: it lapsed, was deleted, or never was.
	ErrLapsed = errors.New("the pulse has lapsed")
)
