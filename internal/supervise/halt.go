package supervise

import (
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/process"
)

// Halt keeps a tool paused for as long as it may not write.
type Halt struct {
	// At is when the tool must be paused, or zero for never.
	At time.Time
	// Paused holds the processes that this halt has paused. It does not resume one that was suspended already.
	Paused []process.ID
}

// Due checks both clocks: the monotonic one stands still while a machine sleeps, and the wall clock can be set back.
func (h *Halt) Due(now time.Time) bool { return passed(h.At, now) || passed(h.At.Round(0), now) }

// Enforce pauses the tool below the process root if that is due, and else resumes what it has paused. Providers go on,
// so that their calls to the cloud finish. beforePausing is called once [Halt.Paused] lists what is to be paused.
func (h *Halt) Enforce(root int, now time.Time, beforePausing func()) {
	if !h.Due(now) {
		for _, id := range h.Paused {
			_ = id.Signal(syscall.SIGCONT) // it could be sent SIGSTOP, so this works too
		}
		h.Paused = nil
		return
	}
	t, _ := (&processTracker{root: root}).snapshot() // what is missed now is found by the next call
	writers := t.tools()
	if !slices.ContainsFunc(writers, func(n *node) bool { return n.IsRealTerraform() || n.Program() == "pulumi" }) {
		writers = t.all() // there is no telling which of them writes
	}
	running := ids(writers.filter(func(n *node) bool { return !n.Paused }))
	if len(running) == 0 {
		return
	}
	for _, id := range running {
		if !slices.Contains(h.Paused, id) {
			h.Paused = append(h.Paused, id)
		}
	}
	beforePausing()
	for _, id := range running {
		_ = id.Signal(syscall.SIGSTOP) // it fails only for another user's process
	}
}

// KillTime is when a run that is still halted is killed: at the hard timeout, or when the grace has ended.
func (p *Progress) KillTime() time.Time { return killTime(p.Halt.At, p.HardAt, p.Grace) }
