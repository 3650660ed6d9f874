package lease

import "context"

// Process identifies one process on one machine, in a form that only a [Processes] can read. Unlike a PID it is
// never reused. Empty means no process.
type Process string

// Liveness is what a daemon can tell of a process.
type Liveness int

// The values of [Liveness]. A paused process is alive.
const (
	Unseen Liveness = iota // it runs elsewhere, or is hidden
	Alive
	Dead
)

// Processes lets a manager watch the processes on its machine. If it also has a method Paused(Process) bool,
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

// processProbe asks about a process. It accepts an empty [Process], and works with no [Processes].
type processProbe struct{ processes Processes }

func (p processProbe) liveness(process Process) Liveness {
	if process == "" || p.processes == nil {
		return Unseen
	}
	return p.processes.Check(process)
}

func (p processProbe) paused(process Process) bool {
	pauser, ok := p.processes.(interface{ Paused(Process) bool })
	if !ok || process == "" {
		return false
	}
	return pauser.Paused(process)
}
