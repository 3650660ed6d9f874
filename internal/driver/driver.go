// Package driver says what a backend must provide for lockd to manage its lock. Each folder below it is one backend,
// and has a row in drivers/table.go. docs/internals/adding-a-backend.md goes through the steps.
package driver

import (
	"context"
	"encoding/json"
	"time"

	"github.com/lockd/lockd/internal/leaser"
)

// Request is the state that a Terraform or OpenTofu command will open. The backend's variables are this process's.
type Request struct {
	// Config is the backend's settings as init or a saved plan has them: a JSON object, with null for unset ones.
	Config json.RawMessage
	// Workspace is "default" if none is selected.
	Workspace string
	// Dir is where the tool runs, and so where relative paths start.
	Dir string
	// OpenTofu is set if the tool is OpenTofu, whose settings differ a little.
	OpenTofu bool
	// ToolLocks is set for a command that takes the lock whatever it is told, such as `workspace new`.
	ToolLocks bool
	// CreatesState is set if the command makes the workspace's state when there is none, under a lock that
	// -lock=false does not turn off.
	CreatesState bool
	// TTL is the one that the user asked for, or the default.
	TTL time.Duration
}

// Open finds a state's lock, and sends no request. An error names the setting that lockd cannot honour: the command
// then runs with the tool's own locking, after a warning.
type Open func(Request) (Target, error)

// Target is a state and the way to lock it. The zero value is a backend that needs no help.
type Target struct {
	// Name is that of the state's lease: see [Name].
	Name string
	// Server tells apart two services that may have a state of one Name. It is empty for the backend's usual one.
	Server string
	// OtherNames are those of further states that the command changes. They sort after Name.
	OtherNames []string
	// Lock is nil if the tool's own lock frees itself.
	Lock leaser.Lock
	// ReplacesLock is set if Lock is held in the tool's place, so that the tool must run with -lock=false.
	ReplacesLock bool
	// LeaseDecides is set if Lock has no heartbeat, so that with a daemon it is only as good as the lease.
	LeaseDecides bool
	// StartPaused keeps the tool paused while [leaser.Session.Started] is called, which may then block for seconds.
	StartPaused bool
	// Env holds variables to give the command.
	Env map[string]string
	// Check is for `lockd doctor`, and may be nil. It changes no state, and never takes the lock.
	Check func(context.Context) (Health, error)
}

// Health is what [Target.Check] found with credentials that work.
type Health struct {
	// ConditionalWrites is "work", "ignored", or "not checked" and the reason.
	ConditionalWrites string
	// Lock describes the current lock, and is empty if there is none.
	Lock string
	// Unclean describes an unclean ending that the backend remembers, if any.
	Unclean string
}
