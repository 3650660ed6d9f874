// Package supervise manages a tree of processes: it starts it, pauses it, stops it gently and then hard, and says how
// it ended. It knows nothing of locks; its [Owner] says when to do what.
//
// [Supervisor.Wait] calls [Supervisor.Step] in a loop, and each step compares the processes with the run's [Progress].
// Which process gets which signal during a stop is decided in gentle.go, which makes no system call.
package supervise

import (
	"cmp"
	"os"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/notice"
	"github.com/lockd/lockd/internal/process"
)

const (
	// broadcastDelay is how long a signal that reached the front may take to reach the keeper too, if it was sent to
	// every process.
	broadcastDelay = 200 * time.Millisecond
	// pollInterval is the time between steps while the processes change, and idleInterval the longest.
	pollInterval = 50 * time.Millisecond
	idleInterval = 200 * time.Millisecond
	// firstInterval applies just after the start, when a wrapper is about to start the tool itself.
	firstInterval = 10 * time.Millisecond
	// keeperKillDelay is how long a kill spares the keepers of nested runs, which free their locks once they are alone.
	keeperKillDelay = 5 * time.Second
)

// Owner is the caller on whose behalf the command runs.
type Owner interface {
	// Check is called before every step. It may stop, halt or kill the run, and must not block.
	Check()
	// Changed has something to receive when Check should be called at once.
	Changed() <-chan struct{}
	// Stopping is called when a stop begins, before any process is signalled.
	Stopping()
	// WaitsForTools reports whether a tool that outlives the command must be stopped before the run may end.
	WaitsForTools() bool
}

// Supervisor runs one command to its end. It collects every child of this process.
type Supervisor struct {
	*Progress
	Owner Owner
	Out   *notice.Writer
	// Signals comes from [CatchSignals].
	Signals chan os.Signal
	// Front has the signals that reached the front, and closes if that dies. It is nil in the front itself.
	Front <-chan syscall.Signal
	// ShareProgress sends Progress to the front. It is called before each action that the front must not repeat if it
	// takes over.
	ShareProgress func()

	processes processTracker
	// pending is the stop for a signal that has reached only the front so far. It begins at pendingUntil, unless the
	// signal arrives here too, which shows that the command has had it.
	pending      *Stop
	pendingUntil time.Time
	// These are when Wait began, when the last step began, when the command was seen to have ended, and when this
	// process began to kill.
	waitedFrom, steppedAt, endedAt, killedAt time.Time
}

// Wait returns once the command has ended, and all that must end with it.
func (s *Supervisor) Wait() {
	s.waitedFrom = time.Now()
	for !s.Step() {
		s.awaitNextStep()
	}
}

func (s *Supervisor) awaitNextStep() {
	due := time.After(s.untilNextStep())
	for {
		select {
		case received := <-s.Signals:
			if received == syscall.SIGCHLD {
				// If another child has ended, it may be a credential helper of lockd's own. A step would collect it,
				// and the code that waits for it would get no exit status.
				running := s.pollCommand()
				if running {
					continue
				}
			}
			s.handleSignal(received)
		case sig, open := <-s.Front:
			s.handleFrontSignal(sig, open)
		case <-s.Owner.Changed():
		case <-due:
		}
		return
	}
}

// pollCommand reports whether the command still runs. It collects the command if not, and no other child.
func (s *Supervisor) pollCommand() (running bool) {
	if s.Status != nil || s.PID == 0 {
		return false
	}
	var status syscall.WaitStatus
	pid, err := syscall.Wait4(s.PID, &status, syscall.WNOHANG, nil)
	if pid == s.PID {
		s.Status = &status
	}
	return pid == 0 && err == nil
}

// handleSignal is for a signal that reached this process directly. Nobody signals the keeper alone, so every process
// has had it.
func (s *Supervisor) handleSignal(received os.Signal) {
	sig, ok := AsStopSignal(received)
	if !ok {
		return
	}
	st := StopFor(sig, true)
	if st.Broadcast {
		t, _ := s.processes.snapshot() // the next step reports a failure
		s.SignalledTwice = s.SignalledTwice || (s.WasStopped() && s.Status == nil)
		s.TerminatedAll = s.TerminatedAll || sig == syscall.SIGTERM
		s.StopLog.recordBroadcast(t, sig, syscall.Getpgrp())
		s.ShareProgress()
	}
	s.BeginStop(st)
}

// handleFrontSignal is for a signal that the front has relayed, or for the front's death.
func (s *Supervisor) handleFrontSignal(sig syscall.Signal, alive bool) {
	st := StopFor(sig, false)
	if !alive {
		s.Front = nil
		st = Stop{Cause: CauseSignal, Why: "lockd run was killed", Signal: syscall.SIGKILL}
	}
	if s.pending == nil {
		s.pending = &st
		s.pendingUntil = time.Now().Add(broadcastDelay)
	}
}

// BeginStop starts a gentle stop, unless one is under way.
func (s *Supervisor) BeginStop(st Stop) {
	// A stop replaces a crash if the signal that killed the command now arrives here too: GitLab signals every
	// process, but one at a time.
	if s.Stop != nil && (s.Stop.Cause != CauseCrash || !st.Broadcast || !s.endedBy(st.Signal)) {
		return
	}
	st.Began = time.Now()
	st.KillAt = killTime(st.Began, s.HardAt, s.Grace)
	s.Stop = &st
	s.Owner.Stopping()
	s.ShareProgress()
	if st.Cause != CauseCrash && !s.Killed {
		s.Out.Warn("%s: stopping the command gently; whatever is left will be killed in %s",
			st.Why, describe.Span(time.Until(st.KillAt)))
	}
}

// Kill has the next step kill every process. st is the stop that it counts as, if none is under way.
func (s *Supervisor) Kill(st Stop) {
	if !s.Killed {
		s.Killed = true
		s.Out.Warn("%s: killing the command and all that it started", st.Why)
	}
	s.BeginStop(st)
}

func passed(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// Step does what is due, and reports whether the run is over.
func (s *Supervisor) Step() (over bool) {
	anyLeft := s.Reap()
	s.Owner.Check()
	now := time.Now()
	s.steppedAt = now
	if s.Status != nil && s.endedAt.IsZero() {
		s.endedAt = now
		s.ShareProgress()
	}
	if !s.Killed {
		s.Halt.Enforce(os.Getpid(), now, s.ShareProgress)
	}
	if s.Stop == nil && s.Status != nil && s.pending == nil {
		// If a Ctrl-C ended the command, what is left is still stopping, and the signal is on its way.
		mayBeStop := s.endedByStopSignal() || (!s.crashed() && (anyLeft || len(s.Signals) > 0))
		switch {
		case mayBeStop && now.Sub(s.endedAt) < pollInterval:
			return false
		case !s.crashed() && (!anyLeft || !s.outlivedByTool()):
			return true
		}
		s.BeginStop(Stop{Cause: CauseCrash})
		if anyLeft {
			s.Out.Say("the command died: stopping what it left behind; the lock is freed as soon as that has gone")
		}
	}
	if s.pending != nil && passed(s.pendingUntil, now) && len(s.Signals) == 0 {
		s.BeginStop(*s.pending)
	}
	if passed(s.HardAt, now) {
		s.TimedOut = true
		s.Kill(Stop{Cause: CauseTimeout, Why: "the hard timeout has come"})
	}
	if passed(s.SoftAt, now) {
		s.BeginStop(SoftTimeout)
	}
	if s.Stop != nil {
		return s.continueStop(now, anyLeft)
	}
	if runtime.GOOS != "linux" {
		_, _ = s.processes.snapshot() // to know an orphan later, see it now; a stop reports a failure
	}
	return false
}

// outlivedByTool reports whether a wrapper has exited and left its tool running. The run must not free its lock before
// that tool has stopped.
func (s *Supervisor) outlivedByTool() bool {
	if !s.Owner.WaitsForTools() {
		return false
	}
	t, _ := s.processes.snapshot() // the stop reports a failure
	// A lockd with no keeper below it is not a nested run, but a daemon or the like.
	return slices.ContainsFunc(t.all(), func(n *node) bool { return n.keeper || (isTool(n) && !isLockd(n.Program())) })
}

// continueStop sends the signals that are due, and reports whether every process has gone.
func (s *Supervisor) continueStop(now time.Time, anyLeft bool) (over bool) {
	t, err := s.processes.snapshot()
	if err != nil {
		s.Out.Say("cannot list the run's processes: %v", err)
	}
	// Where orphans are adopted, having no child is proof; a listing can miss a process that has just forked.
	if len(t) == 0 && !anyLeft {
		return true
	}
	if passed(s.Stop.KillAt, now) {
		s.Kill(Stop{Why: "the grace has ended"})
	}
	for _, d := range s.signalsDue(t, now) {
		err := d.to.Signal(d.signal)
		if err != nil && !s.Killed {
			s.Out.Say("cannot signal process %d: %v", d.to.PID, err)
		}
	}
	return false
}

func (s *Supervisor) signalsDue(t tree, now time.Time) (deliveries []delivery) {
	if s.Killed {
		s.killedAt = cmp.Or(s.killedAt, now)
		spareKeepers := now.Sub(s.killedAt) < keeperKillDelay
		for _, n := range t.all() {
			if !n.keeper || !spareKeepers {
				deliveries = append(deliveries, delivery{n.ID, syscall.SIGKILL})
			}
		}
		return deliveries
	}
	at := stopInput{
		Stop: *s.Stop, now: now, tree: t, group: syscall.Getpgrp(), commandEnded: s.Status != nil || s.PID == 0,
		singleTool: s.SingleTool, halted: s.Halt.Due(now),
	}
	if s.SingleTool && s.endedBy(syscall.SIGKILL) {
		// The tool's orphaned plugins may have had the SIGINT that was meant for it.
		// They swallow that, and need SIGTERM.
		plugins := ids(t.walkToTools().filter(func(n *node) bool { return !isTool(n) }))
		s.StopLog.Interrupted = slices.DeleteFunc(s.StopLog.Interrupted, func(id process.ID) bool {
			return slices.Contains(plugins, id)
		})
	}
	if s.endedByStopSignal() {
		at.quietUntil = s.Stop.Began.Add(slowBroadcastDelay)
	}
	deliveries = s.StopLog.next(at)
	if len(deliveries) > 0 {
		s.ShareProgress() // first, so that the front never repeats a signal
	}
	return deliveries
}

func (s *Supervisor) untilNextStep() time.Duration {
	wait := min(max(firstInterval, time.Since(s.waitedFrom)/4), idleInterval)
	deadlines := []time.Time{s.SoftAt, s.HardAt, s.pendingUntil, s.Halt.At}
	switch {
	case s.Stop != nil:
		// A stop can last half an hour, and each step reads every process of the machine.
		wait = min(max(pollInterval, time.Since(s.Stop.Began)/10), idleInterval)
		deadlines = append(deadlines, s.Stop.KillAt)
	case s.Status != nil:
		wait = pollInterval
	}
	for _, deadline := range deadlines {
		if deadline.After(s.steppedAt) { // it may have passed during the last step
			wait = min(wait, time.Until(deadline))
		}
	}
	return wait
}
