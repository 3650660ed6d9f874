package embedded

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/pkg/backend"
)

// checkpoint moves the memtable into the database, and starts the journal afresh in a new epoch.
// A nil epoch records that the journal is not needed. The caller holds flushMu.
func (s *store) checkpoint(epoch []byte) error {
	err := s.journal.open()
	if err != nil {
		return err
	}
	var txID int
	var sum contentSum
	err = s.catchDamage(func() error {
		return s.db.Update(func(tx *bolt.Tx) (err error) {
			txID = tx.ID()
			sum, err = s.writeMemtable(tx, epoch)
			return err
		})
	})
	if errors.Is(err, backend.ErrDamaged) {
		return err // the store has been stopped
	}
	if err != nil {
		// If bbolt shows the transaction although it failed, its last flush failed, and either epoch may be on disk.
		if !s.isRolledBack(txID) || errors.Is(err, syscall.EIO) {
			s.stop(fmt.Errorf("%w: %w", errFlushFailed, err))
		}
		return err
	}
	s.sum = sum
	s.journal.epoch, s.journal.end = epoch, 0
	s.memtableMu.Lock()
	defer s.memtableMu.Unlock()
	clear(s.memtable)
	return nil
}

// writeMemtable returns the sum of the database's new content.
func (s *store) writeMemtable(tx *bolt.Tx, epoch []byte) (contentSum, error) {
	b, sum := bucketsOf(tx), s.sum
	for _, key := range slices.Sorted(maps.Keys(s.memtable)) {
		change, err := b.store([]byte(key), s.memtable[key])
		if err != nil {
			return 0, err
		}
		sum += change
	}
	return sum, errors.Join(
		tx.Bucket(metaBucket).Put(digestKey, sum.digest(s.id, epoch, s.revision)),
		b.keys.SetSequence(uint64(s.revision)),
		setEpoch(tx, epoch),
	)
}

// isRolledBack reports whether the database surely lacks that bbolt transaction.
func (s *store) isRolledBack(txID int) (rolledBack bool) {
	err := s.db.View(func(tx *bolt.Tx) error {
		rolledBack = tx.ID() < txID
		return nil
	})
	return err == nil && rolledBack
}
