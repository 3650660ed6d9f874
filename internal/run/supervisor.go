package run

import (
	"cmp"
	"context"
	"errors"
	"os"
	"runtime"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// echoTime is how long a signal that reached the front may take to reach the keeper, if it was sent to everyone.
	echoTime = 200 * time.Millisecond
	// lookInterval is the pace at which a stop first looks at the processes that are left, and idleInterval the slowest.
	lookInterval = 50 * time.Millisecond
	idleInterval = 200 * time.Millisecond
	// keeperRespite is how long a kill spares the keepers of nested runs, which free their locks once they are alone.
	keeperRespite = 5 * time.Second
)

// supervisor sees one run through.
type supervisor struct {
	progress
	spec Spec
	out  *notices
	// lease is nil before it is granted, if the run needs none, and if the front could not take it over.
	lease   *client.Lease
	client  *client.Client
	signals chan os.Signal
	// front is nil in the front itself, and once that has died.
	front <-chan message
	share func(progress)

	census census
	inner  innerWatch
	// pending is a stop for a signal that has reached only the front so far.
	pending      *stop
	pendingUntil time.Time
	// steppedAt is when the last step began, and endedAt when the command was seen to have ended.
	steppedAt, endedAt time.Time
	// killedAt is when this process began to kill.
	killedAt time.Time
}

// supervise returns the run's exit code once the lease may go, and has gone.
func (s *supervisor) supervise() int {
	var asked, lost <-chan struct{}
	if s.lease != nil {
		asked, lost = s.lease.Context().Done(), s.lease.Held().Done()
	}
	stopFollowing := s.followLock()
	for !s.step() {
		select {
		case received := <-s.signals:
			s.hear(received)
		case m, open := <-s.front:
			s.hearFront(m.Signal, open)
		case <-asked:
			if asked = nil; errors.Is(context.Cause(s.lease.Context()), client.ErrStop) {
				s.begin(stopAsked(s.lease.Current().Stop))
			}
		case <-lost:
			lost = nil
			s.lose(context.Cause(s.lease.Held()))
		case <-time.After(s.untilNextStep()):
		}
	}
	stopFollowing()
	s.release(s.outcome())
	return s.exitCode()
}

func stopAsked(asked *lease.Stop) stop {
	if asked.TimedOut {
		return stop{Cause: causeTimeout, Why: "the soft timeout has come"}
	}
	why := "cancelled by " + cmp.Or(asked.Who, "someone")
	if asked.Reason != "" {
		why += " (" + asked.Reason + ")"
	}
	return stop{Cause: causeCancel, Why: why}
}

// hear takes a signal that reached this process itself.
func (s *supervisor) hear(received os.Signal) {
	sig, ok := asStopSignal(received)
	if !ok {
		return
	}
	st := stopFor(sig, true)
	if st.Everyone {
		t, _ := s.census.take() // step reports a failure
		s.Marks.assumeReached(t, sig, syscall.Getpgrp())
		s.share(s.progress)
	}
	s.begin(st)
}

func (s *supervisor) hearFront(sig syscall.Signal, alive bool) {
	st := stopFor(sig, false)
	if !alive {
		s.front, st = nil, stop{Cause: causeSignal, Why: "lockd run was killed", Signal: syscall.SIGKILL}
	}
	if s.pending == nil {
		s.pending, s.pendingUntil = &st, time.Now().Add(echoTime)
	}
}

// begin starts a stop, unless one is under way.
func (s *supervisor) begin(st stop) {
	// What looked like a crash was none if its signal then comes here too: GitLab signals one process at a time.
	if s.Stop != nil && (s.Stop.Cause != causeCrash || !st.Everyone || !s.endedBy(st.Signal)) {
		return
	}
	st.Began = time.Now()
	st.KillAt = killTime(st.Began, s.HardAt, s.spec.Grace)
	s.Stop = &st
	s.Units.Bar()
	s.share(s.progress)
	if st.Cause != causeCrash && !s.Killed {
		s.out.warn("%s: stopping the command gently; whatever is left will be killed in %s", st.Why, describe.Span(time.Until(st.KillAt)))
	}
}

func (s *supervisor) lose(why error) {
	if gone, ok := errors.AsType[*lease.GoneError](why); ok && gone.Lease != nil && gone.Lease.End == lease.EndTimedOut {
		s.HardAt = time.Now()
		return
	}
	s.Lost = true
	if s.Stop != nil || s.KillOnLoss {
		s.out.warn("lost the lease: %v", why)
	}
	if s.KillOnLoss {
		s.kill("the policy says on_loss: kill")
	}
	s.begin(stop{Cause: causeLoss, Why: "lost the lease (" + why.Error() + ")"})
}

func (s *supervisor) kill(why string) {
	if !s.Killed {
		s.Killed = true
		s.out.warn("%s: killing the command and all that it started", why)
	}
}

func passed(t, now time.Time) bool { return !t.IsZero() && !now.Before(t) }

// step does what is due, and reports whether the run is over.
func (s *supervisor) step() (over bool) {
	anyLeft, now := s.reap(), time.Now()
	if s.steppedAt = now; s.Status != nil && s.endedAt.IsZero() {
		s.endedAt = now
		s.share(s.progress)
	}
	if s.Stop == nil && s.Status != nil && s.pending == nil {
		// If a Ctrl-C ended the command, what is left is still stopping, and the signal is on its way.
		mayBeStop := s.endedByStopSignal() || (!s.crashed() && (anyLeft || len(s.signals) > 0))
		switch {
		case mayBeStop && now.Sub(s.endedAt) < lookInterval:
			return false
		case !s.crashed() && (!anyLeft || !s.outlivedByTool()):
			return true
		}
		if s.begin(stop{Cause: causeCrash}); anyLeft {
			s.out.say("the command died: stopping what it left behind, which will be killed in %s", describe.Span(time.Until(s.Stop.KillAt)))
		}
	}
	if s.pending != nil && passed(s.pendingUntil, now) && len(s.signals) == 0 {
		s.begin(*s.pending)
	}
	if passed(s.HardAt, now) {
		s.TimedOut = true
		s.kill("the hard timeout has come")
	}
	if passed(s.SoftAt, now) || s.TimedOut {
		s.begin(stopAsked(&lease.Stop{TimedOut: true}))
	}
	if s.Stop == nil {
		s.watchInner()
		if runtime.GOOS != "linux" {
			_, _ = s.census.take() // orphans are known only if they were seen before; a stop reports a failure
		}
		return false
	}
	return s.windDown(now, anyLeft)
}

// outlivedByTool reports whether a wrapper has exited and left its tool at work, where only this run stands between
// that and the next.
func (s *supervisor) outlivedByTool() bool {
	if s.Lock.get() == nil && s.Units == "" {
		return false
	}
	t, _ := s.census.take() // the stop reports a failure
	return len(t.tools()) > 0
}

func (s *supervisor) windDown(now time.Time, anyLeft bool) (over bool) {
	t, err := s.census.take()
	if err != nil {
		s.out.say("cannot list the run's processes: %v", err)
	}
	// Where orphans are adopted, having no child is proof; a listing can miss a process that has just forked.
	if len(t) == 0 && !anyLeft {
		return true
	}
	if passed(s.Stop.KillAt, now) {
		s.kill("the grace has ended")
	}
	at := moment{stop: *s.Stop, now: now, tree: t, group: syscall.Getpgrp(), leftovers: s.Status != nil || s.Main == 0}
	if s.endedByStopSignal() {
		at.quietUntil = s.Stop.Began.Add(stragglerTime)
	}
	var deliveries []delivery
	if s.Killed {
		s.killedAt = cmp.Or(s.killedAt, now)
		for _, n := range t.all().where(func(n *node) bool { return !n.keeper || now.Sub(s.killedAt) >= keeperRespite }) {
			deliveries = append(deliveries, delivery{n.ID, syscall.SIGKILL})
		}
	} else if deliveries = s.Marks.next(at); len(deliveries) > 0 {
		s.share(s.progress) // first, so that the front never repeats a signal
	}
	for _, d := range deliveries {
		if err := d.to.Signal(d.signal); err != nil && !s.Killed {
			s.out.say("cannot signal process %d: %v", d.to.PID, err)
		}
	}
	return false
}

func (s *supervisor) untilNextStep() time.Duration {
	wait := idleInterval
	deadlines := []time.Time{s.SoftAt, s.HardAt, s.pendingUntil}
	switch {
	case s.Stop != nil:
		// A stop can last half an hour, and each look reads every process of the machine.
		wait = min(max(lookInterval, time.Since(s.Stop.Began)/10), idleInterval)
		deadlines = append(deadlines, s.Stop.KillAt)
	case s.Status != nil, len(s.inner.suspects) > 0:
		wait = lookInterval
	}
	for _, deadline := range deadlines {
		if deadline.After(s.steppedAt) { // it may have come during that step
			wait = min(wait, time.Until(deadline))
		}
	}
	return wait
}
