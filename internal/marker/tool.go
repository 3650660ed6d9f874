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

// ForTool returns the lock for a command that locks for itself. It clears a dead marker and leaves the cells empty,
// and at the end removes a lock that is surely the one that its killed command left.
func ForTool(cells ...cell.Cell) leaser.Lock { return &toolLock{locksIn(cells), Child.Owns} }

type toolLock struct {
	locks []*Marker
	owns  func(Child, Info) bool
}

func (t *toolLock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s := &toolSession{toolLock: t, holder: h}
	for _, l := range t.locks {
		awaitNote := startReadNote(ctx, l.Cell)
		cleared, err := l.clear(ctx, h)
		// A refusal may only mean that there is no lock. If it means more, the tool will say so.
		if err != nil && !errors.Is(err, cell.ErrRefused) {
			return nil, err
		}
		found := awaitNote(noteTimeout)
		if cleared.noted != nil {
			found = noteResult{note: noteOf(*cleared.noted)}
		}
		found.warnIfUnread(h)
		s.notes = append(s.notes, found)
	}
	s.child.StartedAt = time.Now()
	return s, nil
}

func (t *toolLock) Resume(h leaser.Holder, saved []byte) leaser.Session {
	s := &toolSession{toolLock: t, holder: h}
	_ = json.Unmarshal(saved, &s.child) // without it no lock is surely the child's
	return s
}

// toolSession holds nothing, so it never needs the command halted.
type toolSession struct {
	*toolLock
	holder leaser.Holder
	notes  []noteResult

	mu    sync.Mutex
	child Child
}

func (s *toolSession) Grant() leaser.Grant { return leaser.Grant{Previous: previous(s.notes...)} }

func (s *toolSession) Started(pid int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.child.PID = pid
}

func (s *toolSession) started() Child {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.child
}

func (s *toolSession) Status() leaser.LockStatus {
	saved, _ := json.Marshal(s.started()) // it holds nothing that could fail
	return leaser.LockStatus{Saved: saved}
}

func (s *toolSession) Release(ctx context.Context, ending leaser.Ending) error {
	child, gone := s.started(), time.Now()
	results := make([]error, len(s.locks))
	var calls sync.WaitGroup
	for i, l := range s.locks {
		calls.Go(func() {
			switch {
			case ending.Unclean:
				_ = noteEnding(ctx, s.holder, l.Cell, Ended(l.Cell.Describe().Name, s.holder, child.StartedAt, ending))
			case ending.Applied && i < len(s.notes) && s.notes[i].needsDelete(false):
				deleteNote(ctx, l.Cell)
			}
			if child.PID != 0 {
				results[i] = s.removeChildLock(ctx, l, child, gone)
			}
		})
	}
	calls.Wait()
	return errors.Join(results...)
}

// removeChildLock deletes the lock that the child left, if it left one.
func (s *toolSession) removeChildLock(ctx context.Context, l *Marker, child Child, gone time.Time) error {
	for failures := 0; ; failures++ {
		r, err := l.read(ctx, maxCallTime)
		if errors.Is(err, cell.ErrRefused) {
			return nil
		}
		pause := backoff(failures)
		if err == nil {
			if r.kind != foreign || r.info.Created.After(gone) || !s.owns(child, r.info) {
				s.warnIfInDoubt(l, r, child, gone)
				return nil
			}
			err = l.Cell.Delete(ctx, r.Record, deleteBy(r))
			pause = requestWindow + cell.Resolution // a delete that is only late must expire before the next is sent
		}
		if err == nil {
			say(s.holder, "removed the lock that the command left in %s", l.address())
			return nil
		}
		if failures == maxAttempts || errors.Is(err, cell.ErrRefused) || ctx.Err() != nil {
			return fmt.Errorf("a lock that the command took may be left in %s: %w", l.address(), err)
		}
		_ = sleep(ctx, pause) // if the context has ended, the next call says so
	}
}

// warnIfInDoubt tells the user of a lock that may be the child's, and is left alone because that is not certain.
func (s *toolSession) warnIfInDoubt(l *Marker, r snapshot, child Child, gone time.Time) {
	if r.kind == foreign && child.fits(r.info, terraformWho(), gone) {
		why := "the command may have left it, but another Terraform of this user runs on this machine"
		say(s.holder, "%s", busyUnknown(l.address(), r, why).Message)
	}
}
