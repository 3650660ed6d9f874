package marker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

// Release implements [leaser.Session]. It stops the renewals, checks that the marker is still the run's, updates the
// note, and deletes the marker.
func (s *session) Release(ctx context.Context, ending leaser.Ending) error {
	endedSafe := s.safe()
	s.stop()
	select {
	case <-s.stopped:
	case <-ctx.Done():
		return errors.Join(s.Status().Lost, s.errNotRemoved(ctx.Err()))
	}
	lost := s.Status().Lost
	r, err := s.verifyWithRetries(ctx, lost != nil)
	foundLost := errors.Is(err, leaser.ErrLost)
	// A marker that went stale only while Release waited for the service has kept others out for as long as it had to.
	staleSinceEnd := endedSafe && s.age() > s.holder.TTL
	if foundLost && !staleSinceEnd {
		lost = err
	}
	changed := s.updateNote(ctx, ending, err == nil && lost == nil)
	switch {
	case err != nil && !foundLost:
		return cmp.Or(lost, s.errNotRemoved(err))
	case !r.isOwn(s.holder.ID):
		return lost
	case changed:
		r = snapshot{} // the note may be part of the same object, and writing it took time
	}
	return errors.Join(lost, s.remove(ctx, r))
}

// verifyWithRetries waits out an outage. once is for a marker that is lost, and so is unlikely to need removing.
func (s *session) verifyWithRetries(ctx context.Context, once bool) (snapshot, error) {
	for failures := 0; ; failures++ {
		r, err := s.verify(ctx, s.callTimeout(failures+1))
		if err == nil || once || errors.Is(err, leaser.ErrLost) || errors.Is(err, cell.ErrRefused) {
			return r, err
		}
		interrupted := sleep(ctx, backoff(failures))
		if interrupted != nil {
			return r, err
		}
	}
}

// updateNote writes the note after an unclean ending, and deletes it after a clean apply. It reports whether it called
// the service.
func (s *session) updateNote(ctx context.Context, ending leaser.Ending, held bool) bool {
	switch {
	case ending.Unclean && !s.notedBySuccessor && ctx.Err() == nil:
		_ = noteEnding(ctx, s.holder, s.lock.Cell, Ended(s.lock.Cell.Describe().Name, s.holder, s.created, ending))
	case ending.Applied && held && s.noteRead.needsDelete(s.mayBeNoted):
		deleteNote(ctx, s.lock.Cell)
	default:
		return false
	}
	return true
}

// errAgain means that the marker is still there, and that nothing has failed.
var errAgain = errors.New("the time ran out")

// remove deletes the run's marker, and tries until the context ends. r is a snapshot of it, or zero.
func (s *session) remove(ctx context.Context, r snapshot) error {
	for failures := 0; ; r = (snapshot{}) {
		var err error
		if r.kind == free {
			r, err = s.lock.read(ctx, s.callTimeout(failures+1))
		}
		if err == nil && r.isOwn(s.holder.ID) {
			err = s.tryDelete(ctx, r, s.callTimeout(failures+1))
		}
		switch {
		case err == nil:
			return nil
		case errors.Is(err, cell.ErrRefused), errors.Is(err, cell.ErrUnsupported), ctx.Err() != nil:
			return s.errNotRemoved(err)
		case !errors.Is(err, errAgain):
			_ = sleep(ctx, backoff(failures)) // if the context has ended, the next call says so
			failures++
		}
	}
}

// tryDelete must not remove a successor's marker, though this process may be paused at any point and the service may
// ignore the version. So the request expires, by the service's clock, before a successor can exist. If that leaves too
// little time, tryDelete renews the marker first.
func (s *session) tryDelete(ctx context.Context, r snapshot, timeout time.Duration) error {
	conditional := s.lock.Cell.Describe().ConditionalDelete
	until := deleteBy(r)
	keep := !s.noDeleteUntil.IsZero() && !r.Now.IsZero() && !r.Now.After(s.noDeleteUntil)
	tooOld := !conditional && !s.safe()
	if r.timed() {
		tooOld = !conditional && until.Sub(r.Now) < cell.Resolution
	}
	switch {
	case tooOld, keep && s.age() > s.holder.TTL/2:
		receipt, err := s.write(ctx, r, landBy(r), timeout)
		if err != nil {
			return err
		}
		s.confirm(receipt)
		return errAgain
	case keep:
		_ = sleep(ctx, minRetry)
		return errAgain
	}
	if !conditional {
		// If this request is only late, it must have expired before another empties the cell for a successor.
		s.noDeleteUntil, s.lock.deleteInFlight = until, true
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.lock.Cell.Delete(ctx, r.Record, until)
}

func (s *session) errNotRemoved(err error) error {
	return fmt.Errorf("%s may be left, and then keeps plain Terraform out until the next lockd run or lockd reap: %w",
		s.lock.address(), err)
}
