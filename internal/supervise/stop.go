package supervise

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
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

// Stop is why and when a run began to stop.
type Stop struct {
	Cause Cause
	Why   string
	// Signal is the one that began the stop, if any. Broadcast is set if it was sent to every process, so that the
	// command has had it too.
	Signal    syscall.Signal
	Broadcast bool

	Began, KillAt time.Time
}

// SoftTimeout is the stop that the soft timeout begins.
var SoftTimeout = Stop{Cause: CauseTimeout, Why: "the soft timeout has come"}

// StopFor returns the stop that a signal begins.
func StopFor(sig syscall.Signal, broadcast bool) Stop {
	if sig == CallerKilled {
		return Stop{Cause: CauseSignal, Why: "the script that started this command was killed", Signal: syscall.SIGHUP}
	}
	// The command ignores SIGHUP.
	broadcast = broadcast && sig != syscall.SIGHUP
	return Stop{Cause: CauseSignal, Why: "got " + unix.SignalName(sig), Signal: sig, Broadcast: broadcast}
}
