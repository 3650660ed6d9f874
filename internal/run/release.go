package run

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// releasePatience bounds the wait for a daemon that is down when the run ends.
const releasePatience = 30 * time.Second

// release lets the lease go, and notes if it had been lost.
func (s *supervisor) release(outcome lease.Outcome) {
	if s.lease == nil {
		return
	}
	lost, patience := context.Cause(s.lease.Held()), releasePatience
	if lost != nil {
		patience = time.Second
	}
	if s.Joined {
		s.lease.Detach()
	} else {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		err := s.lease.Finish(ctx, outcome)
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

func (s *supervisor) pointToRefusedWrite() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	c, _ := s.spec.client()                    // it has been used before
	kept, _ := c.Versions(ctx, s.spec.Name, 0) // with no daemon to ask, there is nothing to point to
	for _, v := range kept.Versions {
		if v.LeaseID == s.lease.ID && v.Refused != "" {
			s.out.warn("this run's state was refused, and is kept: lockd state get %s --version %d", text.ShellWord(s.spec.Name), v.Number)
			return
		}
	}
}
