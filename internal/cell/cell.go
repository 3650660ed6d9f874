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

// MaxSize is the most that a cell reads of a lock or a note. One that is cut short counts as unreadable.
const MaxSize = 64 << 10

// Cell is the one place where a backend keeps a state's lock. Making one sends no request, and it is safe for
// concurrent use. A Swap or Delete that fails with none of this package's errors may have taken effect, or may yet.
type Cell interface {
	Describe() Description
	// Read returns the lock, with no Version if there is none.
	Read(context.Context) (Record, error)
	// Swap writes content if the lock is at version old, or absent if old is empty. Else it returns [ErrChanged].
	Swap(ctx context.Context, old Version, content Content) (Receipt, error)
	// Delete removes the lock that Read returned. It returns [ErrChanged] if the lock is at another version, and nil if
	// there is none.
	//
	// A cell without [Description.ConditionalDelete] must have the service refuse the request once the service's clock
	// is past until. until is at least a second after found.Now, or zero if found.Now is. Such a cell must not retry a
	// delete of unknown outcome: the first attempt may have made way for a successor.
	Delete(ctx context.Context, found Record, until time.Time) error
	Notes
}

// Notes stores the note of an unclean ending beside a lock. The note must outlive the lock, and must not show as a
// workspace.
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
	// Address shows people where the lock is, such as s3://BUCKET/KEY.tflock.
	Address string
	// Path is what Terraform would put in its lock's Path.
	Path string
	// Server identifies the service of a cell without ConditionalSwap, so that a passed test can be cached.
	Server string

	// ConditionalSwap is set if the service is known to honour the condition of every Swap. Otherwise each run tests
	// it, and allows for a Swap that creates a missing lock whatever its condition, as MinIO's does.
	ConditionalSwap bool
	// ConditionalDelete is set if the service is known to honour the version of every Delete.
	ConditionalDelete bool
	// NoWriteTime is set if Read gives no [Record.Written], so that the holder must stamp the service's time itself.
	NoWriteTime bool
}

// Version changes whenever a lock's content does.
type Version string

// Content is what a lock holds. A cell gives back both parts as it got them, but for JSON's white space and order.
type Content struct {
	// Info is Terraform's LockInfo, a JSON object. For a lock of any other form it is the bytes that were found.
	Info []byte
	// Meta is lockd's metadata, a JSON object, or nil. It may outlive its lock, as an annotation of a Kubernetes Lease
	// can: it names its holder, so it is then ignored.
	Meta []byte
}

// Record is a lock as one Read found it.
type Record struct {
	// Version is empty if nobody holds the lock, even in a backend that keeps the object after an unlock.
	Version Version
	Content
	// Written is when the lock was last written, and Now when the service answered, also if there is no lock.
	// Both are by the service's clock, never by any client's, and zero if the service does not say. A cell that never
	// gives Now needs both ConditionalSwap and ConditionalDelete, since it cannot make a late request expire.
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
