package embedded

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// flush commits those of a group whose conditions hold, each after the one before it.
func (s *store) flush(group []*commit) error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	changed, revision, size := make(writes, 3*len(group)), s.revision, 0
	err := s.view(context.Background(), func(f file) {
		stale := func(c backend.Condition) bool {
			w, ok := changed[c.Key]
			if !ok {
				w, ok = s.recent[c.Key]
			}
			if !ok {
				w.revision = revisionOf(f.keys.Get([]byte(c.Key)))
			}
			return w.revision != c.Revision
		}
		for _, c := range group {
			if c.err = backend.ErrConflict; !slices.ContainsFunc(c.txn.If, stale) {
				revision++
				c.revision, c.err, size = revision, nil, size+encodedSize(c.txn)
				changed.add(c.txn, revision)
			}
		}
	})
	if err != nil || revision == s.revision {
		return err
	}
	if !s.journal.hasRoom(size) {
		if err := s.checkpoint(newMark()); err != nil {
			return explainFull(err)
		}
	}
	if err := s.journal.append(changed, revision); errors.Is(err, errUnflushed) {
		s.stop()
		return err
	} else if err != nil {
		return explainFull(err)
	}
	s.revision = revision
	s.publish(changed)
	return nil
}

// publish lets readers, renewers and watches see writes that are on disk.
func (s *store) publish(changed writes) {
	s.reading.Lock()
	for key, w := range changed {
		s.recent[key] = w
		s.pulses.set(key, w.ttl)
	}
	s.reading.Unlock()
	s.watches.send(changed)
}

// checkpoint moves the recent writes into the database, and starts the journal afresh under mark, or ends it if that is nil.
func (s *store) checkpoint(mark []byte) error {
	if err := s.journal.open(); err != nil {
		return err
	}
	var id int
	err := s.db.Update(func(tx *bolt.Tx) error {
		id = tx.ID()
		f := fileOf(tx)
		for _, key := range slices.Sorted(maps.Keys(s.recent)) {
			if err := f.store([]byte(key), s.recent[key]); err != nil {
				return err
			}
		}
		return errors.Join(f.keys.SetSequence(uint64(s.revision)), setMark(tx, mark))
	})
	if err != nil {
		// If the transaction shows in memory all the same, its last flush failed, and nobody knows which mark is on disk.
		if s.db.View(func(tx *bolt.Tx) error { id -= tx.ID(); return nil }) != nil || id <= 0 {
			s.stop()
		}
		return err
	}
	s.journal.mark, s.journal.end = mark, 0
	s.reading.Lock()
	defer s.reading.Unlock()
	clear(s.recent)
	return nil
}

// explainFull compares by text, since bbolt flattens the error of growing its file.
func explainFull(cause error) error {
	for _, full := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EFBIG} {
		if strings.Contains(cause.Error(), full.Error()) {
			return fmt.Errorf("%w: %w", backend.ErrFull, cause)
		}
	}
	return cause
}
