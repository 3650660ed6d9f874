package embedded

import (
	"context"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	// A group takes no further commit from maxGroupBytes on, so that it fits the journal, as do maxLapses deletes.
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
	if err := errors.Join(txn.Validate(), s.usable(ctx)); err != nil {
		return 0, err
	}
	if err := s.checkRoom(txn); err != nil {
		return 0, err
	}
	c := &commit{txn: txn, done: make(chan struct{})}
	select {
	case s.commits <- c:
	case <-s.life.Done():
		return 0, context.Cause(s.life)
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

// write is the one goroutine that changes the files, so pulses and watches follow it in the same order.
func (s *store) write() {
	var retry <-chan time.Time
	for {
		select {
		case <-s.life.Done():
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
		if lapse := (&commit{txn: backend.Txn{Deletes: s.pulses.lapsedKeys(maxLapses)}}); len(lapse.txn.Deletes) > 0 {
			if s.commitGroup([]*commit{lapse}); lapse.err != nil {
				retry = time.After(lapseRetry)
			} else {
				signal(s.pulses.anyLapsed) // there may be more
			}
		}
	}
}

// gather adds the commits that arrived during the last flush. It never waits for more.
func (s *store) gather(first *commit) []*commit {
	group := []*commit{first}
	for size := encodedSize(first.txn); size < maxGroupBytes; {
		select {
		case next := <-s.commits:
			group, size = append(group, next), size+encodedSize(next.txn)
		default:
			return group
		}
	}
	return group
}

func (s *store) commitGroup(group []*commit) {
	switch err := s.flush(group); {
	case err == nil:
	case len(group) > 1:
		// One large write that does not fit must not take a release down with it.
		for _, c := range group {
			s.commitGroup([]*commit{c})
		}
	default:
		group[0].err = err
	}
}
