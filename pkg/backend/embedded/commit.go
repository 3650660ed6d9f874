package embedded

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/bulk"
)

const (
	// A group takes no further commit from maxGroupBytes on, so that it fits the journal, as do maxLapses deletes.
	maxGroupBytes = journalBytes / 4
	maxLapses     = journalBytes / 2 / backend.MaxKeyBytes
	// lapseRetry is the pause after lapsed pulses could not be deleted.
	lapseRetry = time.Second
	// reserveBytes of disk are denied to bulk values, so that locks keep working when state has filled the rest.
	reserveBytes = 16 << 20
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
	case <-s.closing:
		return 0, errClosed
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

// checkRoom refuses bulk values when the disk is nearly full.
func (s *store) checkRoom(txn backend.Txn) error {
	if bulk.Bytes(txn) == 0 {
		return nil
	}
	dir := filepath.Dir(s.db.Path())
	var disk syscall.Statfs_t
	if err := syscall.Statfs(dir, &disk); err != nil {
		return fmt.Errorf("measuring the disk of %s: %w", dir, err)
	}
	if room := disk.Bavail*uint64(disk.Bsize) + uint64(s.db.Stats().FreeAlloc); disk.Blocks > 0 && room < reserveBytes {
		return fmt.Errorf("%w: no space left on the disk of %s", backend.ErrFull, dir)
	}
	return nil
}

// write is the one goroutine that changes the files, so pulses and watches follow it in the same order.
func (s *store) write() {
	var retry <-chan time.Time
	for {
		select {
		case <-s.closing:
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
