// Package marker makes a backend's own lock a lease.
package marker

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/leaser"
)

// Lock is the marker in one cell. It is a [leaser.Lock] whose sessions are [*Session], and an [Entry].
type Lock struct {
	Cell cell.Cell
	// Carry is what the marker tells a successor until [Session.Carry] changes it. It is at most 4 KiB.
	Carry string
	// Clear, if set, cleans up after a dead run whose marker carried something. Take and Reap call it once they hold
	// the lock. If it fails, so do they, and the marker is left to go stale with what the dead run carried.
	Clear func(ctx context.Context, h leaser.Holder, carried string) error
}

var errNotBuilt = errors.New("the marker is not built yet")

// New returns the lock that is held in the tool's place. Several cells are taken in order, under one ID.
func New(cells ...cell.Cell) leaser.Lock { return &Lock{Cell: cells[0]} }

// ForTool returns the lock for a command that locks for itself. It clears a dead marker and leaves the cells empty,
// and at the end removes a lock that is surely the one that its killed command left.
func ForTool(cells ...cell.Cell) leaser.Lock { return &Lock{Cell: cells[0]} }

// Check is a [driver.Target.Check] for a state's cells.
func Check(cells ...cell.Cell) func(context.Context) (driver.Health, error) {
	return func(context.Context) (driver.Health, error) { return driver.Health{}, errNotBuilt }
}

// Take implements [leaser.Lock].
func (l *Lock) Take(context.Context, leaser.Holder) (leaser.Session, error) { return nil, errNotBuilt }

// Resume implements [leaser.Lock].
func (l *Lock) Resume(leaser.Holder, []byte) leaser.Session { return &Session{} }

// Inspect implements [Entry].
func (l *Lock) Inspect(context.Context) (Report, error) { return Report{}, errNotBuilt }

// Reap implements [Entry].
func (l *Lock) Reap(context.Context) (bool, error) { return false, errNotBuilt }

// Notes implements [Entry].
func (l *Lock) Notes() cell.Notes { return l.Cell }

// Session is a marker that this run holds.
type Session struct{ leaser.Session }

// Carry changes what the marker tells a successor, and returns once that is written. If it fails, later renewals
// still write it.
func (s *Session) Carry(ctx context.Context, carried string) error { return errNotBuilt }

// Abandon is called in place of Release. It stops renewing and leaves the marker to go stale with what it carries.
func (s *Session) Abandon() {}

// Info is Terraform's LockInfo.
type Info struct {
	ID, Operation, Info, Who, Version string
	Created                           time.Time
	Path                              string
}

// Child is the command that a run started. It can be saved as JSON.
type Child struct {
	PID int
	// Born is no later than the command's start.
	Born time.Time
}

// Owns reports whether a lock that Terraform wrote is surely the child's, whether that still runs or has just ended:
// Who is this user on this machine, Created lies within the child's life, and no other Terraform of this user runs.
func (c Child) Owns(lock Info) bool { return false }
