package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"

	"github.com/prometheus/procfs"
)

// Args returns the process's command line, or nil if that cannot be read.
func (id ID) Args() []string {
	p, err := procfs.NewProc(id.PID)
	if err != nil {
		return nil
	}
	args, _ := p.CmdLine()
	return args
}

// Dir returns the process's working directory, or "" if that cannot be read.
func (id ID) Dir() string {
	dir, _ := os.Readlink(fmt.Sprintf("/proc/%d/cwd", id.PID))
	return dir
}

// Env returns the variables that the process had at its start, or nil if they cannot be read.
func (id ID) Env() map[string]string {
	environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", id.PID))
	if len(environ) == 0 {
		return nil
	}
	env := map[string]string{}
	for entry := range strings.SplitSeq(string(environ), "\x00") {
		name, value, _ := strings.Cut(entry, "=")
		env[name] = value
	}
	return env
}

func (id ID) programPath() string { return fmt.Sprintf("/proc/%d/exe", id.PID) }

var listsChildren = sync.OnceValue(func() bool {
	_, err := os.Stat("/proc/thread-self/children")
	return err == nil
})

// Walk visits the descendants of a process, parents first, and goes below those for which visit returns true. It costs
// little however many processes the machine has, but can miss one whose siblings are ending at that moment.
func Walk(root int, visit func(Info) (descend bool)) {
	if !listsChildren() {
		walkTable(root, visit)
		return
	}
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		for _, pid := range childrenOf(queue[0]) {
			info, err := Inspect(pid)
			if err != nil {
				continue
			}
			descend := visit(info)
			if descend {
				queue = append(queue, pid)
			}
		}
	}
}

func childrenOf(pid int) (children []int) {
	threads, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // one that has gone has none
	for _, thread := range threads {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%s/children", pid, thread.Name()))
		for word := range strings.FieldsSeq(string(list)) {
			child, _ := strconv.Atoi(word)
			children = append(children, child)
		}
	}
	return children
}
