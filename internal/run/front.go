package run

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/notice"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/supervise/launch"
	"github.com/lockd/lockd/internal/tfhttp"
)

// frontPace is how often the front looks at its callers and at the halt.
const frontPace = 100 * time.Millisecond

// front relays signals to the keeper, and does the keeper's job if that is paused or dies.
type front struct {
	keeper  launch.Child
	link    link
	out     *notice.Writer
	callers supervise.Callers
	// last is nil until the keeper has something to hand over.
	last *progress
	// halt is the front's own, for a keeper that does not act in time.
	halt supervise.Halt
}

// Front does a run, and returns its exit code. It takes over the process's signals and children.
func Front(spec Spec) (int, error) {
	signals := supervise.CatchSignals()
	first := start{Spec: spec, TrackingID: os.Getenv(launch.TrackingVariable)}
	for _, arg := range spec.Argv {
		first.Argv = append(first.Argv, []byte(arg))
	}
	var err error
	if spec.Shim != nil {
		first.Pipes, err = supervise.OpenPipes()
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
	supervise.CloseWriters(first.Pipes)
	f.link, first.Lifeline = newLink(f.keeper.Socket), f.keeper.Lifeline
	f.link.send(message{Start: &first})
	if len(enclosingFolders(spec.Shim)) == 0 { // an enclosing run sees to its own scripts
		f.callers = supervise.FindCallers()
	}

	code, keeperDied := f.relay(signals)
	switch {
	case !keeperDied:
		return code, nil
	case f.last == nil:
		return 0, fmt.Errorf("the process that keeps the lease (pid %d) died; the command was not started", f.keeper.PID)
	}
	// Its socket closes before its children become this process's.
	_, _ = syscall.Wait4(f.keeper.PID, nil, 0, nil) // it may have been reaped already
	defer supervise.CarryOutput(first.Pipes)()
	f.last.Halt.Paused = append(f.last.Halt.Paused, f.halt.Paused...)
	return takeOver(newRunner(spec, *f.last, signals, f.keeper.Lifeline[0])), nil
}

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
				f.last, f.halt.At = m.Progress, onThisClock(m.Progress.Halt.At)
				f.link.send(message{Heard: true})
			}
		case <-time.After(f.untilNextLook()):
		}
		if f.callers.Killed() {
			f.callers = nil
			f.link.send(message{Signal: supervise.CallerKilled})
		}
		f.enforceHalt()
	}
}

// onThisClock gives a time that has crossed the link a reading of the monotonic clock again.
func onThisClock(t time.Time) time.Time {
	if t.IsZero() {
		return t
	}
	return time.Now().Add(time.Until(t))
}

func (f *front) untilNextLook() time.Duration {
	untilHalt := time.Until(f.halt.At)
	if untilHalt > 0 {
		return min(untilHalt, frontPace)
	}
	return frontPace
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
			f.out.Warn("the process that renews the lock (pid %d) is paused, so the command is paused too", f.keeper.PID)
		}
	})
	if keeperPaused && now.After(f.last.KillTime()) {
		_ = syscall.Kill(f.keeper.PID, syscall.SIGKILL) // the front then finishes the run
	}
}

// takeOver finishes a run whose keeper has died. It stops the run, as one process cannot tell who else got a signal.
func takeOver(r *runner) int {
	defer r.out.Flush()
	if r.place.Secret != "" {
		var err error
		r.place.Client, err = r.spec.Client(r.place.Name)
		if err != nil {
			r.out.Warn("the lease is left to expire: %v", err)
			r.place.Secret = ""
		}
	}
	if r.Relay != "" && r.place.Client != nil {
		_, err := tfhttp.StartRelay(r.Relay, r.place.Client)
		if err != nil {
			r.out.Say("%v", err)
		}
	}
	if r.Status == nil {
		r.supervisor.Begin(supervise.Stop{Cause: supervise.CauseFailure, Why: "the process that kept the lease died"})
	}
	r.supervisor.Step()
	r.place.Resume(context.Background(), r.reopenLock())
	if r.Status != nil && r.place.Situation().WasReleased() {
		r.place = r.newPlace(leaser.Saved{Holder: r.place.Holder}) // that was the keeper's last call
	}
	return r.see()
}

// reopenLock returns nil if the run has no lock in a backend. If the lock cannot be found again, the halt stays due.
func (r *runner) reopenLock() leaser.Lock {
	if !r.place.HasLock {
		return nil
	}
	ownEnvironment().dropInheritedBackend()
	target, err := r.Choice.Open()
	if err != nil || target.Name != r.place.Name {
		return nil
	}
	return target.Lock
}
