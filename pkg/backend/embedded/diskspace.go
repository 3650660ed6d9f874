package embedded

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"syscall"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/bulk"
)

// reserveBytes of disk are denied to bulk values, so that locks keep working when state has filled the rest.
const reserveBytes = 16 << 20

// checkDiskSpace refuses bulk values when the disk is nearly full.
func (s *store) checkDiskSpace(txn backend.Txn) error {
	if bulk.Bytes(txn) == 0 {
		return nil
	}
	err := s.checkReserve()
	if !errors.Is(err, backend.ErrFull) {
		return err
	}
	freed := s.applyDeletes()
	if freed {
		return s.checkReserve()
	}
	return err
}

func (s *store) checkReserve() error {
	dir := filepath.Dir(s.journal.path)
	var disk syscall.Statfs_t
	err := syscall.Statfs(dir, &disk)
	if err != nil {
		return fmt.Errorf("measuring the disk of %s: %w", dir, err)
	}
	stats := s.db.Stats()
	room := disk.Bavail*uint64(disk.Bsize) + uint64(stats.FreePageN+stats.PendingPageN)*uint64(s.pageSize)
	if disk.Blocks > 0 && room < reserveBytes {
		return fmt.Errorf("%w: no space left on the disk of %s", backend.ErrFull, dir)
	}
	return nil
}

// applyDeletes makes a checkpoint if the memtable has deletes, and reports whether it did. Only a checkpoint frees
// their space, and a full store takes so few writes that the next would be long in coming.
func (s *store) applyDeletes() bool {
	s.flushMu.Lock()
	defer s.flushMu.Unlock()
	if s.usable(context.Background()) != nil {
		return false
	}
	for _, w := range s.memtable {
		if w.revision == 0 {
			err := s.checkpoint(newEpoch())
			return err == nil
		}
	}
	return false
}
