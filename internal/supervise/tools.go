package supervise

import (
	"os"
	"strings"
	"syscall"

	"github.com/lockd/lockd/internal/process"
)

// Tool is a Terraform, OpenTofu or Pulumi that ran below this process, and not below a nested run.
type Tool struct {
	process.ID
	Args []string
	// Dir is its working directory when it was first seen, or "".
	Dir string
	// Env is nil if it cannot be read.
	Env map[string]string

	// Status is how it ended, or nil if the system does not tell.
	Status *syscall.WaitStatus
	// LeftChildren is set if it went without ending what it had started, which it does only when it dies.
	LeftChildren bool
	// LostProvider is set if one of its providers died under it.
	LostProvider bool
}

// ToolWatcher notices the tools of a run, and how they end: a wrapper in between may hide that. It can miss one that
// lives for less than the time between two polls. The zero value is ready.
type ToolWatcher struct {
	tools        map[process.ID]*watchedTool
	sawNestedRun bool
}

// SawNestedRun reports whether a poll has found another lockd below this process, other than below a tool.
func (w *ToolWatcher) SawNestedRun() bool { return w.sawNestedRun }

type watchedTool struct {
	Tool
	exit      process.Exit
	children  []process.ID
	providers map[process.ID]process.Exit
}

// Poll returns the tools that have started, and those that have ended, since the last call.
func (w *ToolWatcher) Poll() (started, ended []Tool) {
	for id, t := range w.tools {
		if id.Alive() {
			t.children = nil
			continue
		}
		collected := t.collectExit()
		if collected {
			ended = append(ended, t.Tool)
			delete(w.tools, id)
		}
	}
	byPID := map[int]*watchedTool{}
	process.Walk(os.Getpid(), func(p process.Info) (descend bool) {
		parent := byPID[p.Parent]
		program := p.Program()
		switch {
		case parent != nil:
			parent.addChild(p.ID, program)
			return false
		case isLockd(program):
			w.sawNestedRun = true
			return false // a nested run watches its own tools
		case w.tools[p.ID] != nil:
			byPID[p.PID] = w.tools[p.ID]
		case program == "pulumi" || p.IsRealTerraform():
			t := w.add(p.ID)
			if t != nil {
				byPID[p.PID] = t
				started = append(started, t.Tool)
			}
		}
		return true
	})
	return started, ended
}

// add returns nil for a process that is just starting or ending, and shows no arguments.
func (w *ToolWatcher) add(id process.ID) *watchedTool {
	args := id.Args()
	if len(args) == 0 {
		return nil
	}
	t := &watchedTool{
		Tool: Tool{ID: id, Args: args, Dir: id.Dir(), Env: id.Env()}, exit: process.WatchExit(id),
		providers: map[process.ID]process.Exit{},
	}
	if w.tools == nil {
		w.tools = map[process.ID]*watchedTool{}
	}
	w.tools[id] = t
	return t
}

func (t *watchedTool) addChild(id process.ID, program string) {
	t.children = append(t.children, id)
	_, known := t.providers[id]
	if !known && strings.HasPrefix(program, "terraform-provider-") {
		t.providers[id] = process.WatchExit(id)
	}
}

// collectExit records how a tool that has gone ended. It returns false while its parent has yet to collect it.
func (t *watchedTool) collectExit() bool {
	for _, child := range t.children {
		t.LeftChildren = t.LeftChildren || child.Alive()
	}
	status, pending := t.exit.Status()
	if pending {
		return false
	}
	t.Status = status
	t.exit.Close()
	for _, exit := range t.providers {
		status, _ := exit.Status()
		t.LostProvider = t.LostProvider || (status != nil && ShellCode(*status) != 0)
		exit.Close()
	}
	return true
}
