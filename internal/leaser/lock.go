// Package leaser gets and keeps a run's right to a state: the daemon's lease, the backend's own lock, or both. [Leaser]
// does that for one run, and each backend's driver supplies a [Lock].
//
// It knows nothing of processes. Where a backend does not fence writes, it only says until when the run may write;
// halting the run in time is the caller's job.
package leaser

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// Lock is one state's lock in its own backend, made to free itself. Making one sends no request.
type Lock interface {
	// Take makes one attempt, in which it takes over from a dead run. It returns [*Busy] if another has the lock,
	// and is then called again. When it fails it leaves nothing of this run's behind, as far as it can.
	Take(context.Context, Holder) (Session, error)
	// Resume continues a session whose process was killed. saved is that session's last [LockStatus.Saved]. It must not
	// wait for the service: the session is not safe until its first renewal.
	Resume(holder Holder, saved []byte) Session
}

// Session is a lock that this run holds. It renews itself until Release, and is safe for concurrent use.
type Session interface {
	// Grant is what the run learnt as it took the lock.
	Grant() Grant
	// Status does not block.
	Status() LockStatus
	// Started is called once, with the pid of the command, unless that never starts. It does not block.
	Started(pid int)
	// Release is called once, when the command has gone. It notes the ending and frees the lock, and tries until
	// the context ends. It returns [ErrLost] if others were not kept out all along.
	Release(context.Context, Ending) error
}

// Holder is the run that wants a lock.
type Holder struct {
	// ID is random, and this run's alone.
	ID                          string
	Who, Operation, Reason, URL string
	TTL                         time.Duration
	// Deadline is when the run will be killed, or zero.
	Deadline time.Time
	// Lease is zero for a run with no daemon.
	Lease LeaseID

	// Daemon is nil for a run with no daemon.
	Daemon Daemon `json:"-"`
	// Say tells the user something that must not be missed.
	Say func(format string, args ...any) `json:"-"`
}

// LeaseID names a lease among those of all daemons.
type LeaseID struct {
	Store, Name, ID string
	Token           uint64
}

// Daemon lets a lock ask about the leases on the run's name, to learn whether another run has ended.
type Daemon interface {
	// Live returns the leases that are live now, the run's own among them.
	Live(context.Context) ([]lease.Lease, error)
	// Ended returns the newest ended lease that matches, or nil if the daemon remembers none.
	Ended(ctx context.Context, matches func(lease.Ended) bool) (*lease.Ended, error)
}

// Grant is what comes with a lock.
type Grant struct {
	// Previous is the last run that did not finish, if the backend remembers one and no clean apply has followed.
	Previous *lease.Ended
	// Env holds variables that the command needs in order to work under the lock.
	Env map[string]string
}

// LockStatus is the state of a session at one moment.
type LockStatus struct {
	// SafeUntil is when the command must be paused unless a renewal moves it on: nine tenths of a TTL after the
	// last renewal that succeeded was sent. It is zero where the command never needs pausing.
	SafeUntil time.Time
	// RenewErr is why renewals are failing, if they are.
	RenewErr error
	// Refused is set if RenewErr is the service refusing the run's credentials, so that the command cannot write
	// either.
	Refused bool
	// Lost is set, for good, once the lock is known to be another's or gone.
	Lost error
	// Saved is what [Lock.Resume] needs beside the holder. It may be nil, and should seldom change.
	Saved []byte
}

// Ending is how a run left its state. The zero value changes nothing that the backend remembers.
type Ending struct {
	// Unclean is set if the run may have left work that the state does not list. End and Detail then say how.
	Unclean bool
	End     lease.End
	Detail  string
	// Applied is set if an apply ended cleanly, which clears an earlier unclean ending.
	Applied bool
}

// ErrLost means that the lock was removed, or passed to another, while the run counted on it.
var ErrLost = errors.New("the lock was lost")

// Busy is the error of [Lock.Take] when another run has the lock. Its message says who that is, whether they are alive,
// when the lock ends, and what to do other than waiting.
type Busy struct {
	// Holder identifies the holder, so that a waiter notices when it changes.
	Holder  string
	Message string
	// RetryIn is how soon the lock will be stale if its holder is dead, or zero if that is not known.
	RetryIn time.Duration
}

func (b *Busy) Error() string { return b.Message }

// Unsupported is an error of [Lock.Take] that has changed nothing, and says why lockd cannot hold this lock though
// the tool may well be able to. The command then runs with the tool's own locking.
type Unsupported struct{ Reason string }

func (u *Unsupported) Error() string { return u.Reason }

// ToolLockObserver is a [Session] under which the tool takes a lock of its own too, and so shows how it ended.
type ToolLockObserver interface {
	// Abandoned reports whether the tool went without freeing that lock. It is called before Release.
	Abandoned(context.Context) bool
}
