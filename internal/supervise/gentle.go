package supervise

import (
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/process"
)

const (
	// lateStart is how long after a stop began a tool still counts as having been on its way.
	lateStart = 250 * time.Millisecond
	// drainTime lets wrappers and the likes of tee finish by themselves once the tools have gone.
	drainTime = time.Second
	// stragglerTime is for a runner that signals every process, one at a time, and has yet to reach the keeper.
	stragglerTime = 2 * time.Second
)

// marks is what a stop has done so far.
type marks struct {
	// Interrupted and Terminated have had SIGINT and SIGTERM, from anyone.
	Interrupted, Terminated []process.ID
	// Deferred were above or beside a tool when the stop began, and are signalled after it has gone.
	Deferred  []process.ID
	Started   bool
	ToolsSeen time.Time
}

type delivery struct {
	to     process.ID
	signal syscall.Signal
}

// moment is what the next step of a stop depends on.
type moment struct {
	Stop
	now  time.Time
	tree tree
	// group is lockd's own process group.
	group int
	// leftovers is set once the command itself has ended, and quietUntil is when its leftover tools may be signalled.
	leftovers  bool
	quietUntil time.Time
	// direct is set if the command is one tool, so that whatever else is above that only stands in between.
	direct bool
	// halted is set while the run must stay paused.
	halted bool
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
	return n.keeper || among(m.Terminated)(n) || (among(m.Interrupted)(n) && (!n.deaf || n.role == tool))
}

// assumeReached notes a signal that someone else sent to every process. A terminal reaches only its own group,
// but a runner's SIGTERM may reach any, so a tool is taken to have had that wherever it is.
func (m *marks) assumeReached(t tree, sig syscall.Signal, group int) {
	inGroup := func(n *node) bool { return n.Group == group }
	tools := t.all().where(isTool)
	if sig == syscall.SIGTERM {
		m.Terminated = slices.Concat(m.Terminated, ids(t.all().where(inGroup)), ids(tools))
	} else {
		// What is below a tool is left out: a provider swallows SIGINT, and needs SIGTERM if it is orphaned.
		m.Interrupted = slices.Concat(m.Interrupted, ids(t.downToTools().where(inGroup)), ids(tools.where(inGroup)))
	}
}

// next returns the signals to send now. While a tool is stopping, tools and the shells above them are all that is
// ever stopped: a wrapper might pass the signal on, a provider dies of SIGTERM, and a pipe that closes kills Terraform.
func (m *marks) next(at moment) (out []delivery) {
	send := func(sig syscall.Signal, marked *[]process.ID, t tree) {
		for _, n := range t {
			if !m.stopping(n) && !among(*marked)(n) {
				*marked, out = append(*marked, n.ID), append(out, delivery{n.ID, sig})
			}
		}
	}
	interrupt := func(t tree) {
		send(syscall.SIGINT, &m.Interrupted, t.where(func(n *node) bool { return !at.Everyone || n.Group != at.group }))
	}
	unsignalled := func(n *node) bool { return n.role != tool && !m.stopping(n) }
	tools, first := at.tree.tools(), !m.Started
	m.Started = true
	if len(tools) > 0 {
		m.ToolsSeen = at.now
	}
	drained := at.now.Sub(m.ToolsSeen) >= drainTime
	asked := at.Cause != CauseCrash
	switch {
	case asked && first && len(tools) == 0:
		interrupt(at.tree.throughShells())
	case asked && at.direct && len(tools) > 0 && !at.leftovers:
		// One that started after a signal to everyone has not had it, and is not marked. A wrapper that has had such
		// a signal, and keeps its tool in another group, does so in order to pass it on.
		reachable := among(ids(at.tree.walk(unsignalled)))
		send(syscall.SIGINT, &m.Interrupted, tools.where(func(n *node) bool {
			return !at.Everyone || n.Group == at.group || reachable(n)
		}))
		m.Deferred = ids(at.tree.throughShells())
	case asked && len(tools) > 0 && (first || at.now.Sub(at.Began) < lateStart):
		// A wrapper that has had a signal is left to pass it on.
		reachable := at.tree.walk(func(n *node) bool { return n.role == shell || unsignalled(n) })
		interrupt(reachable.where(func(n *node) bool { return n.role == shell && len(n.children.tools()) > 0 }))
		interrupt(reachable.where(isTool))
		m.Deferred = ids(at.tree.throughShells())
	case at.leftovers && len(tools) > 0:
		if !at.now.Before(at.quietUntil) {
			send(syscall.SIGTERM, &m.Terminated, tools)
		}
	case at.leftovers && drained:
		// What is below a process that is stopping is that process's business, until it is orphaned.
		send(syscall.SIGTERM, &m.Terminated, at.tree.walk(unsignalled))
	case drained:
		interrupt(at.tree.throughShells().where(among(m.Deferred)))
	case !at.leftovers:
		// A wrapper that knows nothing of the stop yet may start more, as Terragrunt does with its next unit.
		interrupt(at.tree.throughShells().where(among(m.Deferred)).walk(unsignalled).where(isTool))
	}
	// A run suspended with Ctrl-Z would hear nothing before the kill. One that has no lease is safer as it is.
	if first && at.Cause != CauseLoss && !at.halted {
		// What is paused below a nested run may be halted, which only that run knows.
		own := at.tree.walk(func(n *node) bool { return !n.keeper })
		for _, n := range own.where(func(n *node) bool { return n.Paused }) {
			out = append(out, delivery{n.ID, syscall.SIGCONT})
		}
	}
	return out
}
