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
	err := s.view(context.Background(), func(f file) error {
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
		return nil
	})
	if err != nil || revision == s.revision {
		return err
	}
	if !s.journal.hasRoom(size) {
		if err := s.checkpoint(newMark()); err != nil {
			return explainFull(err)
		}
	}
	err = s.journal.append(changed, revision)
	if s.journal.unflushed {
		s.stop(err)
		return err
	}
	if err != nil {
		return explainFull(err)
	}
	s.revision = revision
	_ = receipt{s.id, revision}.writeTo(s.receipt) // one that is behind shows less, but nothing false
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

// checkpoint moves the recent writes into the database. It starts the journal afresh under mark, or ends it if that
// is nil.
func (s *store) checkpoint(mark []byte) error {
	err := s.journal.open()
	if err != nil {
		return err
	}
	var id int
	sum := s.total
	err = s.guarded(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			id = tx.ID()
			f := fileOf(tx)
			for _, key := range slices.Sorted(maps.Keys(s.recent)) {
				growth, err := f.store([]byte(key), s.recent[key])
				if err != nil {
					return err
				}
				sum += growth
			}
			sealErr := tx.Bucket(metaBucket).Put(sealKey, sum.seal(s.id, mark, s.revision))
			return errors.Join(sealErr, f.keys.SetSequence(uint64(s.revision)), setMark(tx, mark))
		})
	})
	if err != nil {
		// If the transaction shows in memory all the same, its last flush failed, and nobody knows which mark is on disk.
		if !errors.Is(err, backend.ErrDamaged) && (!s.isBefore(id) || errors.Is(err, syscall.EIO)) {
			s.stop(fmt.Errorf("%w: %w", errUnflushed, err))
		}
		return err
	}
	s.total = sum
	s.journal.mark, s.journal.end = mark, 0
	s.reading.Lock()
	defer s.reading.Unlock()
	clear(s.recent)
	return nil
}

// isBefore reports whether the database surely lacks that transaction.
func (s *store) isBefore(transaction int) (before bool) {
	err := s.db.View(func(tx *bolt.Tx) error {
		before = tx.ID() < transaction
		return nil
	})
	return err == nil && before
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
