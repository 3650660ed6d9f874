package supervise

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/pkg/lease"
)

// The exit codes of lockd run that are not the command's.
const (
	ExitNotGranted  = 75
	ExitLost        = 123
	ExitSoftTimeout = 124
	ExitFailed      = 125
	ExitCannotRun   = 126
	ExitNotFound    = 127
)

// ExitFor is the code with which a shell reports a death by sig.
func ExitFor(sig syscall.Signal) int { return 128 + int(sig) }

// ShellCode is an exit status as a shell would give it.
func ShellCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return ExitFor(status.Signal())
	}
	return status.ExitStatus()
}

// defaultGrace is long because one cloud operation can take 15 minutes.
const defaultGrace = 30 * time.Minute

// Cause is why a run is stopped.
type Cause int

// The causes.
const (
	CauseSignal Cause = iota
	CauseTimeout
	CauseCancel
	CauseLoss
	// CauseFailure is lockd's own, such as the death of the keeper.
	CauseFailure
	// CauseCrash is the command's own death, after which its leftovers are stopped.
	CauseCrash
)

// Stop is the winding down of a run.
type Stop struct {
	Cause Cause
	Why   string
	// Signal is the one from outside, and Everyone is set if the command has had it too.
	Signal   syscall.Signal
	Everyone bool

	Began, KillAt time.Time
}

// SoftTimeout is the stop that the soft timeout begins.
var SoftTimeout = Stop{Cause: CauseTimeout, Why: "the soft timeout has come"}

// StopFor returns the stop that a signal begins.
func StopFor(sig syscall.Signal, everyone bool) Stop {
	if sig == CallerKilled {
		return Stop{Cause: CauseSignal, Why: "the script that started this command was killed", Signal: syscall.SIGHUP}
	}
	// The command ignores SIGHUP.
	everyone = everyone && sig != syscall.SIGHUP
	return Stop{Cause: CauseSignal, Why: "got " + unix.SignalName(sig), Signal: sig, Everyone: everyone}
}

// Progress is the state of a supervised command: all that the front needs to go on with it if the keeper dies.
type Progress struct {
	// A zero time sets no limit. Grace is nil if it was not given.
	SoftAt, HardAt time.Time
	Grace          *time.Duration
	// Direct is set if the command is one tool, perhaps behind a version manager or a wrapper of the same name.
	Direct bool

	// Main is the command's pid, and Status how it ended.
	Main   int
	Status *syscall.WaitStatus
	Stop   *Stop
	Marks  marks
	Halt   Halt

	Lost, Killed bool
	// TimedOut is set once the hard timeout has come.
	TimedOut bool
	// TerminatedAll is set once someone has sent SIGTERM to every process, and SignalledTwice once a tool that was
	// stopping has had another signal from outside.
	TerminatedAll, SignalledTwice bool
}

// Reap collects the children that have ended, and reports whether this process has any left.
func (p *Progress) Reap() (anyLeft bool) {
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

// OwnCode is the command's exit code as a shell would give it.
func (p *Progress) OwnCode() int {
	if p.Status == nil {
		return ExitFailed
	}
	return ShellCode(*p.Status)
}

// endedBy reports whether the command died of sig, or says that a child of its own did.
func (p *Progress) endedBy(sig syscall.Signal) bool { return p.OwnCode() == ExitFor(sig) }

func (p *Progress) endedByStopSignal() bool {
	return p.endedBy(syscall.SIGINT) || p.endedBy(syscall.SIGTERM)
}

// crashed reports whether the command, which has ended, may have had no chance to clean up.
func (p *Progress) crashed() bool {
	return p.Status.Signaled() || p.endedBy(syscall.SIGKILL) || p.endedByStopSignal()
}

// WasStopped reports whether a stop was asked for, as against one that follows the command's death.
func (p *Progress) WasStopped() bool { return p.Stop != nil && p.Stop.Cause != CauseCrash }

// ExitCode is that of the whole run.
func (p *Progress) ExitCode() int {
	own := p.OwnCode()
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
