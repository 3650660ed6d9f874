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
	// rounds bounds how often Take starts again because the lock changed under it, or a write failed.
	rounds = 6
	// longestUndo bounds the removal of a marker that a failed Take may have written.
	longestUndo = 10 * time.Second
)

// Take implements [leaser.Lock].
func (l *Lock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	s, err := l.take(ctx, h)
	if err != nil {
		return nil, err
	}
	return s, nil
}

func (l *Lock) take(ctx context.Context, h leaser.Holder) (*session, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var note func(time.Duration) memory
	if !l.contended {
		note = recall(ctx, l.Cell)
	}
	t, err := l.acquire(ctx, h)
	switch {
	case err != nil:
		return nil, err
	case t.noted != nil:
		t.memory.note = noteOf(*t.noted)
	case l.contended:
		t.memory = recall(ctx, l.Cell)(longestNote) // the last holder may have left a note since the first look
	default:
		t.memory = note(longestNote)
	}
	t.memory.explain(h)
	return t.session, nil
}

// acquire writes the run's marker and starts its renewals.
func (l *Lock) acquire(ctx context.Context, h leaser.Holder) (*taking, error) {
	if h.ID == "" || h.TTL <= 0 || h.TTL > lease.MaxTTL {
		return nil, fmt.Errorf("a run needs an ID, and a TTL of at most %s", describe.Span(lease.MaxTTL))
	}
	described := l.Cell.Describe()
	remembered := !described.SureSwap && !l.tested && passedBefore(described.Server)
	l.tested = l.tested || described.SureSwap || remembered
	t := &taking{session: l.newSession(h)}
	err := t.run(ctx)
	if untrusted(err) {
		err = &leaser.Unsupported{Reason: err.Error()}
	}
	if err != nil {
		return nil, t.undo(ctx, err)
	}
	t.start(remembered)
	return t, nil
}

// taking is one call of Take.
type taking struct {
	*session
	// mayLie is set if a marker of this run's may be in the cell.
	mayLie bool
	// replaced is the dead run whose marker the last write was to replace, and noted the last one that got a note.
	replaced, noted *lease.Ended
	noteErr         error
}

var errTooSlow = errors.New("the service answers too slowly for the run's TTL; raise --ttl")

func (t *taking) run(ctx context.Context) (err error) {
	for round := range rounds {
		var r reading
		r, err = t.survey(ctx, round == 0)
		hidden := errors.Is(err, cell.ErrRefused) // which is what S3 says of a missing key to one who may not list
		if err != nil && !hidden {
			return err
		}
		unread := err
		err = t.makeWay(ctx, r)
		if err != nil {
			return err
		}
		err = t.claim(ctx, r)
		switch {
		case err == nil:
			if t.replaced != nil {
				say(t.holder, "replaced the lock that %s left in %s, as %s",
					describe.Holder(t.replaced.Lease), t.lock.address(), t.replaced.Detail)
			}
			return nil
		case untrusted(err), errors.Is(err, cell.ErrRefused):
			return err
		case errors.Is(err, cell.ErrChanged):
			t.lock.contended = true
			err = cmp.Or[error](unread, busyChanging(t.lock.address()))
		case round > 0:
			_ = sleep(ctx, backoff(round)) // if the context has ended, the next call says so
		}
	}
	return err
}

// survey reads the cell, unless it is likely to be empty and the service is known to refuse the write if it is not.
func (t *taking) survey(ctx context.Context, first bool) (reading, error) {
	if first && t.lock.tested && !t.lock.contended {
		return reading{sent: time.Now()}, nil
	}
	r, err := t.lock.read(ctx, longestCall)
	if err == nil {
		t.mayLie = r.isOwn(t.holder.ID)
	}
	return r, err
}

// makeWay returns nil if what r found may be written over.
func (t *taking) makeWay(ctx context.Context, r reading) error {
	if r.kind == free {
		t.replaced = nil
		return nil
	}
	if r.isOwn(t.holder.ID) {
		return t.lock.outliveOwnDelete(ctx)
	}
	t.lock.contended = true
	dead, err := t.lock.judge(ctx, t.holder, r)
	if err != nil {
		return err
	}
	t.lock.displaced = t.lock.displaced || dead.lapsed
	t.replaced = new(dead.ending(t.lock.Cell.Describe().Name, r))
	if needsNote(*t.replaced) && (t.noted == nil || t.noted.ID != t.replaced.ID) {
		// The note goes first: once the marker is replaced, nothing else remembers the dead run.
		t.noteErr = remember(ctx, t.holder, t.lock.Cell, *t.replaced)
		t.noted = t.replaced
	}
	return nil
}

// outliveOwnDelete keeps a marker that an earlier Take tried to remove from vanishing once it counts again.
func (l *Lock) outliveOwnDelete(ctx context.Context) error {
	if !l.deleting {
		return nil
	}
	err := l.waitOutWindow(ctx)
	l.deleting = err != nil
	return err
}

// claim writes the run's marker over what r found, unless r shows that the last attempt has landed after all.
func (t *taking) claim(ctx context.Context, r reading) error {
	landed := cell.Receipt{Version: r.Version, Now: r.Now}
	if !t.last.is(r) || time.Since(t.last.began) > t.holder.TTL/2 {
		var err error
		landed, err = t.write(ctx, r, time.Time{}, t.patience(2))
		certain := errors.Is(err, cell.ErrRefused) || errors.Is(err, cell.ErrUnsupported)
		t.mayLie = t.mayLie || !certain
		if err != nil {
			return err
		}
	}
	t.confirm(landed)
	if t.lock.displaced {
		t.keepPast(landed.Now)
	}
	if !t.lock.tested {
		err := t.test(ctx)
		if err != nil {
			return err
		}
		t.lock.tested = true
		notePassed(t.lock.Cell.Describe().Server)
	}
	if !t.safe() {
		return fmt.Errorf("taking %s: %w", t.lock.address(), errTooSlow)
	}
	return nil
}

// undo removes the marker that a failed Take may have written, and returns what Take is to return.
func (t *taking) undo(ctx context.Context, failure error) error {
	if !t.mayLie {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestUndo)
	defer cancel()
	r, err := t.lock.read(ctx, t.patience(2))
	if err != nil || !r.isOwn(t.holder.ID) {
		return failure
	}
	if t.lock.displaced {
		t.keepPast(r.Now)
	}
	err = t.remove(ctx, r)
	if err != nil {
		// Whatever the failure was, the tool's own locking would now meet this marker.
		return fmt.Errorf("%s; %w", failure.Error(), err)
	}
	return failure
}
