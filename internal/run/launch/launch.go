// Package launch starts the keeper of a run.
//
// For `lockd run` it does that while the program is still being initialised, so that the two processes set up their
// libraries side by side. Go initialises a package as soon as its imports are, so keep those few.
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
	// UnitVariable holds the settings of the runs that Terragrunt starts, with Terraform's path as their only
	// argument. The keeper of such a run must wait for the pipes that it inherits.
	UnitVariable = "LOCKD_TERRAGRUNT_UNIT"
)

// Child is a keeper. It does nothing until it is told through Socket, and ends if that closes first.
type Child struct{ PID, Socket int }

// Keeper returns this process's keeper, and starts it if need be.
var Keeper = sync.OnceValues(start)

func init() {
	if len(os.Args) > 1 && os.Args[1] == "run" && os.Getenv(UnitVariable) == "" {
		_, _ = Keeper() // the run will ask again, and report a failure
	}
}

func start() (c Child, err error) {
	self := "/proc/self/exe" // this very program, even if its file has been replaced
	if runtime.GOOS != "linux" {
		if self, err = os.Executable(); err != nil {
			return c, err
		}
	}
	// The keeper's end keeps its number, so that no descriptor which the command should inherit is overwritten.
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return c, err
	}
	syscall.CloseOnExec(ends[0])
	defer syscall.Close(ends[1])
	tracking := TrackingVariable + "=" + os.Getenv(TrackingVariable)
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool { return entry == tracking })
	pid, err := syscall.ForkExec(self, []string{KeeperName, strconv.Itoa(ends[1])}, &syscall.ProcAttr{Env: env, Files: []uintptr{0, 1, 2}})
	return Child{pid, ends[0]}, err
}
