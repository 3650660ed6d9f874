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

// checkRoom refuses bulk values when the disk is nearly full.
func (s *store) checkRoom(txn backend.Txn) error {
	if bulk.Bytes(txn) == 0 {
		return nil
	}
	err := s.checkReserve()
	if errors.Is(err, backend.ErrFull) && s.applyDeletes() {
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

// applyDeletes makes a checkpoint if the journal has deletes, whose room is free only after one. A full store would
// otherwise wait long for it. It reports whether it made one.
func (s *store) applyDeletes() bool {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	if s.usable(context.Background()) != nil {
		return false
	}
	for _, w := range s.recent {
		if w.revision == 0 {
			return s.checkpoint(newMark()) == nil
		}
	}
	return false
}
