package run

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/internal/adapter/terragrunt"
	"github.com/lockd/lockd/pkg/lease"
)

type cause int

const (
	causeSignal cause = iota
	causeTimeout
	causeCancel
	causeLoss
	causeKeeperDied
	// causeCrash is the command's own death, after which its leftovers are stopped.
	causeCrash
)

// stop is the winding down of a run.
type stop struct {
	Cause cause
	Why   string
	// Signal is the one from outside, and Everyone is set if the command has had it too.
	Signal   syscall.Signal
	Everyone bool

	Began, KillAt time.Time
}

func stopFor(sig syscall.Signal, everyone bool) stop {
	// The command ignores SIGHUP.
	return stop{Cause: causeSignal, Why: "got " + unix.SignalName(sig), Signal: sig, Everyone: everyone && sig != syscall.SIGHUP}
}

// progress is the state of a run: all that the front needs to finish it if the keeper dies.
type progress struct {
	// Name and Secret are the lease's, and empty if the run needs none.
	Name, Secret string
	// Lock is the backend's own lock, if the run looks after one.
	Lock backendLock
	// Units is the folder through which Terragrunt starts its units, if the run gives each a lease.
	Units terragrunt.Folder
	// Joined is set if the lease is an enclosing run's, and not this one's to release.
	Joined bool
	// StateURL is what Terraform is pointed at, and Relay where this process listens for it, if either is so.
	StateURL, Relay string

	SoftAt, HardAt time.Time
	KillOnLoss     bool

	// Main is the command's pid, and Status how it ended.
	Main   int
	Status *syscall.WaitStatus
	Stop   *stop
	Marks  marks

	Lost, Killed bool
	// TimedOut is set once the hard timeout has come.
	TimedOut bool
}

// reap reports whether this process has children left.
func (p *progress) reap() (anyLeft bool) {
	status, anyLeft := reap(p.Main)
	if status != nil && p.Status == nil {
		p.Status = status
	}
	return anyLeft
}

// killTime is the earlier of the hard timeout and the end of the grace, where either is set.
func killTime(began, hardAt time.Time, grace *time.Duration) time.Time {
	switch {
	case grace == nil && hardAt.IsZero():
		return began.Add(defaultGrace)
	case grace == nil, !hardAt.IsZero() && hardAt.Before(began.Add(*grace)):
		return hardAt
	}
	return began.Add(*grace)
}

// ownCode is the command's exit code as a shell would give it.
func (p *progress) ownCode() int {
	switch {
	case p.Status == nil:
		return exitFailed
	case p.Status.Signaled():
		return exitFor(p.Status.Signal())
	}
	return p.Status.ExitStatus()
}

// endedBy reports whether the command died of sig, or says that a child of its own did.
func (p *progress) endedBy(sig syscall.Signal) bool { return p.ownCode() == exitFor(sig) }

func (p *progress) endedByStopSignal() bool {
	return p.endedBy(syscall.SIGINT) || p.endedBy(syscall.SIGTERM)
}

// crashed reports whether the command, which has ended, may have had no chance to clean up.
func (p *progress) crashed() bool {
	return p.Status.Signaled() || p.endedBy(syscall.SIGKILL) || p.endedByStopSignal()
}

func (p *progress) exitCode() int {
	own := p.ownCode()
	switch {
	case p.Lost:
		return exitLost
	case p.Stop == nil || p.Stop.Cause == causeCrash:
		return own
	case p.Killed:
		return exitFor(syscall.SIGKILL)
	case p.Stop.Cause == causeTimeout:
		return exitSoftTimeout
	case p.Stop.Cause == causeKeeperDied:
		return exitFailed
	case own != 0 && !p.endedBy(syscall.SIGINT):
		return own
	case p.Stop.Signal != 0:
		return exitFor(p.Stop.Signal)
	}
	return exitFor(syscall.SIGINT) // a stopped run never gives 0, though an interrupted plan may
}

func (p *progress) outcome() lease.Outcome {
	o := lease.Outcome{End: lease.EndReleased, ExitCode: p.exitCode()}
	gentle := p.Stop != nil && p.Stop.Cause != causeCrash && p.endedByStopSignal()
	switch {
	case p.TimedOut, p.Stop != nil && p.Stop.Cause == causeTimeout:
		o.End = lease.EndTimedOut
	case p.Killed, p.Status == nil, p.endedBy(syscall.SIGKILL), p.Status.Signaled() && !gentle:
		o.End = lease.EndCrashed
	}
	return o
}
