package gitlab

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/leaser"
)

// session is a lock that this run holds. There is nothing to renew, and GitLab fences the writes, so it only polls
// whether the lock is still its own: a run that cannot save should not go on making changes.
type session struct {
	lock  *lock
	id    lockID
	grant leaser.Grant

	lost       atomic.Bool
	stop, done chan struct{}
	// probeMayHold is set if a poll may have taken the lock and kept it. It is read once done is closed.
	probeMayHold bool
}

func (l *lock) watch(id lockID, grant leaser.Grant, ttl time.Duration) *session {
	s := &session{lock: l, id: id, grant: grant, stop: make(chan struct{}), done: make(chan struct{})}
	go func() {
		defer close(s.done)
		for !s.lost.Load() {
			select {
			case <-s.stop:
				return
			case <-time.After(max(ttl/2, time.Second)):
				s.poll()
			}
		}
	}()
	return s
}

// poll tries to lock, which is the only way to learn who holds the lock. It is never cancelled, since a request that
// arrived after the run's unlock would lock the state again.
func (s *session) poll() {
	ctx, probe := context.Background(), s.id.probe().String()
	held, err := s.lock.api.lock(ctx, probe)
	switch {
	case err != nil:
		s.probeMayHold = s.probeMayHold || !isRefusal(err)
	case held == nil, held.ID == probe:
		s.lost.Store(true)
		_, err = s.lock.api.unlock(ctx, probe)
		s.probeMayHold = err != nil
	case held.ID != s.id.String():
		s.lost.Store(true)
	}
}

func (s *session) Grant() leaser.Grant { return s.grant }

func (s *session) Started(int) {}

func (s *session) Status() leaser.LockStatus {
	status := leaser.LockStatus{Saved: []byte(s.id.String())}
	if s.lost.Load() {
		status.Lost = s.lostError()
	}
	return status
}

func (s *session) lostError() error {
	return fmt.Errorf("%w: somebody has unlocked %s in GitLab", leaser.ErrLost, s.lock.name)
}

// Release notes no ending, for which GitLab has no place.
func (s *session) Release(ctx context.Context, _ leaser.Ending) error {
	close(s.stop)
	probeMayHold := true
	select {
	case <-s.done:
		probeMayHold = s.probeMayHold
	case <-time.After(pollWait):
	case <-ctx.Done():
	}
	err := s.lock.free(ctx, s.id)
	if probeMayHold {
		_, _ = s.lock.api.unlock(ctx, s.id.probe().String())
	}
	if s.lost.Load() || errors.Is(err, leaser.ErrLost) {
		return s.lostError()
	}
	return err
}

// pollWait is how long an unlock waits for a poll that is in flight.
const pollWait = 3 * time.Second
