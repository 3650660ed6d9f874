package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// releasePatience bounds the wait for a daemon that is down when the run ends.
	releasePatience = 30 * time.Second
	// briefPatience is enough for a daemon that is up.
	briefPatience = 2 * time.Second
)

// release lets the lease go, and notes if it had been lost.
func (s *supervisor) release(outcome lease.Outcome) {
	s.Units.Remove()
	if s.lease == nil {
		return
	}
	s.releaseLock()
	lost := context.Cause(s.lease.Held())
	if s.Joined {
		s.lease.Detach()
	} else {
		err := s.patiently("the daemon does not answer; trying for up to %v to release the lease", func(ctx context.Context) error {
			return s.lease.Finish(ctx, outcome)
		})
		if _, gone := errors.AsType[*lease.GoneError](err); gone {
			lost = cmp.Or(lost, err)
		} else if err != nil {
			s.out.say("%v", err)
		}
	}
	if lost != nil && !s.Lost && !s.TimedOut {
		s.Lost = true
		s.out.warn("the lease was lost before the command ended: %v", lost)
	}
	if s.Lost && s.StateURL != "" {
		s.pointToRefusedWrite()
	}
}

// patiently does one of a run's last calls. A stop signal ends the wait for a server that is down, but only after
// briefPatience: a runner's second signal must not cost a release that is about to succeed.
func (s *supervisor) patiently(whenSlow string, call func(context.Context) error) error {
	hurry := s.lease.Held().Err() != nil
	signalled, whichSignal := s.untilSignalled()
	ctx, cancel := context.WithTimeout(context.Background(), releasePatience)
	defer cancel()
	slow := time.AfterFunc(briefPatience, func() {
		if !hurry {
			s.out.say(whenSlow, releasePatience)
			<-signalled.Done()
		}
		cancel()
	})
	defer slow.Stop()
	err := call(ctx)
	if sig := whichSignal(); sig != 0 && err != nil && ctx.Err() != nil {
		return fmt.Errorf("got %s, so %w", unix.SignalName(sig), err)
	}
	return err
}

func (s *supervisor) pointToRefusedWrite() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	kept, _ := s.client.Versions(ctx, s.spec.Name, 0) // with no daemon to ask, there is nothing to point to
	for _, v := range kept.Versions {
		if v.LeaseID == s.lease.ID && v.Refused != "" {
			s.out.warn("this run's state was refused, and is kept: lockd state get %s --version %d", text.ShellWord(s.spec.Name), v.Number)
			return
		}
	}
}
