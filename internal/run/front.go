package run

import (
	"cmp"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/notice"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/supervise/launch"
)

// frontPollInterval is how often the front checks its callers and the halt.
const frontPollInterval = 100 * time.Millisecond

// front relays signals to the keeper, and does the keeper's job if that is paused or dies.
type front struct {
	keeper  launch.Child
	link    link
	out     *notice.Writer
	callers supervise.Callers
	// last is the keeper's latest progress, or nil until it has sent any.
	last *progress
	// halt is the front's copy of the keeper's, which it enforces in case the keeper is paused.
	halt supervise.Halt
}

// Front does a run, and returns its exit code. It takes over the process's signals and children.
func Front(spec Spec) (int, error) {
	signals := supervise.CatchSignals()
	shrinkAfterStartUp()
	start := startMessage{Spec: spec, TrackingID: os.Getenv(launch.TrackingVariable)}
	for _, arg := range spec.Argv {
		start.Argv = append(start.Argv, []byte(arg))
	}
	var err error
	if spec.Shim != nil {
		start.Pipes, err = supervise.OpenPipes()
	}
	err = cmp.Or(err, process.CheckTable(), process.AdoptOrphans())
	f := &front{out: notice.NewWriter()}
	if err == nil {
		f.keeper, err = launch.Keeper()
	}
	if err != nil {
		return 0, fmt.Errorf("starting the process that keeps the lease: %w", err)
	}
	defer f.out.Flush()
	supervise.CloseWriters(start.Pipes)
	f.link = newLink(f.keeper.Socket)
	start.Lifeline = f.keeper.Lifeline
	f.link.send(message{Start: &start})
	if len(enclosingRunDirs(spec.Shim)) == 0 { // an enclosing run watches the callers for all that it contains
		f.callers = supervise.FindCallers()
	}

	code, keeperDied := f.relay(signals)
	switch {
	case !keeperDied:
		return code, nil
	case f.last == nil:
		return 0, fmt.Errorf("the process that keeps the lease (pid %d) died; the command was not started",
			f.keeper.PID)
	}
	// Wait for the keeper to be gone: its socket closes before this process adopts its children.
	_, _ = syscall.Wait4(f.keeper.PID, nil, 0, nil) // it may have been reaped already
	flushOutput := supervise.ForwardOutput(start.Pipes)
	defer flushOutput()
	f.last.Halt.Paused = append(f.last.Halt.Paused, f.halt.Paused...)
	return takeOver(newRunner(spec, *f.last, signals, f.keeper.Lifeline[0])), nil
}

// relay passes stop signals to the keeper and records its progress, until it exits or dies.
func (f *front) relay(signals chan os.Signal) (code int, keeperDied bool) {
	for {
		select {
		case received := <-signals:
			sig, stops := supervise.AsStopSignal(received)
			if stops {
				f.link.send(message{Signal: sig})
			} else if f.last != nil {
				f.last.Reap() // as pid 1, or for a keeper that has just died
			}
		case m, open := <-f.link.received:
			switch {
			case !open:
				return 0, true
			case m.Exit != nil:
				return *m.Exit, false
			case m.Progress != nil:
				f.last = m.Progress
				f.halt.At = withMonotonicClock(m.Progress.Halt.At)
				f.link.send(message{Ack: true})
			}
		case <-time.After(f.untilNextPoll()):
		}
		if f.callers.Killed() {
			f.callers = nil
			f.link.send(message{Signal: supervise.CallerKilled})
		}
		f.enforceHalt()
	}
}

// withMonotonicClock restores the monotonic clock reading that a time lost when it was encoded as JSON.
func withMonotonicClock(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return time.Now().Add(time.Until(t))
}

func (f *front) untilNextPoll() time.Duration {
	untilHalt := time.Until(f.halt.At)
	if untilHalt > 0 {
		return min(untilHalt, frontPollInterval)
	}
	return frontPollInterval
}

// enforceHalt pauses the tool when its time is up, as the keeper does too unless that is paused itself.
func (f *front) enforceHalt() {
	now := time.Now()
	keeperPaused := false
	if f.halt.Due(now) {
		keeper, _ := process.Inspect(f.keeper.PID) // one that has gone closes the link
		keeperPaused = keeper.Paused
	}
	f.halt.Enforce(f.keeper.PID, now, func() {
		if keeperPaused {
			f.out.Warn("the process that renews the lock (pid %d) is paused, so the command is paused too",
				f.keeper.PID)
		}
	})
	if keeperPaused && now.After(f.last.KillTime()) {
		_ = syscall.Kill(f.keeper.PID, syscall.SIGKILL) // the front then finishes the run
	}
}
