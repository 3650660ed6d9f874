package supervise

import (
	"errors"
	"syscall"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// Progress is the state of a supervised command: all that the front needs to go on with it if the keeper dies.
type Progress struct {
	// A zero time sets no limit. Grace is nil if it was not given.
	SoftAt, HardAt time.Time
	Grace          *time.Duration
	// SingleTool is set if the command is one tool, perhaps behind a version manager or a wrapper of the same name.
	SingleTool bool

	// PID is the command's, and Status is how it ended, or nil while it runs.
	PID     int
	Status  *syscall.WaitStatus
	Stop    *Stop
	StopLog stopLog
	Halt    Halt

	// Lost is set once the run has lost its lease or its lock, and Killed once every process is to get SIGKILL.
	Lost, Killed bool
	// TimedOut is set once the hard timeout has come.
	TimedOut bool
	// TerminatedAll is set once someone has sent SIGTERM to every process, and SignalledTwice once a tool that was
	// stopping has had another signal from outside.
	TerminatedAll, SignalledTwice bool
}

// Reap collects the children that have ended, and reports whether this process has any left.
func (p *Progress) Reap() (anyLeft bool) {
	status, anyLeft := reap(p.PID)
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

// CommandExitCode is the command's exit code as a shell would give it.
func (p *Progress) CommandExitCode() int {
	if p.Status == nil {
		return ExitFailed
	}
	return ShellCode(*p.Status)
}

// endedBy reports whether the command died of sig, or says that a child of its own did.
func (p *Progress) endedBy(sig syscall.Signal) bool { return p.CommandExitCode() == ExitFor(sig) }

func (p *Progress) endedByStopSignal() bool {
	return p.endedBy(syscall.SIGINT) || p.endedBy(syscall.SIGTERM)
}

// crashed reports whether the command, which has ended, may have had no chance to clean up.
func (p *Progress) crashed() bool {
	return p.Status.Signaled() || p.endedBy(syscall.SIGKILL) || p.endedByStopSignal()
}

// WasStopped reports whether a stop was requested. The cleanup after the command's own death does not count.
func (p *Progress) WasStopped() bool { return p.Stop != nil && p.Stop.Cause != CauseCrash }

// ExitCode is that of the whole run.
func (p *Progress) ExitCode() int {
	own := p.CommandExitCode()
	switch {
	case p.Lost:
		return ExitLost
	case !p.WasStopped():
		return own
	case p.Killed:
		return ExitFor(syscall.SIGKILL)
	case p.Stop.Cause == CauseFailure:
		return ExitFailed
	case p.Stop.Cause == CauseTimeout:
		return ExitSoftTimeout
	case own != 0 && !p.endedBy(syscall.SIGINT):
		return own
	case p.Stop.Signal != 0:
		return ExitFor(p.Stop.Signal)
	}
	return ExitFor(syscall.SIGINT) // a stopped run never gives 0, though an interrupted plan may
}

// End is how the run ended, as far as its processes show.
func (p *Progress) End() lease.End {
	gentle := p.WasStopped() && p.endedByStopSignal()
	switch {
	case p.TimedOut, p.Stop != nil && p.Stop.Cause == CauseTimeout:
		return lease.EndTimedOut
	case p.Killed, p.Status == nil, p.endedBy(syscall.SIGKILL), p.Status.Signaled() && !gentle:
		return lease.EndCrashed
	}
	return lease.EndReleased
}

// reap collects every child that has ended, orphans included. It returns the status of the pid wanted, if that was one.
func reap(wanted int) (found *syscall.WaitStatus, anyLeft bool) {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, syscall.WNOHANG, nil)
		switch {
		case errors.Is(err, syscall.EINTR):
		case pid <= 0:
			return found, err == nil
		case pid == wanted:
			found = &status
		}
	}
}
