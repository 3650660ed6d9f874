package marker

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

// keepRenewing renews every half TTL, and retries a failure with backoff, until the marker is lost or released.
func (s *session) keepRenewing(ctx context.Context) {
	// A first write with no read before it has no stamp, so nobody could tell its age. Renew it at once.
	due := s.lock.Cell.Describe().NoWriteTime && s.last.meta.Stamp.IsZero()
	for failures := 0; ctx.Err() == nil; {
		wait := s.holder.TTL/2 - s.age()
		if wait > 0 && !due {
			_ = sleep(ctx, min(wait, time.Second)) // in steps, to notice that the machine has slept
			continue
		}
		err := s.renew(ctx, s.callTimeout(failures))
		if errors.Is(err, leaser.ErrLost) || ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		s.renewErr = err
		s.mu.Unlock()
		due = err != nil
		if err == nil {
			failures = 0
			continue
		}
		_ = sleep(ctx, min(backoff(failures), max(s.holder.TTL/10, minRetry)))
		failures++
	}
}

var errLate = errors.New("the write took so long that it must be read back")

// renew always reads first. The process may have been paused, the last write may have landed unanswered, and some
// services would make a removed marker anew.
func (s *session) renew(ctx context.Context, timeout time.Duration) error {
	r, err := s.verify(ctx, timeout)
	if err != nil {
		return err
	}
	// A write that is abandoned could land after the marker's removal, so Release waits for this one.
	limit := landBy(r)
	receipt, err := s.write(context.WithoutCancel(ctx), r, limit, timeout)
	if err != nil {
		return err
	}
	if !s.lock.Cell.Describe().ConditionalSwap && !inTime(receipt.Now, limit) {
		return fmt.Errorf("renewing %s: %w", s.lock.address(), errLate)
	}
	s.confirm(receipt)
	return nil
}

// verify reads the cell, and returns [leaser.ErrLost] unless the run's marker has been there all along.
func (s *session) verify(ctx context.Context, timeout time.Duration) (snapshot, error) {
	r, err := s.lock.read(ctx, timeout)
	if errors.Is(err, cell.ErrRefused) && s.writes.Version != "" {
		r, err = s.probeAfterRefusal(ctx, timeout)
	}
	if err != nil {
		return r, err
	}
	stale := s.age() > s.holder.TTL
	s.mayBeNoted = s.mayBeNoted || stale
	if s.resumed {
		s.resumed = false
		s.delayDelete(r.Now) // the killed process may have sent a delete, or been keeping the marker itself
	}
	if !r.isOwn(s.holder.ID) || !heldThroughout(r, s.writes, s.lock.Cell.Describe().ConditionalSwap) {
		s.notedBySuccessor = s.notedBySuccessor || (stale && r.kind == format2 && !r.isOwn(s.holder.ID))
		return r, s.lose(errLost(s.lock.address(), r, s.holder.ID))
	}
	s.created = r.info.Created
	if s.last.is(r) && r.Version != s.writes.Version {
		s.confirm(cell.Receipt{Version: r.Version, Now: r.Written})
	}
	return r, nil
}

// probeAfterRefusal follows a refused read, and tells its two causes apart by a write. If the credentials are bad, the
// tool cannot write either, and is stopped gently. But S3 also refuses the read of a missing key to a role that may not
// list the bucket. The lock is then lost while the tool can still write, so the tool must be killed.
func (s *session) probeAfterRefusal(ctx context.Context, timeout time.Duration) (snapshot, error) {
	blind := snapshot{Record: cell.Record{Version: s.writes.Version}, sent: time.Now()}
	_, writeErr := s.write(context.WithoutCancel(ctx), blind, time.Time{}, timeout)
	changed := errors.Is(writeErr, cell.ErrChanged)
	if writeErr != nil && !changed {
		return snapshot{}, writeErr
	}
	r, err := s.lock.read(ctx, timeout)
	switch {
	case !errors.Is(err, cell.ErrRefused):
		return r, err
	case changed:
		return r, nil
	}
	return r, errors.New(err.Error()) // no refusal in the caller's sense, since writes are accepted
}

// write puts the run's next marker in place of what r found.
func (s *session) write(
	ctx context.Context, r snapshot, landBy time.Time, timeout time.Duration,
) (cell.Receipt, error) {
	h := s.holder
	if r.isOwn(h.ID) {
		s.lock.beat = max(s.lock.beat, r.meta.Beat)
	}
	s.lock.beat = max(s.lock.beat, s.writes.Beat) + 1
	m := metadataOf(h, s.lock.beat)
	m.Stamp, m.LandBy = r.Now.UTC(), landBy.UTC()
	now := r.Now
	if now.IsZero() {
		now = time.Now()
	}
	info := Info{
		ID: h.ID, Operation: m.Operation, Info: infoText(h, now), Who: clip(h.Who), Version: "lockd",
		Created: s.created.UTC(), Path: s.lock.Cell.Describe().Path,
	}
	s.last = writeAttempt{meta: m, content: encode(info, m), began: r.sent}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	receipt, err := s.lock.Cell.Swap(ctx, r.Version, s.last.content)
	if err != nil {
		return receipt, s.lock.failed("writing", err)
	}
	return receipt, nil
}

// confirm records that the last write landed, no later than receipt.Now. This is what moves SafeUntil on.
func (s *session) confirm(receipt cell.Receipt) {
	s.writes.Version, s.writes.Beat = receipt.Version, s.last.meta.Beat
	if !receipt.Now.IsZero() {
		// Nobody can take over before this write is a TTL old, and it landed no sooner than earliest.
		earliest := receipt.Now.Add(-time.Since(s.last.began) - cell.Resolution)
		s.writes.LandBy = later(earliest.Add(s.holder.TTL), receipt.Now.Add(cell.Resolution))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost == nil {
		s.renewed = s.last.began
	}
}
