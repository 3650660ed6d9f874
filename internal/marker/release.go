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

func (s *session) Release(ctx context.Context, ending leaser.Ending) error {
	endedSafe := s.safe()
	s.stop()
	select {
	case <-s.stopped:
	case <-ctx.Done():
		return errors.Join(s.Status().Lost, s.errLeft(ctx.Err()))
	}
	lost := s.Status().Lost
	r, err := s.verifyPatiently(ctx, lost != nil)
	found := errors.Is(err, leaser.ErrLost)
	// A marker that lapsed only while Release waited for the service has kept others out for as long as it had to.
	lapsedSince := endedSafe && s.age() > s.holder.TTL
	if found && !lapsedSince {
		lost = err
	}
	changed := s.updateNote(ctx, ending, err == nil && lost == nil)
	switch {
	case err != nil && !found:
		return cmp.Or(lost, s.errLeft(err))
	case !r.isOwn(s.holder.ID):
		return lost
	case changed:
		r = reading{} // the note may be part of the same object, and writing it took time
	}
	return errors.Join(lost, s.remove(ctx, r))
}

// verifyPatiently waits out an outage, unless there is likely to be nothing left to remove.
func (s *session) verifyPatiently(ctx context.Context, once bool) (reading, error) {
	for failures := 0; ; failures++ {
		r, err := s.verify(ctx, s.patience(failures+1))
		if err == nil || once || errors.Is(err, leaser.ErrLost) || errors.Is(err, cell.ErrRefused) {
			return r, err
		}
		interrupted := sleep(ctx, backoff(failures))
		if interrupted != nil {
			return r, err
		}
	}
}

// updateNote reports whether it called the service.
func (s *session) updateNote(ctx context.Context, ending leaser.Ending, held bool) bool {
	switch {
	case ending.Unclean && !s.succeeded && ctx.Err() == nil:
		_ = remember(ctx, s.holder, s.lock.Cell, Ended(s.lock.Cell.Describe().Name, s.holder, s.created, ending))
	case ending.Applied && held && s.memory.clearable(s.mayBeNoted):
		forget(ctx, s.lock.Cell)
	default:
		return false
	}
	return true
}

// errAgain means that the marker is still there, and that nothing has failed.
var errAgain = errors.New("the time ran out")

// remove deletes the run's marker, and tries until the context ends. r is a reading of it, or zero.
func (s *session) remove(ctx context.Context, r reading) error {
	for failures := 0; ; r = (reading{}) {
		var err error
		if r.kind == free {
			r, err = s.lock.read(ctx, s.patience(failures+1))
		}
		if err == nil && r.isOwn(s.holder.ID) {
			err = s.tryDelete(ctx, r, s.patience(failures+1))
		}
		switch {
		case err == nil:
			return nil
		case errors.Is(err, cell.ErrRefused), errors.Is(err, cell.ErrUnsupported), ctx.Err() != nil:
			return s.errLeft(err)
		case !errors.Is(err, errAgain):
			_ = sleep(ctx, backoff(failures)) // if the context has ended, the next call says so
			failures++
		}
	}
}

// tryDelete must not hit a successor's marker, though this process may be paused at any point and the service may
// ignore the version. There the service keeps the time, and refuses the request once a successor could exist.
func (s *session) tryDelete(ctx context.Context, r reading, patience time.Duration) error {
	sure := s.lock.Cell.Describe().SureDelete
	until := deleteBy(r)
	keep := !s.keepUntil.IsZero() && !r.Now.IsZero() && !r.Now.After(s.keepUntil)
	tooOld := !sure && !s.safe()
	if r.timed() {
		tooOld = !sure && until.Sub(r.Now) < cell.Resolution
	}
	switch {
	case tooOld, keep && s.age() > s.holder.TTL/2:
		receipt, err := s.write(ctx, r, landBy(r), patience)
		if err != nil {
			return err
		}
		s.confirm(receipt)
		return errAgain
	case keep:
		_ = sleep(ctx, shortestRetry)
		return errAgain
	}
	if !sure {
		// If this request is only late, it must have expired before another empties the cell for a successor.
		s.keepUntil, s.lock.deleting = until, true
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	return s.lock.Cell.Delete(ctx, r.Lock, until)
}

func (s *session) errLeft(err error) error {
	return fmt.Errorf("%s may be left, and then keeps plain Terraform out until the next lockd run or lockd reap: %w",
		s.lock.address(), err)
}
