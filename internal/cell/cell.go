// Package cell says what the marker needs of the place where a backend keeps one state's lock.
//
// A cell moves bytes and reports the service's time. It judges nothing, and knows nothing of leases. A backend that
// keeps two locks for one state, as s3 can, has two cells.
package cell

import (
	"context"
	"errors"
	"time"
)

// Resolution is the coarsest that a service's clock may be. HTTP dates are whole seconds, rounded down.
const Resolution = time.Second

// MaxSize is as much of a lock or a note as a cell reads. One that is cut short shows as unreadable.
const MaxSize = 64 << 10

// Cell is the one place where a backend keeps a state's lock. Making one calls nobody, and it is safe for concurrent
// use. A Swap or Delete that fails with none of this package's errors may have taken effect, or may yet.
type Cell interface {
	Describe() Description
	// Read returns the lock, with no Version if there is none.
	Read(context.Context) (Lock, error)
	// Swap writes content if the lock is at version old, or absent if old is empty. Else it returns [ErrChanged].
	Swap(ctx context.Context, old Version, content Content) (Receipt, error)
	// Delete removes the lock that Read returned if it is still at that version, and else returns [ErrChanged], or
	// nil if there is none. Without [Description.SureDelete], the cell has the service refuse the request once the
	// service's clock is past until, which is at least a second after found.Now, or zero if found.Now is.
	// It never repeats such a request after an unknown outcome: the first may have made way for a successor.
	Delete(ctx context.Context, found Lock, until time.Time) error
	Notes
}

// Notes keeps the note of an unclean ending beside a lock, where it outlives the lock and shows as no workspace.
type Notes interface {
	// ReadNote returns nil if there is no note.
	ReadNote(context.Context) ([]byte, error)
	// WriteNote replaces the note. It may change the lock's version.
	WriteNote(ctx context.Context, note []byte) error
	// DeleteNote succeeds if there is no note. It may change the lock's version.
	DeleteNote(context.Context) error
}

// Scratcher is a [Cell] that can be tested without touching its lock.
type Scratcher interface {
	// Scratch returns an empty cell on the same service, which nobody else uses.
	Scratch() Cell
}

// Description is what is known of a cell without asking its service.
type Description struct {
	// Name is that of the state's lease.
	Name string
	// Address shows people where the lock lies, such as s3://BUCKET/KEY.tflock.
	Address string
	// Path is what Terraform would put in its lock's Path.
	Path string
	// Server names the service for a cell without SureSwap, so that a test that it passed can be remembered.
	Server string

	// SureSwap is set if the service is known to honour the condition of every Swap. Otherwise each run tests it, and
	// allows for a Swap that creates a missing lock whatever its condition, as MinIO's does.
	SureSwap bool
	// SureDelete is set if the service is known to honour the version of every Delete.
	SureDelete bool
	// Timeless is set if Read gives no [Lock.Written], so that the holder must stamp the service's time itself.
	Timeless bool
}

// Version changes whenever a lock's content does.
type Version string

// Content is what a lock holds. A cell gives back both parts as it got them, but for JSON's white space and order.
type Content struct {
	// Info is Terraform's LockInfo, a JSON object. For a lock that is no such thing it is whatever lies there.
	Info []byte
	// Mark is lockd's part, a JSON object, or nil. One that has outlived its holder, as a Lease's annotation can,
	// does no harm: it names its holder.
	Mark []byte
}

// Lock is a cell as one Read found it.
type Lock struct {
	// Version is empty if nobody holds the lock, even where an object outlives its unlock.
	Version Version
	Content
	// Written is when the lock was last written, and Now when the service answered, also if there is no lock.
	// Both are by the service's clock, never by any client's, and zero if the service does not say.
	Written, Now time.Time
	// UnlockID is what `terraform force-unlock` takes, if that is not the ID in Info.
	UnlockID string
}

// Receipt is the answer to a Swap.
type Receipt struct {
	Version Version
	// Now is when the service answered, by its own clock, or zero.
	Now time.Time
}

var (
	// ErrChanged means that the condition did not hold, or that the write collided with another.
	ErrChanged = errors.New("the lock has changed")
	// ErrRefused means that the service answered, and does not accept the credentials or grant them this call.
	// Failing to reach the service, or whoever issues the credentials, is no refusal. Nor is being throttled.
	ErrRefused = errors.New("the credentials were refused")
	// ErrUnsupported means that the service says that it does not implement a conditional write.
	ErrUnsupported = errors.New("the service does not implement conditional writes")
)
