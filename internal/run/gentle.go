package run

import (
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/process"
)

const (
	// lateStart is how long after a stop began a tool still counts as having been on its way.
	lateStart = 250 * time.Millisecond
	// drainTime lets the likes of tee finish by themselves once the tools have gone.
	drainTime = time.Second
	// stragglerTime is for a runner that signals every process, one at a time, and has yet to reach the keeper.
	stragglerTime = 2 * time.Second
)

// marks is what a stop has done so far.
type marks struct {
	// Interrupted and Terminated have had SIGINT and SIGTERM, from anyone.
	Interrupted, Terminated []process.ID
	// Wrappers and Bystanders were above and beside a tool when the stop began, and are signalled after it has gone.
	Wrappers, Bystanders []process.ID
	Started              bool
	ToolsSeen            time.Time
}

type delivery struct {
	to     process.ID
	signal syscall.Signal
}

// moment is what the next step of a stop depends on.
type moment struct {
	stop
	now  time.Time
	tree tree
	// leftovers is set once the command itself has ended, and quietUntil is when its leftover tools may be signalled.
	leftovers  bool
	quietUntil time.Time
}

func ids(t tree) (found []process.ID) {
	for _, n := range t {
		found = append(found, n.ID)
	}
	return found
}

func among(list []process.ID) func(*node) bool {
	return func(n *node) bool { return slices.Contains(list, n.ID) }
}

// stopping reports whether a process has had a signal that it heeds.
func (m *marks) stopping(n *node) bool {
	return among(m.Terminated)(n) || (among(m.Interrupted)(n) && (!n.deaf || n.role == tool))
}

// assumeReached notes a signal that someone else sent to every process. A terminal reaches only its own group,
// but a runner's SIGTERM may reach any, so a tool is taken to have had that wherever it is.
func (m *marks) assumeReached(t tree, sig syscall.Signal, group int) {
	reached := ids(t.all().where(func(n *node) bool { return n.Group == group || (sig == syscall.SIGTERM && n.role == tool) }))
	if sig == syscall.SIGTERM {
		m.Terminated = append(m.Terminated, reached...)
	} else {
		m.Interrupted = append(m.Interrupted, reached...)
	}
}

// next returns the signals to send now. While a tool is stopping, it and the shells above it are all that is ever
// signalled: a wrapper might pass the signal on, a provider dies of SIGTERM, and a pipe that closes kills Terraform.
func (m *marks) next(at moment) (out []delivery) {
	send := func(sig syscall.Signal, marked *[]process.ID, t tree) {
		for _, n := range t {
			if !m.stopping(n) && !among(*marked)(n) {
				*marked, out = append(*marked, n.ID), append(out, delivery{n.ID, sig})
			}
		}
	}
	interrupt := func(t tree) { send(syscall.SIGINT, &m.Interrupted, t) }
	tools, first := at.tree.tools(), !m.Started
	if m.Started = true; len(tools) > 0 {
		m.ToolsSeen = at.now
	}
	drained := at.now.Sub(m.ToolsSeen) >= drainTime
	switch relaying := !at.Everyone && at.Cause != causeCrash; {
	case first && relaying && len(tools) == 0:
		interrupt(at.tree.throughShells())
	case relaying && len(tools) > 0 && (first || at.now.Sub(at.Began) < lateStart):
		above := at.tree.aboveTools()
		interrupt(above.where(func(n *node) bool { return n.role == shell }))
		interrupt(tools)
		m.Wrappers, m.Bystanders = ids(above), ids(at.tree.throughShells())
	case at.leftovers && len(tools) > 0:
		if !at.now.Before(at.quietUntil) {
			send(syscall.SIGTERM, &m.Terminated, tools)
		}
	case at.leftovers && drained:
		// What is below a process that is stopping is that process's business, until it is orphaned.
		send(syscall.SIGTERM, &m.Terminated, at.tree.walk(func(n *node) bool { return !m.stopping(n) }))
	case !at.leftovers && !slices.ContainsFunc(tools, m.stopping):
		interrupt(at.tree.throughShells().where(among(m.Wrappers)))
		if drained {
			interrupt(at.tree.throughShells().where(among(m.Bystanders)))
		}
	}
	return out
}
