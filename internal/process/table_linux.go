package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

var errGone = errors.New("no such process")

// procFS is opened once, since that takes two system calls and runs poll their processes.
var procFS = sync.OnceValues(procfs.NewDefaultFS)

// Inspect describes a living process.
func Inspect(pid int) (Info, error) {
	fs, err := procFS()
	if err != nil {
		return Info{}, err
	}
	p, err := fs.Proc(pid)
	if err != nil {
		return Info{}, err
	}
	return inspect(p)
}

func inspect(p procfs.Proc) (Info, error) {
	stat, err := p.Stat()
	if err != nil {
		return Info{}, err
	}
	// A process whose first thread has ended shows as a zombie while the others still run.
	if (stat.State == "Z" || stat.State == "X") && stat.NumThreads <= 1 {
		return Info{}, errGone
	}
	return Info{ID{p.PID, stat.Starttime}, stat.PPID, stat.PGRP, stat.State == "T"}, nil
}

// List returns the processes that this one can see.
func List() (Table, error) {
	all, err := procfs.AllProcs()
	table := make(Table, len(all))
	for _, p := range all {
		info, err := inspect(p)
		if err == nil {
			table[p.PID] = info
		}
	}
	return table, err
}

// Program returns the name of the file that the process runs: for a script, its interpreter.
func (id ID) Program() string {
	path, err := os.Readlink(fmt.Sprintf("/proc/%d/exe", id.PID))
	if err == nil {
		return filepath.Base(strings.TrimSuffix(path, " (deleted)"))
	}
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", id.PID)) // all that shows of another user's process
	return strings.TrimSpace(string(name))
}

// Title returns the process's argv[0].
func (id ID) Title() string {
	args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", id.PID)) // one that has gone has none
	return unix.ByteSliceToString(args)
}

// Ignores reports whether sig would do nothing to the process.
func (id ID) Ignores(sig syscall.Signal) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", id.PID))
	_, rest, _ := strings.Cut(string(status), "SigIgn:\t")
	field, _, _ := strings.Cut(rest, "\n")
	mask, err := strconv.ParseUint(field, 16, 64)
	return err == nil && mask&(1<<(sig-1)) != 0
}

// AdoptOrphans makes this process the parent of every descendant whose own parent dies, so that none gets away.
func AdoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// CheckTable fails if /proc is not of this pid namespace, as all that this package reports would then be of other
// processes.
func CheckTable() error {
	pid, _ := os.Readlink("/proc/self")
	if pid != strconv.Itoa(os.Getpid()) {
		return errors.New("/proc does not show this pid namespace; mount one that does")
	}
	return nil
}
