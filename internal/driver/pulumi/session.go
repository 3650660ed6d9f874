package pulumi

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// recordTimeout bounds a write of the child's record, and so how long Pulumi is kept waiting at its start.
	recordTimeout = 5 * time.Second
	// pidValidity is how long a host name and a pid identify the child. It is extended until the file has been seen.
	pidValidity = time.Minute
	// Polling for the child's lock file slows down from firstInterval to maxInterval, since Pulumi locks early.
	firstInterval, maxInterval = 100 * time.Millisecond, 2 * time.Second
)

// session holds a stack's marker, and keeps beside it a record of the run's Pulumi.
type session struct {
	lock   *lock
	holder leaser.Holder
	marker leaser.Session

	watching     context.Context
	stopWatching context.CancelFunc
	watcher      sync.WaitGroup
	// recorded is set while the backend has the current value of child. Once the watcher runs, only it uses this.
	recorded bool

	mu    sync.Mutex
	child child
}

type savedSession struct {
	Marker []byte
	Child  child
}

func newSession(l *lock, h leaser.Holder, held leaser.Session, c child) *session {
	s := &session{lock: l, holder: h, marker: held, child: c}
	s.watching, s.stopWatching = context.WithCancel(context.Background())
	return s
}

func (s *session) Grant() leaser.Grant { return s.marker.Grant() }

func (s *session) Status() leaser.LockStatus {
	status := s.marker.Status()
	status.Saved, _ = json.Marshal(savedSession{status.Saved, s.currentChild()}) // plain data
	return status
}

func (s *session) currentChild() child {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.child
}

// record writes c to the backend. If that fails, the watcher tries again.
func (s *session) record(c child) {
	s.mu.Lock()
	s.child = c
	s.mu.Unlock()
	// A write that was cancelled could land after the record's removal.
	ctx, cancel := context.WithTimeout(context.Background(), recordTimeout)
	defer cancel()
	err := s.lock.writeChild(ctx, s.holder.ID, c)
	s.recorded = err == nil
}

// Started returns once the backend has the pid. Pulumi is paused meanwhile, so it never holds a lock that a successor
// could not recognise as this run's.
func (s *session) Started(pid int) {
	s.marker.Started(pid)
	c := s.currentChild()
	c.Host, _ = os.Hostname() // without one, Pulumi does not lock
	c.PID, c.Until = pid, time.Now().Add(pidValidity)
	s.record(c)
	s.watch()
}

// watch adds the file's name to the record as soon as the file is there.
func (s *session) watch() {
	s.watcher.Go(func() {
		for began := time.Now(); s.currentChild().File == "" || !s.recorded; {
			select {
			case <-s.watching.Done():
				return
			case <-time.After(min(max(firstInterval, time.Since(began)/20), maxInterval)):
			}
			c := s.currentChild()
			file, _ := s.ownFile(s.watching) // Release reports a backend that cannot be read
			if file != nil && file.isComplete() {
				c.File = file.path
			} else if time.Until(c.Until) < pidValidity/2 {
				c.Until = time.Now().Add(pidValidity)
			}
			if c != s.currentChild() || !s.recorded {
				s.record(c)
			}
		}
	})
}

// ownFile returns the lock file of the command or of a process below it, or nil.
func (s *session) ownFile(ctx context.Context) (*lockFile, error) {
	c := s.currentChild()
	if c.PID == 0 {
		return nil, nil
	}
	files, err := s.lock.files(ctx)
	if len(files) == 0 {
		return nil, err
	}
	table, _ := process.List() // without it, the command's own pid still counts
	var below []int
	for _, p := range table.Descendants(c.PID) {
		below = append(below, p.PID)
	}
	return c.find(files, below...), nil
}

// leftFile returns the lock file of a Pulumi that has gone without unlocking, or nil.
func (s *session) leftFile(ctx context.Context) (*lockFile, error) {
	s.stopWatching()
	s.watcher.Wait()
	file, err := s.ownFile(ctx)
	if file == nil {
		return nil, err
	}
	if isRunning(file.PID) {
		return nil, nil // it has outlived its wrapper, and will unlock by itself
	}
	return file, nil
}

func isRunning(pid int) bool {
	_, err := process.Inspect(pid)
	return err == nil
}

// Abandoned implements [leaser.ToolLockObserver]. Pulumi's exit code does not tell a crash from an orderly failure.
func (s *session) Abandoned(ctx context.Context) bool {
	file, _ := s.leftFile(ctx) // Release reports a backend that cannot be read
	return file != nil
}

// Release deletes the lock file that the run's Pulumi has left, if any, and then the marker.
func (s *session) Release(ctx context.Context, ending leaser.Ending) error {
	file, err := s.leftFile(ctx)
	if file != nil {
		if !ending.Unclean {
			ending = leaser.Ending{Unclean: true, End: lease.EndCrashed, Detail: "Pulumi ended without unlocking"}
		}
		err = s.lock.delete(ctx, *file)
	}
	if err != nil && ending.Unclean {
		// The note of the ending leads the next run to the record, which stays.
		err = fmt.Errorf("the stack's lock may be left, and then keeps plain Pulumi out until the next lockd run: %w",
			err)
		return errors.Join(s.marker.Release(ctx, ending), err)
	}
	if file != nil {
		s.holder.Say("deleted the lock that Pulumi left behind")
	}
	if s.currentChild().PID != 0 {
		_ = s.lock.deleteChild(ctx, s.holder.ID) // one that stays fits no later file
	}
	return s.marker.Release(ctx, ending)
}
