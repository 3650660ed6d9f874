package supervise

import (
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/process"
)

const (
	// lateStartWindow is how long after a stop began a new tool counts as one that was already starting, and is
	// interrupted. A later one may be the script's cleanup.
	lateStartWindow = 250 * time.Millisecond
	// drainTime lets wrappers and the likes of tee finish by themselves once the tools have gone.
	drainTime = time.Second
	// slowBroadcastDelay allows for a CI runner that signals every process, one at a time, and has yet to reach the
	// keeper.
	slowBroadcastDelay = 2 * time.Second
)

// stopLog records what a gentle stop has done so far, so that no process is signalled twice.
type stopLog struct {
	// Interrupted and Terminated have had SIGINT and SIGTERM, from anyone.
	Interrupted, Terminated []process.ID
	// Deferred were above or beside a tool when the stop began, and are signalled after it has gone.
	Deferred      []process.ID
	FirstStepDone bool
	ToolsLastSeen time.Time
}

// delivery is one signal to send to one process.
type delivery struct {
	to     process.ID
	signal syscall.Signal
}

// stopInput is all that the next step of a gentle stop depends on.
type stopInput struct {
	Stop
	now  time.Time
	tree tree
	// group is lockd's own process group.
	group int
	// commandEnded is set once the command itself has ended. Tools that it left are not signalled before quietUntil.
	commandEnded bool
	quietUntil   time.Time
	// singleTool is set if the command is one tool, so that any process above that tool is only a wrapper.
	singleTool bool
	// halted is set while the run must stay paused.
	halted bool
}

// stopping reports whether a process has had a signal that it heeds.
func (m *stopLog) stopping(n *node) bool {
	return n.keeper || in(m.Terminated)(n) || (in(m.Interrupted)(n) && (!n.ignoresSIGINT || n.role == tool))
}

// recordBroadcast records a signal that someone else sent to every process. A terminal reaches only its own group, but
// a CI runner's SIGTERM may reach any, so a tool is taken to have had that wherever it is.
func (m *stopLog) recordBroadcast(t tree, sig syscall.Signal, group int) {
	inGroup := func(n *node) bool { return n.Group == group }
	tools := t.all().filter(isTool)
	if sig == syscall.SIGTERM {
		m.Terminated = slices.Concat(m.Terminated, ids(t.all().filter(inGroup)), ids(tools))
	} else {
		// What is below a tool is left out: a provider swallows SIGINT, and needs SIGTERM if it is orphaned.
		reached := slices.Concat(t.walkToTools(), tools).filter(inGroup)
		m.Interrupted = slices.Concat(m.Interrupted, ids(reached))
	}
}

// next returns the signals to send now, and records them. While a tool is stopping, only tools and the shells above
// them are signalled: a wrapper might pass the signal on, a provider dies of SIGTERM, and a pipe that closes kills
// Terraform.
func (m *stopLog) next(at stopInput) (out []delivery) {
	send := func(sig syscall.Signal, sent *[]process.ID, t tree) {
		for _, n := range t {
			if !m.stopping(n) && !slices.Contains(*sent, n.ID) {
				*sent = append(*sent, n.ID)
				out = append(out, delivery{n.ID, sig})
			}
		}
	}
	missedBroadcast := func(n *node) bool { return !at.Broadcast || n.Group != at.group }
	interrupt := func(t tree) { send(syscall.SIGINT, &m.Interrupted, t.filter(missedBroadcast)) }
	terminate := func(t tree) { send(syscall.SIGTERM, &m.Terminated, t) }
	unsignalled := func(n *node) bool { return n.role != tool && !m.stopping(n) }

	first := !m.FirstStepDone
	m.FirstStepDone = true
	tools := at.tree.tools()
	hasTools := len(tools) > 0
	if hasTools {
		m.ToolsLastSeen = at.now
	}
	drained := at.now.Sub(m.ToolsLastSeen) >= drainTime
	requested := at.Cause != CauseCrash

	switch {
	case requested && first && !hasTools:
		interrupt(at.tree.walkShells())
	case requested && at.singleTool && hasTools && !at.commandEnded:
		// A tool that started after a broadcast has not had it, and is not in the log. A wrapper that has had a
		// broadcast, and keeps its tool in another group, does so in order to pass it on.
		reachable := in(ids(at.tree.walk(unsignalled)))
		send(syscall.SIGINT, &m.Interrupted, tools.filter(func(n *node) bool {
			return !at.Broadcast || n.Group == at.group || reachable(n)
		}))
		m.Deferred = ids(at.tree.walkShells())
	case requested && hasTools && (first || at.now.Sub(at.Began) < lateStartWindow):
		// A wrapper that has had a signal is left to pass it on.
		reachable := at.tree.walk(func(n *node) bool { return n.role == shell || unsignalled(n) })
		interrupt(reachable.filter(func(n *node) bool { return n.role == shell && len(n.children.tools()) > 0 }))
		interrupt(reachable.filter(isTool))
		m.Deferred = ids(at.tree.walkShells())
	case at.commandEnded && hasTools:
		if !at.now.Before(at.quietUntil) {
			terminate(tools)
		}
	case at.commandEnded && drained:
		// A process that is stopping is left to stop its own children, until they are orphaned.
		terminate(at.tree.walk(unsignalled))
	case drained:
		interrupt(at.tree.walkShells().filter(in(m.Deferred)))
	case !at.commandEnded:
		// A wrapper that knows nothing of the stop yet may start more, as Terragrunt does with its next unit.
		interrupt(at.tree.walkShells().filter(in(m.Deferred)).walk(unsignalled).filter(isTool))
	}
	// A run that Ctrl-Z has suspended must run in order to stop. One that has lost its lease is safer paused.
	if first && at.Cause != CauseLoss && !at.halted {
		out = append(out, resumeSuspended(at.tree)...)
	}
	return out
}

// resumeSuspended leaves out what is below a nested run's keeper, which may have halted it on purpose.
func resumeSuspended(t tree) (out []delivery) {
	for _, n := range t.walk(func(n *node) bool { return !n.keeper }) {
		if n.Paused {
			out = append(out, delivery{n.ID, syscall.SIGCONT})
		}
	}
	return out
}
