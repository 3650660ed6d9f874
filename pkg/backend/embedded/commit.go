package embedded

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	// These keep a group of commits, and a deletion of lapsed pulses, small enough for an empty journal.
	maxGroupBytes = journalBytes / 4
	maxLapses     = journalBytes / 2 / backend.MaxKeyBytes
	// lapseRetry is the pause after lapsed pulses could not be deleted.
	lapseRetry = time.Second
)

// commit is a transaction on its way through the writer.
type commit struct {
	txn      backend.Txn
	revision backend.Revision
	err      error
	done     chan struct{}
}

func (s *store) Commit(ctx context.Context, txn backend.Txn) (backend.Revision, error) {
	err := errors.Join(txn.Validate(), s.usable(ctx))
	if err != nil {
		return 0, err
	}
	err = s.checkDiskSpace(txn)
	if err != nil {
		return 0, err
	}
	c := &commit{txn: txn, done: make(chan struct{})}
	select {
	case s.commits <- c:
	case <-s.lifetime.Done():
		return 0, context.Cause(s.lifetime)
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	select {
	case <-c.done:
		return c.revision, c.err
	case <-ctx.Done():
		return 0, ctx.Err()
	}
}

// runWriter makes every commit, one group at a time, so pulses and watches see them in the order of the journal.
func (s *store) runWriter() {
	var retry <-chan time.Time
	for {
		select {
		case <-s.lifetime.Done():
			return
		case first := <-s.commits:
			group := s.gather(first)
			s.commitGroup(group)
			for _, c := range group {
				close(c.done)
			}
			continue
		case <-s.pulses.anyLapsed:
		case <-retry:
		}
		err := s.deleteLapsed()
		if err != nil {
			retry = time.After(lapseRetry)
		}
	}
}

func (s *store) deleteLapsed() error {
	keys := s.pulses.lapsedKeys(maxLapses)
	if len(keys) == 0 {
		return nil
	}
	deletion := &commit{txn: backend.Txn{Deletes: keys}}
	s.commitGroup([]*commit{deletion})
	if deletion.err == nil {
		signal(s.pulses.anyLapsed) // there may be more
	}
	return deletion.err
}

// gather adds the commits that arrived during the last flush. It never waits for more.
func (s *store) gather(first *commit) []*commit {
	group, size := []*commit{first}, encodedSize(first.txn)
	for size < maxGroupBytes {
		select {
		case next := <-s.commits:
			group = append(group, next)
			size += encodedSize(next.txn)
		default:
			return group
		}
	}
	return group
}

// commitGroup gives each commit its outcome. If the group fails, it tries each alone: one large write that does not
// fit the disk must not fail the release of a lock.
func (s *store) commitGroup(group []*commit) {
	err := s.flush(group)
	if err == nil {
		return
	}
	if len(group) == 1 {
		group[0].err = err
		return
	}
	for _, c := range group {
		s.commitGroup([]*commit{c})
	}
}
