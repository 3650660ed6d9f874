package marker

import (
	"context"
	"iter"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/pkg/lease"
)

// Place is a kind of bucket, table, container or namespace that `lockd locks` and `lockd reap` can look into.
type Place struct {
	// Scheme is what comes before "://", and Form shows the whole, such as s3://BUCKET[/PREFIX].
	Scheme, Form string
	// List yields each state that has a lock or a note, once, and stops at the first error. where is what follows
	// "://". It reads no lock if it can help it: the caller inspects many at once while the listing goes on.
	// It calls looked with the number of objects on each page.
	List func(ctx context.Context, where string, looked func(objects int)) iter.Seq2[Entry, error]
	// Holding returns, for a state's lease name, a value for where whose listing includes that state. It returns "" for
	// a name of another backend, and may be nil.
	Holding func(name string) string
}

// Entry is one state's lock and note in a place. [*Marker] is one.
type Entry interface {
	// Inspect changes nothing. With an error it still reports what it knows.
	Inspect(context.Context) (Report, error)
	// Reap removes the lock if it is dead, keeps the note of its unclean ending, and reports whether it did.
	Reap(context.Context) (bool, error)
	// Notes is where the entry's note is stored.
	Notes() cell.Notes
}

// Verdict says whether a lock's holder lives.
type Verdict string

// The verdicts.
const (
	Alive   Verdict = "alive"
	Dead    Verdict = "dead"
	Unknown Verdict = "unknown"
)

// Report describes a lock and its note. Its text is as the backend has it, so not yet safe to print.
type Report struct {
	// Name is that of the state's lease.
	Name    string `json:"name"`
	Address string `json:"address"`
	// Verdict is empty if there is no lock, and then so is all below but Unclean.
	Verdict Verdict `json:"verdict"`
	// Reason is why that is the verdict.
	Reason    string    `json:"reason"`
	ID        string    `json:"id"`
	Who       string    `json:"who"`
	Operation string    `json:"operation"`
	URL       string    `json:"url,omitempty"`
	Since     time.Time `json:"since,omitzero"`
	// Unclean is what [ReadNote] gives.
	Unclean *lease.Ended `json:"-"`
}
