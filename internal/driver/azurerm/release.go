package azurerm

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
)

// Release removes the claim, notes the ending, and ends a lease that the tool has left.
func (s *session) Release(ctx context.Context, ending leaser.Ending) error {
	s.stop()
	<-s.stopped
	for {
		attempt, cancel := context.WithTimeout(ctx, s.ttl/3)
		err := s.finish(attempt, ending)
		cancel()
		if err == nil || errors.Is(err, cell.ErrRefused) {
			return s.outcome(err)
		}
		interrupted := sleep(ctx, retryInterval)
		if interrupted != nil {
			return s.outcome(err)
		}
	}
}

func (s *session) outcome(err error) error {
	lost := s.Status().Lost
	switch {
	case lost != nil:
		return lost
	case err != nil:
		return fmt.Errorf("noting the end of this run in %s: %w", s.address, err)
	}
	return nil
}

func (s *session) finish(ctx context.Context, ending leaser.Ending) error {
	p, err := s.blob.read(ctx)
	if err != nil || p.etag == "" {
		return err
	}
	own, info := s.current(), p.metadata.lock()
	// An apply that ended cleanly wrote under its lease, and unlocked.
	if own.LeaseID != "" && !ending.Applied {
		s.record(s.checkNotLost(p, own.LeaseID))
	}
	isOwn := info.ID != "" && (info.ID == own.LeaseID || s.owns(own.Child, info))
	switch {
	case p.state == leased && isOwn:
		s.hold(info.ID, own.Child.StartedAt)
		return s.unlock(ctx, p, info.ID, ending)
	case p.state == leased && info.ID == "" && own.LeaseID != "":
		// The tool, or an earlier attempt, got halfway through unlocking. If the lease is another's, Azure says so.
		return s.unlock(ctx, p, own.LeaseID, ending)
	case p.locked(), judge(p) == dead && p.state == expired && !isOwn:
		// The blob is another run's. If this run's claim is still there, it is taken for an unclean ending.
		return nil
	}
	return s.noteEnding(ctx, p, isOwn, "", ending)
}

func (s *session) unlock(ctx context.Context, p properties, leaseID string, ending leaser.Ending) error {
	err := s.noteEnding(ctx, p, true, leaseID, ending)
	if err == nil {
		err = s.blob.release(ctx, leaseID)
	}
	if errors.Is(err, errOtherLease) {
		return nil
	}
	return err
}

func (s *session) noteEnding(ctx context.Context, p properties, ownsLock bool, leaseID string, e leaser.Ending) error {
	before := maps.Clone(p.metadata)
	if ownsLock {
		delete(p.metadata, lockKey)
	}
	claimant, noted := p.metadata.claim().ID, notedEnding(ctx, p)
	if claimant == s.holder.ID {
		delete(p.metadata, claimKey)
	}
	isLost := s.Status().Lost != nil
	var err error
	switch {
	case isLost && claimant != s.holder.ID:
		// A successor has noted this run's ending, and may have cleared it since.
	case e.Unclean:
		err = marker.WriteNote(ctx, p.metadata, marker.Ended(s.name, s.holder, s.current().Child.StartedAt, e))
	case e.Applied, noted != nil && noted.ID == s.holder.ID:
		// A note about this run is from a waiter that wrongly took it for dead.
		err = p.metadata.DeleteNote(ctx)
	}
	if err != nil || maps.Equal(before, p.metadata) {
		return err
	}
	return s.blob.write(ctx, p, leaseID)
}
