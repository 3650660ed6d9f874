// Package launch starts the keeper of a run.
//
// For `lockd run` it does that while the program is still being initialised, so that the two processes set up their
// libraries side by side; docs/reference/performance.md says what that saves. Go initialises a package as soon as
// its imports are, so keep those few.
package launch

import (
	"os"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
)

const (
	// KeeperName is the keeper's argv[0]. It does not contain "lockd", so `pkill lockd` reaches the front alone.
	KeeperName = "lease-keeper"
	// TrackingVariable marks the processes that GitHub's runner kills at the end of a job. The keeper goes without
	// it, so that it is there to release the lease when they are gone.
	TrackingVariable = "RUNNER_TRACKING_ID"
)

// Child is a keeper. It does nothing until it is told through Socket, and ends if that closes first.
type Child struct {
	PID, Socket int
	// Lifeline is a pipe, open in both processes, to which nobody writes. It closes when both have died.
	Lifeline [2]int
}

// Keeper returns this process's keeper, and starts it if need be.
var Keeper = sync.OnceValues(start)

func init() {
	// A shim needs its pipes first, and Terraform has no subcommand of this name.
	if len(os.Args) > 1 && os.Args[1] == "run" {
		_, _ = Keeper() // the run will ask again, and report a failure
	}
}

func start() (c Child, err error) {
	self := "/proc/self/exe" // this very program, even if its file has been replaced
	if runtime.GOOS != "linux" {
		self, err = os.Executable()
		if err != nil {
			return c, err
		}
	}
	// The keeper's descriptors keep their numbers, so that none which the command should inherit is overwritten.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return c, err
	}
	c.Socket = ends[0]
	syscall.CloseOnExec(c.Socket)
	defer syscall.Close(ends[1])
	err = syscall.Pipe(c.Lifeline[:])
	if err != nil {
		return c, err
	}
	defer syscall.CloseOnExec(c.Lifeline[0])
	defer syscall.CloseOnExec(c.Lifeline[1])
	tracking := TrackingVariable + "=" + os.Getenv(TrackingVariable)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return entry == tracking })
	argv := []string{KeeperName, strconv.Itoa(ends[1])}
	c.PID, err = syscall.ForkExec(self, argv, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}})
	return c, err
}
