package marker

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

// session is a marker that this run holds.
type session struct {
	lock     *Marker
	holder   leaser.Holder
	created  time.Time
	noteRead noteResult
	saved    []byte
	// stop ends the renewals, and stopped is closed once they have ended.
	stop    context.CancelFunc
	stopped chan struct{}

	// These need no mutex: Take, the renewing goroutine and Release use them one after the other.
	writes writeLog
	last   writeAttempt
	// noDeleteUntil is the service's time until which the marker must not be deleted.
	noDeleteUntil time.Time
	// resumed is set until the first read of a session whose process was killed.
	resumed bool
	// mayBeNoted is set if a waiter may have taken the run for dead and noted that, and notedBySuccessor if one has.
	mayBeNoted, notedBySuccessor bool

	mu sync.Mutex
	// renewed is when the last write that is known to have landed began. That includes the read it was based on.
	renewed        time.Time
	renewErr, lost error
}

// writeAttempt is a write, which may not have landed.
type writeAttempt struct {
	meta    metadata
	content cell.Content
	began   time.Time
}

// is reports whether r shows this write.
func (a writeAttempt) is(r snapshot) bool {
	return r.isOwn(a.meta.ID) && r.meta.Beat == a.meta.Beat && r.meta.Stamp.Equal(a.meta.Stamp)
}

func (l *Marker) newSession(h leaser.Holder) *session {
	now := time.Now()
	return &session{lock: l, holder: h, created: now, renewed: now.Add(-h.TTL), stopped: make(chan struct{})}
}

// Resume implements [leaser.Lock].
func (l *Marker) Resume(h leaser.Holder, saved []byte) leaser.Session { return l.resume(h, saved) }

func (l *Marker) resume(h leaser.Holder, saved []byte) *session {
	s := l.newSession(h)
	_ = json.Unmarshal(saved, &s.writes) // without it, the marker's ID and its own LandBy decide
	s.resumed, s.mayBeNoted = true, true
	s.start(false)
	return s
}

// start begins the renewals. With retest, it first tests a service that was trusted because of a cached pass.
func (s *session) start(retest bool) {
	s.saved, _ = json.Marshal(s.writes) // it holds nothing that could fail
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

func (s *session) Grant() leaser.Grant { return leaser.Grant{Previous: previous(s.noteRead)} }

func (*session) Started(int) {}

func (s *session) Status() leaser.LockStatus {
	s.mu.Lock()
	defer s.mu.Unlock()
	return leaser.LockStatus{
		SafeUntil: safeUntil(s.renewed.Add(-suspendedSince(s.renewed)), s.holder.TTL),
		RenewErr:  s.renewErr, Refused: errors.Is(s.renewErr, cell.ErrRefused), Lost: s.lost, Saved: s.saved,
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

// callTimeout is how long to wait for an answer. It starts short enough to leave time for another try before the tool
// must be halted, and grows with the failures in case the service is only slow.
func (s *session) callTimeout(failures int) time.Duration {
	first := min(max(s.holder.TTL/6, 2*time.Second), 10*time.Second)
	return first * time.Duration(1+min(failures, 3))
}

// lose marks the marker as lost for good, and returns the first reason that was given.
func (s *session) lose(why error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil {
		s.lost = why
	}
	return s.lost
}

// delayDelete keeps the marker for a requestWindow after now, on a service that may ignore a condition. Another
// process's late request must land or expire before the cell is empty.
func (s *session) delayDelete(now time.Time) {
	if !now.IsZero() && s.lock.mayIgnoreConditions() {
		s.noDeleteUntil = later(s.noDeleteUntil, now.Add(requestWindow))
	}
}
