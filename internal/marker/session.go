package marker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

// session is a marker that this run holds.
type session struct {
	lock    *Lock
	holder  leaser.Holder
	created time.Time
	memory  memory
	saved   []byte
	// stop ends the renewals, and stopped is closed once they have ended.
	stop    context.CancelFunc
	stopped chan struct{}

	// These belong in turn to Take, the renewals and Release.
	trail trail
	last  attempt
	// keepUntil is the service's time until which the marker must not be deleted.
	keepUntil time.Time
	// resumed is set until the first read of a session whose process was killed.
	resumed bool
	// mayBeNoted is set if a waiter may have taken the run for dead, and succeeded if one has surely noted that.
	mayBeNoted, succeeded bool

	mu sync.Mutex
	// renewed is when the last write that is known to have landed began, with the read that it rested on.
	renewed       time.Time
	trouble, lost error
}

// attempt is a write, which may not have landed.
type attempt struct {
	mark    mark
	content cell.Content
	began   time.Time
}

func (a attempt) is(r reading) bool {
	return r.isOwn(a.mark.ID) && r.mark.Beat == a.mark.Beat && r.mark.Stamp.Equal(a.mark.Stamp)
}

func (l *Lock) newSession(h leaser.Holder) *session {
	now := time.Now()
	return &session{lock: l, holder: h, created: now, renewed: now.Add(-h.TTL), stopped: make(chan struct{})}
}

// Resume implements [leaser.Lock].
func (l *Lock) Resume(h leaser.Holder, saved []byte) leaser.Session { return l.resume(h, saved) }

func (l *Lock) resume(h leaser.Holder, saved []byte) *session {
	s := l.newSession(h)
	_ = json.Unmarshal(saved, &s.trail) // without it, the marker's ID and its own LandBy decide
	s.resumed, s.mayBeNoted = true, true
	s.start(false)
	return s
}

// start begins the renewals. With retest, they begin by testing a service that was trusted from memory.
func (s *session) start(retest bool) {
	s.saved, _ = json.Marshal(s.trail) // it holds nothing that could fail
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	go func() {
		defer close(s.stopped)
		if retest {
			s.retest(context.WithoutCancel(ctx))
		}
		s.keepRenewing(ctx)
	}()
}

func (s *session) Grant() leaser.Grant { return leaser.Grant{Previous: previous(s.memory)} }

func (*session) Started(int) {}

func (s *session) Status() leaser.LockStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return leaser.LockStatus{
		SafeUntil: safeUntil(s.renewed.Add(-suspendedSince(s.renewed)), s.holder.TTL),
		RenewErr:  s.trouble, Refused: errors.Is(s.trouble, cell.ErrRefused), Lost: s.lost, Saved: s.saved,
	}
}

// suspendedSince is how long the machine may have slept since t. Its monotonic clock does not count that time.
func suspendedSince(t time.Time) time.Duration {
	now := time.Now()
	gap := now.Round(0).Sub(t.Round(0)) - now.Sub(t)
	return max(gap.Truncate(100*time.Millisecond), 0)
}

func (s *session) safe() bool { return time.Now().Before(s.Status().SafeUntil) }

// age is how long ago the marker was last renewed, at most.
func (s *session) age() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Since(s.renewed) + suspendedSince(s.renewed)
}

// patience is how long to wait for an answer. It starts short enough to leave time for another try before the tool
// must be paused, and grows in case the service is only slow.
func (s *session) patience(failures int) time.Duration {
	first := min(max(s.holder.TTL/6, 2*time.Second), 10*time.Second)
	return first * time.Duration(1+min(failures, 3))
}

func (s *session) keepRenewing(ctx context.Context) {
	// A first write that rested on no read has no stamp, and nobody could tell its age.
	due := s.lock.Cell.Describe().Timeless && s.last.mark.Stamp.IsZero()
	for failures := 0; ctx.Err() == nil; {
		wait := s.holder.TTL/2 - s.age()
		if wait > 0 && !due {
			_ = sleep(ctx, min(wait, time.Second)) // in steps, to notice that the machine has slept
			continue
		}
		err := s.renew(ctx, s.patience(failures))
		if errors.Is(err, leaser.ErrLost) || ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		s.trouble = err
		s.mu.Unlock()
		due = err != nil
		if err == nil {
			failures = 0
			continue
		}
		_ = sleep(ctx, min(backoff(failures), max(s.holder.TTL/10, shortestRetry)))
		failures++
	}
}

var errLate = errors.New("the write took so long that it must be read back")

// renew always reads first. The process may have been paused, the last write may have landed unanswered, and some
// services would make a removed marker anew.
func (s *session) renew(ctx context.Context, patience time.Duration) error {
	r, err := s.verify(ctx, patience)
	if err != nil {
		return err
	}
	// A write that is abandoned could land after the marker's removal, so Release waits for this one.
	limit := landBy(r)
	receipt, err := s.write(context.WithoutCancel(ctx), r, limit, patience)
	if err != nil {
		return err
	}
	if !s.lock.Cell.Describe().SureSwap && !inTime(receipt.Now, limit) {
		return fmt.Errorf("renewing %s: %w", s.lock.address(), errLate)
	}
	s.confirm(receipt)
	return nil
}

// verify reads the cell, and returns [leaser.ErrLost] unless the run's marker has lain there all along.
func (s *session) verify(ctx context.Context, patience time.Duration) (reading, error) {
	r, err := s.lock.read(ctx, patience)
	if errors.Is(err, cell.ErrRefused) && s.trail.Version != "" {
		r, err = s.readHidden(ctx, patience)
	}
	if err != nil {
		return r, err
	}
	lapsed := s.age() > s.holder.TTL
	s.mayBeNoted = s.mayBeNoted || lapsed
	if s.resumed {
		s.resumed = false
		s.keepPast(r.Now) // the killed process may have sent a delete, or been keeping the marker itself
	}
	if !r.isOwn(s.holder.ID) || !unbroken(r, s.trail, s.lock.Cell.Describe().SureSwap) {
		s.succeeded = s.succeeded || (lapsed && r.kind == beating && !r.isOwn(s.holder.ID))
		return r, s.lose(errLost(s.lock.address(), r, s.holder.ID))
	}
	s.created = r.info.Created
	if s.last.is(r) && r.Version != s.trail.Version {
		s.confirm(cell.Receipt{Version: r.Version, Now: r.Written})
	}
	return r, nil
}

// readHidden follows a read that was refused. S3 answers so for a missing key to one who may not list the bucket,
// and the tool, which could still write, must then be killed and not stopped gently. A write tells the two apart.
func (s *session) readHidden(ctx context.Context, patience time.Duration) (reading, error) {
	blind := reading{Lock: cell.Lock{Version: s.trail.Version}, sent: time.Now()}
	_, writeErr := s.write(context.WithoutCancel(ctx), blind, time.Time{}, patience)
	changed := errors.Is(writeErr, cell.ErrChanged)
	if writeErr != nil && !changed {
		return reading{}, writeErr
	}
	r, err := s.lock.read(ctx, patience)
	switch {
	case !errors.Is(err, cell.ErrRefused):
		return r, err
	case changed:
		return r, nil
	}
	return r, errors.New(err.Error()) // no refusal in the caller's sense, since writes are accepted
}

// write puts the run's next marker in place of what r found.
func (s *session) write(ctx context.Context, r reading, landBy time.Time, limit time.Duration) (cell.Receipt, error) {
	h := s.holder
	if r.isOwn(h.ID) {
		s.lock.beat = max(s.lock.beat, r.mark.Beat)
	}
	s.lock.beat = max(s.lock.beat, s.trail.Beat) + 1
	m := markOf(h, s.lock.beat)
	m.Stamp, m.LandBy = r.Now.UTC(), landBy.UTC()
	now := r.Now
	if now.IsZero() {
		now = time.Now()
	}
	info := Info{
		ID: h.ID, Operation: m.Operation, Info: infoText(h, now), Who: clip(h.Who), Version: "lockd",
		Created: s.created.UTC(), Path: s.lock.Cell.Describe().Path,
	}
	s.last = attempt{mark: m, content: encode(info, m), began: r.sent}
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	receipt, err := s.lock.Cell.Swap(ctx, r.Version, s.last.content)
	if err != nil {
		return receipt, s.lock.failed("writing", err)
	}
	return receipt, nil
}

// confirm counts the last write as landed, no later than receipt.Now.
func (s *session) confirm(receipt cell.Receipt) {
	s.trail.Version, s.trail.Beat = receipt.Version, s.last.mark.Beat
	if !receipt.Now.IsZero() {
		earliest := receipt.Now.Add(-time.Since(s.last.began) - cell.Resolution)
		s.trail.LandBy = later(earliest.Add(s.holder.TTL), receipt.Now.Add(cell.Resolution))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil {
		s.renewed = s.last.began
	}
}

// lose returns the first reason for which the marker was lost.
func (s *session) lose(why error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil {
		s.lost = why
	}
	return s.lost
}

// keepPast holds back the marker's removal until a window after now, on a service that may ignore a condition.
func (s *session) keepPast(now time.Time) {
	if !now.IsZero() && s.lock.needsWindows() {
		s.keepUntil = later(s.keepUntil, now.Add(window))
	}
}
