package lease

import "context"

// Process names one process on one machine for ever, in a form that only a [Processes] reads. Empty means none.
type Process string

// Liveness is what a daemon can tell of a process.
type Liveness int

// The values of [Liveness]. A paused process is alive.
const (
	Unseen Liveness = iota // it runs elsewhere, or is hidden
	Alive
	Dead
)

// Processes lets a manager be the witness of the processes beside it. If it also has a method Paused(Process) bool,
// that sets [Lease.Paused].
type Processes interface {
	// Check says Dead only if it is sure.
	Check(Process) Liveness
	// Await returns when the process may have died, or when ctx ends.
	Await(context.Context, Process)
	// Interrupt asks the process to stop.
	Interrupt(Process) error
	// Kill ends the process and its descendants.
	Kill(Process) error
}

func (m *Manager) liveness(p Process) Liveness {
	if p == "" || m.options.Processes == nil {
		return Unseen
	}
	return m.options.Processes.Check(p)
}

func (m *Manager) paused(p Process) bool {
	processes, tells := m.options.Processes.(interface{ Paused(Process) bool })
	return tells && p != "" && processes.Paused(p)
}
