// Package supervise sees a tree of processes through: it starts it, pauses it, stops it gently and then hard, and
// says how it ended. It knows nothing of locks; its [Owner] says when to do what.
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
	// echoTime is how long a signal that reached the front may take to reach the keeper, if it was sent to everyone.
	echoTime = 200 * time.Millisecond
	// LookInterval is the pace at which a run looks at its processes while they change, and idleInterval the slowest.
	LookInterval = 50 * time.Millisecond
	idleInterval = 200 * time.Millisecond
	// firstInterval is the pace just after the start, when a wrapper is about to start the tool itself.
	firstInterval = 10 * time.Millisecond
	// keeperRespite is how long a kill spares the keepers of nested runs, which free their locks once they are alone.
	keeperRespite = 5 * time.Second
)

// Owner is whoever has the command run.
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

// Supervisor sees one command through. It takes over the process's children.
type Supervisor struct {
	*Progress
	Owner Owner
	Out   *notice.Writer
	// Signals comes from [CatchSignals].
	Signals chan os.Signal
	// Front has the signals that reached the front, and closes if that dies. It is nil in the front itself.
	Front <-chan syscall.Signal
	// Share gives the front the progress, before anything is done that it must not repeat.
	Share func()

	census census
	// pending is a stop for a signal that has reached only the front so far.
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
			if received == syscall.SIGCHLD && s.commandRuns() {
				// That child may be a credential helper of lockd's own, whose status a step would take from its waiter.
				continue
			}
			s.hear(received)
		case sig, open := <-s.Front:
			s.hearFront(sig, open)
		case <-s.Owner.Changed():
		case <-due:
		}
		return
	}
}

// commandRuns collects the command if it has ended, and no other child.
func (s *Supervisor) commandRuns() bool {
	if s.Status != nil || s.Main == 0 {
		return false
	}
	var status syscall.WaitStatus
	pid, err := syscall.Wait4(s.Main, &status, syscall.WNOHANG, nil)
	if pid == s.Main {
		s.Status = &status
	}
	return pid == 0 && err == nil
}

// hear takes a signal that reached this process itself, and so every process.
func (s *Supervisor) hear(received os.Signal) {
	sig, ok := AsStopSignal(received)
	if !ok {
		return
	}
	st := StopFor(sig, true)
	if st.Everyone {
		t, _ := s.census.take() // the next step reports a failure
		s.SignalledTwice = s.SignalledTwice || (s.WasStopped() && s.Status == nil)
		s.TerminatedAll = s.TerminatedAll || sig == syscall.SIGTERM
		s.Marks.assumeReached(t, sig, syscall.Getpgrp())
		s.Share()
	}
	s.Begin(st)
}

func (s *Supervisor) hearFront(sig syscall.Signal, alive bool) {
	st := StopFor(sig, false)
	if !alive {
		s.Front = nil
		st = Stop{Cause: CauseSignal, Why: "lockd run was killed", Signal: syscall.SIGKILL}
	}
	if s.pending == nil {
		s.pending = &st
		s.pendingUntil = time.Now().Add(echoTime)
	}
}

// Begin starts a gentle stop, unless one is under way.
func (s *Supervisor) Begin(st Stop) {
	// What looked like a crash was none if its signal then comes here too: GitLab signals one process at a time.
	if s.Stop != nil && (s.Stop.Cause != CauseCrash || !st.Everyone || !s.endedBy(st.Signal)) {
		return
	}
	st.Began = time.Now()
	st.KillAt = killTime(st.Began, s.HardAt, s.Grace)
	s.Stop = &st
	s.Owner.Stopping()
	s.Share()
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
	s.Begin(st)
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
		s.Share()
	}
	if !s.Killed {
		s.Halt.Enforce(os.Getpid(), now, s.Share)
	}
	if s.Stop == nil && s.Status != nil && s.pending == nil {
		// If a Ctrl-C ended the command, what is left is still stopping, and the signal is on its way.
		mayBeStop := s.endedByStopSignal() || (!s.crashed() && (anyLeft || len(s.Signals) > 0))
		switch {
		case mayBeStop && now.Sub(s.endedAt) < LookInterval:
			return false
		case !s.crashed() && (!anyLeft || !s.outlivedByTool()):
			return true
		}
		s.Begin(Stop{Cause: CauseCrash})
		if anyLeft {
			s.Out.Say("the command died: stopping what it left behind; the lock is freed as soon as that has gone")
		}
	}
	if s.pending != nil && passed(s.pendingUntil, now) && len(s.Signals) == 0 {
		s.Begin(*s.pending)
	}
	if passed(s.HardAt, now) {
		s.TimedOut = true
		s.Kill(Stop{Cause: CauseTimeout, Why: "the hard timeout has come"})
	}
	if passed(s.SoftAt, now) {
		s.Begin(SoftTimeout)
	}
	if s.Stop != nil {
		return s.windDown(now, anyLeft)
	}
	if runtime.GOOS != "linux" {
		_, _ = s.census.take() // orphans are known only if they were seen before; a stop reports a failure
	}
	return false
}

// outlivedByTool reports whether a wrapper has exited and left its tool at work, where only this run stands between
// that and the next.
func (s *Supervisor) outlivedByTool() bool {
	if !s.Owner.WaitsForTools() {
		return false
	}
	t, _ := s.census.take() // the stop reports a failure
	// A lockd with no keeper below it is no run, but a daemon or the like.
	return slices.ContainsFunc(t.all(), func(n *node) bool { return n.keeper || (isTool(n) && !isLockd(n.Program())) })
}

func (s *Supervisor) windDown(now time.Time, anyLeft bool) (over bool) {
	t, err := s.census.take()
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
		for _, n := range t.all().where(func(n *node) bool { return !n.keeper || now.Sub(s.killedAt) >= keeperRespite }) {
			deliveries = append(deliveries, delivery{n.ID, syscall.SIGKILL})
		}
		return deliveries
	}
	at := moment{
		Stop: *s.Stop, now: now, tree: t, group: syscall.Getpgrp(), leftovers: s.Status != nil || s.Main == 0,
		direct: s.Direct, halted: s.Halt.Due(now),
	}
	if s.Direct && s.endedBy(syscall.SIGKILL) {
		// Its plugins may have had the SIGINT that was meant for it. They swallow that, and need SIGTERM.
		plugins := ids(t.downToTools().where(func(n *node) bool { return !isTool(n) }))
		s.Marks.Interrupted = slices.DeleteFunc(s.Marks.Interrupted, func(id process.ID) bool { return slices.Contains(plugins, id) })
	}
	if s.endedByStopSignal() {
		at.quietUntil = s.Stop.Began.Add(stragglerTime)
	}
	deliveries = s.Marks.next(at)
	if len(deliveries) > 0 {
		s.Share() // first, so that the front never repeats a signal
	}
	return deliveries
}

func (s *Supervisor) untilNextStep() time.Duration {
	wait := min(max(firstInterval, time.Since(s.waitedFrom)/4), idleInterval)
	deadlines := []time.Time{s.SoftAt, s.HardAt, s.pendingUntil, s.Halt.At}
	switch {
	case s.Stop != nil:
		// A stop can last half an hour, and each look reads every process of the machine.
		wait = min(max(LookInterval, time.Since(s.Stop.Began)/10), idleInterval)
		deadlines = append(deadlines, s.Stop.KillAt)
	case s.Status != nil:
		wait = LookInterval
	}
	for _, deadline := range deadlines {
		if deadline.After(s.steppedAt) { // it may have come during that step
			wait = min(wait, time.Until(deadline))
		}
	}
	return wait
}
