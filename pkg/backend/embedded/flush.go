package embedded

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"

	"github.com/lockd/lockd/pkg/backend"
)

// flush writes to the journal, with one flush of the disk, those commits of a group whose conditions hold.
// It gives each commit its outcome, unless it returns an error.
func (s *store) flush(group []*commit) error {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	changed, revision, size := make(writes, 3*len(group)), s.revision, 0
	err := s.view(context.Background(), func(b buckets) error {
		stale := func(c backend.Condition) bool { return s.latestRevision(c.Key, changed, b) != c.Revision }
		for _, c := range group {
			if slices.ContainsFunc(c.txn.If, stale) {
				c.err = backend.ErrConflict
				continue
			}
			revision++
			c.revision, c.err = revision, nil
			size += encodedSize(c.txn)
			changed.add(c.txn, revision)
		}
		return nil
	})
	if err != nil || revision == s.revision {
		return err
	}
	if !s.journal.hasRoom(size) {
		err = s.checkpoint(newEpoch())
		if err != nil {
			return explainFull(err)
		}
	}
	err = s.journal.append(changed, revision)
	if s.journal.flushFailed {
		s.stop(err)
		return err
	}
	if err != nil {
		return explainFull(err)
	}
	s.revision = revision
	// The receipt file records the last acknowledged revision, so that the next Open can tell if the journal has lost
	// commits (see receipt.go). If this write fails, Open detects less, but raises no false alarm.
	_ = receipt{s.id, revision}.writeTo(s.receipt)
	s.publish(changed)
	return nil
}

// latestRevision looks for a key in the group's earlier commits, then in the memtable, and then in the database.
func (s *store) latestRevision(key string, changed writes, b buckets) backend.Revision {
	w, found := changed[key]
	if !found {
		w, found = s.memtable[key]
	}
	if !found {
		return revisionOf(b.keys.Get([]byte(key)))
	}
	return w.revision
}

// publish lets readers, renewers and watches see writes that are on disk.
func (s *store) publish(changed writes) {
	s.memtableMu.Lock()
	for key, w := range changed {
		s.memtable[key] = w
		s.pulses.set(key, w.ttl)
	}
	s.memtableMu.Unlock()
	s.watches.send(changed)
}

// explainFull wraps [backend.ErrFull] around the error of a full disk. It compares text, since bbolt does not wrap the
// error of growing its file.
func explainFull(cause error) error {
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(cause.Error(), full.Error()) {
			return fmt.Errorf("%w: %w", backend.ErrFull, cause)
		}
	}
	return cause
}
