// Package adapter is how lockd run looks after the lock of a backend that is not lockd: below it is one package for
// each kind.
//
// An adapter makes that lock free itself. It cannot fence the backend's state: a run that has lost its lease and
// goes on can still write there.
package adapter

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// Lock is a backend's own lock. Its exported fields travel as JSON to the process that finishes the run if the one
// that called Take is killed, so Follow and Release must need no others.
type Lock interface {
	// Name is that of the lease which stands for the lock.
	Name() string
	// Take clears away what an ended lease has left, and returns nil if the command may start, or [Busy].
	Take(context.Context, Holder) error
	// Follow is called when the command has started, and returns no later than the context ends.
	Follow(ctx context.Context, h Holder, pid int)
	// Release removes what this run has left in the backend. It is called after any Take, even one that failed,
	// once the command has gone.
	Release(context.Context, Holder) error
}

// Busy says who else has a lock, and what to do about it. The run waits, and calls Take again.
type Busy struct {
	// Lock tells one holder from the next.
	Lock, Message string
}

func (b Busy) Error() string { return b.Message }

// ErrOwnRun is for a lock that a run would wait for for ever, since it is under the run's own lease.
func ErrOwnRun(lock string) error {
	return fmt.Errorf("%s belongs to another command of this same run, which is still going or was killed with it; "+
		"run one at a time, or let this run end and the next will clear it", lock)
}

// Holder is the run's lease, as a lock may use it.
type Holder struct {
	lease.Lease
	Client *client.Client
	// LiveUntil asks the daemon, and returns a time before which the lease cannot expire.
	LiveUntil func(context.Context) (time.Time, error)
	// SetNote leaves a note for later holders.
	SetNote func(context.Context, string) error
	// Say tells the user.
	Say func(format string, args ...any)
}

// Ended yields the name's ended leases, newest first. An error is the last thing that it yields.
func (h Holder) Ended(ctx context.Context) iter.Seq2[lease.Ended, error] {
	return func(yield func(lease.Ended, error) bool) {
		for page := (lease.Page{}); ; {
			history, err := h.Client.History(ctx, h.Name, page)
			if err != nil {
				yield(lease.Ended{}, err)
				return
			}
			for _, ended := range history.Leases {
				if !yield(ended, nil) {
					return
				}
			}
			if page.After = history.Next; page.After == "" {
				return
			}
		}
	}
}
