package embedded

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/bulk"
)

const (
	// maxGroup bounds how long one flush can keep others waiting.
	maxGroup = 256
	// lapseRetry is the pause after lapsed pulses could not be deleted.
	lapseRetry = time.Second
	// reserveBytes of disk are denied to bulk values, so that locks keep working when state has filled the rest.
	reserveBytes = 4 << 20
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

// write is the one goroutine that changes the file, so pulses and watches follow it in the same order.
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
		if lapse := (&commit{txn: backend.Txn{Deletes: s.pulses.lapsedKeys()}}); len(lapse.txn.Deletes) > 0 {
			if s.commitGroup([]*commit{lapse}); lapse.err != nil {
				retry = time.After(lapseRetry)
			}
		}
	}
}

// gather adds the commits that arrived during the last flush. It never waits for more.
func (s *store) gather(first *commit) []*commit {
	group := []*commit{first}
	for len(group) < maxGroup {
		select {
		case next := <-s.commits:
			group = append(group, next)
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

func (s *store) flush(group []*commit) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	if err := s.usable(context.Background()); err != nil {
		return err
	}
	tx, err := s.db.Begin(true)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it fails only after a commit
	f, id, changed := fileOf(tx), tx.ID(), false
	for _, c := range group {
		if !f.holds(c.txn.If) {
			c.err = backend.ErrConflict
			continue
		}
		c.err, changed = nil, true
		if c.revision, err = f.apply(c.txn); err != nil {
			return err
		}
	}
	if !changed {
		return nil
	}
	if err := tx.Commit(); err != nil {
		return s.explainFailure(id, err)
	}
	for _, c := range group {
		if c.err == nil {
			s.announce(c)
		}
	}
	return nil
}

// explainFailure tells a full disk from other faults. If the failed transaction shows in memory, the last
// flush failed and nobody knows what is on disk: the store then stops answering until it is opened again.
func (s *store) explainFailure(id int, cause error) error {
	check, err := s.db.Begin(false)
	if err != nil || check.ID() >= id {
		s.closed.Do(func() { close(s.closing) })
	} else if room := []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG}; slices.ContainsFunc(room, mentionedBy(cause)) {
		cause = fmt.Errorf("%w: %w", backend.ErrFull, cause)
	}
	if err == nil {
		err = check.Rollback()
	}
	return errors.Join(cause, err)
}

// mentionedBy compares by text, since bbolt flattens the error of growing its file.
func mentionedBy(err error) func(error) bool {
	return func(target error) bool { return strings.Contains(err.Error(), target.Error()) }
}

func (s *store) announce(c *commit) {
	changes := make([]backend.Item, 0, len(c.txn.Puts)+len(c.txn.Deletes))
	for _, put := range c.txn.Puts {
		s.pulses.set(put.Key, put.TTL)
		changes = append(changes, backend.Item{Key: put.Key, Value: put.Value, Revision: c.revision})
	}
	for _, key := range c.txn.Deletes {
		s.pulses.set(key, 0)
		changes = append(changes, backend.Item{Key: key})
	}
	s.watches.send(changes)
}
