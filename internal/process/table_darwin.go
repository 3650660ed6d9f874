package process

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const stopped, zombie = 4, 5 // SSTOP and SZOMB in sys/proc.h

func infoOf(p *unix.KinfoProc) Info {
	start := uint64(p.Proc.P_starttime.Sec)*1e6 + uint64(p.Proc.P_starttime.Usec)
	return Info{ID{int(p.Proc.P_pid), start}, int(p.Eproc.Ppid), int(p.Eproc.Pgid), p.Proc.P_stat == stopped}
}

// Inspect describes a living process.
func Inspect(pid int) (Info, error) {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", pid)
	if err != nil {
		return Info{}, err
	}
	if p.Proc.P_stat == zombie {
		return Info{}, errors.New("no such process")
	}
	return infoOf(p), nil
}

// List returns the processes that this one can see.
func List() (Table, error) {
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	table := make(Table, len(all))
	for i := range all {
		p := &all[i]
		if p.Proc.P_stat != zombie {
			table[int(p.Proc.P_pid)] = infoOf(p)
		}
	}
	return table, err
}

// Program returns the first 16 bytes of the name of the file that the process runs.
func (id ID) Program() string {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", id.PID)
	if err != nil {
		return ""
	}
	return unix.ByteSliceToString(p.Proc.P_comm[:])
}

// Title returns the process's argv[0].
func (id ID) Title() string {
	args := id.Args()
	if len(args) == 0 {
		return ""
	}
	return args[0]
}

// Ignores reports whether sig would do nothing to the process.
func (id ID) Ignores(sig syscall.Signal) bool {
	p, err := unix.SysctlKinfoProc("kern.proc.pid", id.PID)
	return err == nil && p.Proc.P_sigignore&(1<<(sig-1)) != 0
}

// AdoptOrphans does nothing: macOS has no way to. A descendant is known only if it was seen below its parent.
func AdoptOrphans() error { return nil }

// CheckTable has nothing to check: macOS has one table of processes.
func CheckTable() error { return nil }
