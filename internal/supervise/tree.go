package supervise

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise/launch"
)

// role is how a process takes part in a stop.
type role int

const (
	// other may pass a signal on, or may not.
	other role = iota
	// shell passes nothing on.
	shell
	// tool stops what is below it by itself, and does damage if it is signalled twice.
	tool
)

var shells = strings.Fields("sh bash dash ash zsh ksh mksh fish busybox make gmake xargs time flock")

func roleOf(p process.ID) role {
	program := p.Program()
	switch {
	case process.IsTerraform(program), program == "pulumi", isLockd(program):
		return tool
	case slices.Contains(shells, program):
		return shell
	}
	return other
}

var ownProgram = sync.OnceValue(func() string {
	path, _ := os.Executable() // without it, a nested run is still known as "lockd"
	return filepath.Base(path)
})

func isLockd(program string) bool { return program == "lockd" || program == ownProgram() }

// node is a living process of the run.
type node struct {
	process.Info
	role role
	// ignoresSIGINT is set if it ignores SIGINT, as a shell's background jobs do.
	ignoresSIGINT bool
	// keeper is set for the keeper of a nested run. A gentle stop never signals it: it stops by itself when its front
	// dies, and would take any signal for a broadcast that its command has had too.
	keeper   bool
	children tree
}

func newNode(info process.Info) *node {
	n := &node{Info: info, role: roleOf(info.ID), ignoresSIGINT: info.Ignores(syscall.SIGINT)}
	n.keeper = n.role == tool && info.Title() == launch.KeeperName
	return n
}

// tree is a list of processes, each with its descendants.
type tree []*node

// processTracker lists the run's processes. On Linux they are the descendants of this one, which adopts orphans. On
// macOS an orphan is found only because an earlier snapshot saw it.
type processTracker struct {
	// root is the process that they are below, or 0 for this one.
	root  int
	known map[process.ID]bool
}

func (c *processTracker) snapshot() (roots tree, err error) {
	table, err := process.List()
	from := []int{cmp.Or(c.root, os.Getpid())}
	var all []process.Info
	for id := range c.known {
		if table.Has(id) {
			from = append(from, id.PID)
			all = append(all, table[id.PID])
		}
	}
	nodes := map[int]*node{}
	c.known = map[process.ID]bool{}
	for _, info := range append(all, table.Descendants(from...)...) {
		if !c.known[info.ID] {
			c.known[info.ID] = true
			nodes[info.PID] = newNode(info)
		}
	}
	for _, n := range nodes {
		parent := nodes[n.Parent]
		if parent != nil {
			parent.children = append(parent.children, n)
		} else {
			roots = append(roots, n)
		}
	}
	for _, n := range roots.all().filter(isProxy) {
		n.role = other
	}
	return roots, err
}

// isProxy reports whether a process only has Terraform's name, and has started the real one. Some proxies swallow
// SIGINT and some pass it on, so only a signal that bypasses them is sure to arrive exactly once.
func isProxy(n *node) bool {
	if n.role != tool || !process.IsTerraform(n.Program()) || n.IsRealTerraform() {
		return false
	}
	return slices.ContainsFunc(n.children.all(), func(below *node) bool { return below.IsRealTerraform() })
}

// walk returns the roots, and whatever is below the nodes that descend allows; parents come first.
func (t tree) walk(descend func(*node) bool) (found tree) {
	for _, n := range t {
		found = append(found, n)
		if descend(n) {
			found = append(found, n.children.walk(descend)...)
		}
	}
	return found
}

func (t tree) all() tree { return t.walk(func(*node) bool { return true }) }

func (t tree) filter(keep func(*node) bool) tree {
	return slices.DeleteFunc(slices.Clone(t), func(n *node) bool { return !keep(n) })
}

func isTool(n *node) bool { return n.role == tool }

// walkToTools leaves out what is below a tool.
func (t tree) walkToTools() tree { return t.walk(func(n *node) bool { return n.role != tool }) }

// tools returns the tools that are below no other tool.
func (t tree) tools() tree { return t.walkToTools().filter(isTool) }

// walkShells descends only through shells, which pass no signal on. If each process that it returns is signalled, the
// whole tree learns of the signal once.
func (t tree) walkShells() tree { return t.walk(func(n *node) bool { return n.role == shell }) }

func ids(t tree) (found []process.ID) {
	for _, n := range t {
		found = append(found, n.ID)
	}
	return found
}

func in(list []process.ID) func(*node) bool {
	return func(n *node) bool { return slices.Contains(list, n.ID) }
}
