package supervise

import (
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

func exited(code int) *syscall.WaitStatus           { return new(syscall.WaitStatus(code << 8)) }
func diedOf(sig syscall.Signal) *syscall.WaitStatus { return new(syscall.WaitStatus(sig)) }

func TestExitCodeAndOutcome(t *testing.T) {
	term, cancel, timeout := new(StopFor(syscall.SIGTERM, false)), &Stop{Cause: CauseCancel}, &Stop{Cause: CauseTimeout}
	crash, loss := &Stop{Cause: CauseCrash}, &Stop{Cause: CauseLoss}
	const released, crashed, timedOut = lease.EndReleased, lease.EndCrashed, lease.EndTimedOut
	for _, c := range []struct {
		name string
		run  Progress
		code int
		end  lease.End
	}{
		{"success", Progress{Status: exited(0)}, 0, released},
		{"failure", Progress{Status: exited(2)}, 2, released},
		{"crash", Progress{Status: diedOf(syscall.SIGSEGV), Stop: crash}, 139, crashed},
		{"a script reports a killed child", Progress{Status: exited(137), Stop: crash}, 137, crashed},
		{"a stop signal to the command alone", Progress{Status: diedOf(syscall.SIGTERM), Stop: crash}, 143, crashed},
		{
			"a crash whose leftovers were killed",
			Progress{Status: diedOf(syscall.SIGABRT), Stop: crash, Killed: true}, 134, crashed,
		},
		{"stopped, with its own code", Progress{Status: exited(1), Stop: term}, 1, released},
		{"stopped, and says 0", Progress{Status: exited(0), Stop: term}, 143, released},
		{
			"died of the SIGINT that stood for SIGTERM",
			Progress{Status: diedOf(syscall.SIGINT), Stop: term}, 143, released,
		},
		{"cancelled, and says 0", Progress{Status: exited(0), Stop: cancel}, 130, released},
		{"crashed while stopping", Progress{Status: diedOf(syscall.SIGPIPE), Stop: cancel}, 141, crashed},
		{"killed after the grace", Progress{Status: exited(0), Stop: cancel, Killed: true}, 137, crashed},
		{"soft timeout", Progress{Status: exited(0), Stop: timeout}, 124, timedOut},
		{
			"hard timeout",
			Progress{Status: diedOf(syscall.SIGKILL), Stop: timeout, Killed: true, TimedOut: true}, 137, timedOut,
		},
		{
			"hard timeout during a cancel",
			Progress{Status: diedOf(syscall.SIGKILL), Stop: cancel, Killed: true, TimedOut: true}, 137, timedOut,
		},
		{"lost", Progress{Status: exited(1), Stop: loss, Lost: true}, 123, released},
		{"lost, and found out at the end", Progress{Status: exited(0), Lost: true}, 123, released},
		{
			"lost and killed",
			Progress{Status: diedOf(syscall.SIGKILL), Stop: loss, Lost: true, Killed: true}, 123, crashed,
		},
		{"the keeper died", Progress{Status: exited(0), Stop: &Stop{Cause: CauseFailure}}, 125, released},
		{"the keeper died with the command's status", Progress{Stop: &Stop{Cause: CauseFailure}}, 125, crashed},
	} {
		if c.run.End() != c.end || c.run.ExitCode() != c.code {
			t.Errorf("%s: got %s and %d, want %s and %d", c.name, c.run.End(), c.run.ExitCode(), c.end, c.code)
		}
	}
}

func TestKillTime(t *testing.T) {
	began := time.Now()
	for _, c := range []struct {
		name  string
		hard  time.Time
		grace *time.Duration
		want  time.Duration
	}{
		{"neither", time.Time{}, nil, 30 * time.Minute},
		{"a hard timeout beyond the default grace", began.Add(time.Hour), nil, time.Hour},
		{"a grace beyond the default", time.Time{}, new(time.Hour), time.Hour},
		{"no grace at all", began.Add(time.Hour), new(time.Duration(0)), 0},
		{"the grace ends first", began.Add(time.Hour), new(time.Minute), time.Minute},
		{"the hard timeout comes first", began.Add(time.Second), new(time.Minute), time.Second},
	} {
		got := killTime(began, c.hard, c.grace).Sub(began)
		if got != c.want {
			t.Errorf("%s: the kill comes after %v, want %v", c.name, got, c.want)
		}
	}
}
