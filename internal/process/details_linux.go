package process

import (
	"fmt"
	"os"
	"strings"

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
