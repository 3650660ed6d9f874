package marker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// maxAttempts bounds how often Take starts again because the lock changed under it, or a write failed.
	maxAttempts = 6
	// undoTimeout bounds the removal of a marker that a failed Take may have written.
	undoTimeout = 10 * time.Second
)

// Take implements [leaser.Lock].
func (l *Marker) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	s, err := l.take(ctx, h)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (l *Marker) take(ctx context.Context, h leaser.Holder) (*session, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	// The note is read while the marker is written, so that it costs no round trip of its own.
	var awaitNote func(time.Duration) noteResult
	if !l.contended {
		awaitNote = startReadNote(ctx, l.Cell)
	}
	a, err := l.acquire(ctx, h)
	switch {
	case err != nil:
		return nil, err
	case a.noted != nil:
		a.noteRead.note = noteOf(*a.noted)
	case l.contended:
		// The last holder may have left a note since the first read.
		awaitNote = startReadNote(ctx, l.Cell)
		a.noteRead = awaitNote(noteTimeout)
	default:
		a.noteRead = awaitNote(noteTimeout)
	}
	a.noteRead.warnIfUnread(h)
	return a.session, nil
}

// acquire writes the run's marker and starts its renewals.
func (l *Marker) acquire(ctx context.Context, h leaser.Holder) (*acquisition, error) {
	if h.ID == "" || h.TTL <= 0 || h.TTL > lease.MaxTTL {
		return nil, fmt.Errorf("a run needs an ID, and a TTL of at most %s", describe.Span(lease.MaxTTL))
	}
	described := l.Cell.Describe()
	cached := false
	if !described.ConditionalSwap && !l.conditionsTested {
		cached = hasCachedPass(described.Server)
	}
	l.conditionsTested = l.conditionsTested || described.ConditionalSwap || cached
	a := &acquisition{session: l.newSession(h)}
	err := a.run(ctx)
	if isUnsupported(err) {
		err = &leaser.Unsupported{Reason: err.Error()}
	}
	if err != nil {
		return nil, a.undo(ctx, err)
	}
	a.start(cached)
	return a, nil
}

// acquisition is one call of Take.
type acquisition struct {
	*session
	// mayHaveWritten is set if a marker of this run's may be in the cell.
	mayHaveWritten bool
	// replaced is the dead run whose marker the last write was to replace, and noted the last one that got a note.
	replaced, noted *lease.Ended
	noteErr         error
}

var errTooSlow = errors.New("the service answers too slowly for the run's TTL; raise --ttl")

// run reads, judges and writes, and starts again if the lock changes meanwhile or the write fails.
func (a *acquisition) run(ctx context.Context) (err error) {
	for attempt := range maxAttempts {
		var r snapshot
		r, err = a.readIfNeeded(ctx, attempt == 0)
		// S3 refuses the read of a missing key to a role that may not list the bucket, so try the write all the same.
		refused := errors.Is(err, cell.ErrRefused)
		if err != nil && !refused {
			return err
		}
		readErr := err
		err = a.prepareToReplace(ctx, r)
		if err != nil {
			return err
		}
		err = a.writeMarker(ctx, r)
		switch {
		case err == nil:
			if a.replaced != nil {
				say(a.holder, "replaced the lock that %s left in %s, as %s",
					describe.Holder(a.replaced.Lease), a.lock.address(), a.replaced.Detail)
			}
			return nil
		case isUnsupported(err), errors.Is(err, cell.ErrRefused):
			return err
		case errors.Is(err, cell.ErrChanged):
			a.lock.contended = true
			err = cmp.Or[error](readErr, busyChanging(a.lock.address()))
		case attempt > 0:
			_ = sleep(ctx, backoff(attempt)) // if the context has ended, the next call says so
		}
	}
	return err
}

// readIfNeeded skips the read, and reports a free cell, if that is likely and the service is known to refuse the write
// otherwise.
func (a *acquisition) readIfNeeded(ctx context.Context, first bool) (snapshot, error) {
	if first && a.lock.conditionsTested && !a.lock.contended {
		return snapshot{sent: time.Now()}, nil
	}
	r, err := a.lock.read(ctx, maxCallTime)
	if err == nil {
		a.mayHaveWritten = r.isOwn(a.holder.ID)
	}
	return r, err
}

// prepareToReplace returns nil if what r found may be written over. If that is a dead run's marker, it writes the note
// of that run's unclean ending.
func (a *acquisition) prepareToReplace(ctx context.Context, r snapshot) error {
	if r.kind == free {
		a.replaced = nil
		return nil
	}
	if r.isOwn(a.holder.ID) {
		return a.lock.waitOutOwnDelete(ctx)
	}
	a.lock.contended = true
	dead, err := a.lock.judge(ctx, a.holder, r)
	if err != nil {
		return err
	}
	a.lock.replacedStale = a.lock.replacedStale || dead.stale
	a.replaced = new(dead.ending(a.lock.Cell.Describe().Name, r))
	if needsNote(*a.replaced) && (a.noted == nil || a.noted.ID != a.replaced.ID) {
		// The note goes first: once the marker is replaced, nothing else remembers the dead run.
		a.noteErr = noteEnding(ctx, a.holder, a.lock.Cell, *a.replaced)
		a.noted = a.replaced
	}
	return nil
}

// waitOutOwnDelete waits until a delete that an earlier Take sent can no longer land. It could otherwise remove the
// marker once the run counts on it again.
func (l *Marker) waitOutOwnDelete(ctx context.Context) error {
	if !l.deleteInFlight {
		return nil
	}
	err := l.waitOutWindow(ctx)
	l.deleteInFlight = err != nil
	return err
}

// writeMarker writes the run's marker over what r found, unless r shows that the last write has landed after all.
func (a *acquisition) writeMarker(ctx context.Context, r snapshot) error {
	landed := cell.Receipt{Version: r.Version, Now: r.Now}
	if !a.last.is(r) || time.Since(a.last.began) > a.holder.TTL/2 {
		var err error
		landed, err = a.write(ctx, r, time.Time{}, a.callTimeout(2))
		certain := errors.Is(err, cell.ErrRefused) || errors.Is(err, cell.ErrUnsupported)
		a.mayHaveWritten = a.mayHaveWritten || !certain
		if err != nil {
			return err
		}
	}
	a.confirm(landed)
	if a.lock.replacedStale {
		a.delayDelete(landed.Now)
	}
	if !a.lock.conditionsTested {
		err := a.test(ctx)
		if err != nil {
			return err
		}
		a.lock.conditionsTested = true
		cachePass(a.lock.Cell.Describe().Server)
	}
	if !a.safe() {
		return fmt.Errorf("taking %s: %w", a.lock.address(), errTooSlow)
	}
	return nil
}

// undo removes the marker that a failed Take may have written, and returns what Take is to return.
func (a *acquisition) undo(ctx context.Context, failure error) error {
	if !a.mayHaveWritten {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
	defer cancel()
	r, err := a.lock.read(ctx, a.callTimeout(2))
	if err != nil || !r.isOwn(a.holder.ID) {
		return failure
	}
	if a.lock.replacedStale {
		a.delayDelete(r.Now)
	}
	err = a.remove(ctx, r)
	if err != nil {
		// Whatever the failure was, the tool's own locking would now meet this marker.
		return fmt.Errorf("%s; %w", failure.Error(), err)
	}
	return failure
}
