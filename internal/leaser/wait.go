package leaser

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/client"
)

const (
	// The wait between attempts on a busy lock doubles from firstRetry up to maxRetry.
	firstRetry, maxRetry = 100 * time.Millisecond, 2 * time.Second
	// reminderInterval is how often a waiter says again whom it waits for.
	reminderInterval = time.Minute
)

// waitReporter tells a waiter's user whom it waits for, when that changes and every so often.
type waitReporter struct {
	say  func(format string, args ...any)
	name string
	// last is what the last line was about.
	last   []string
	lastAt time.Time
}

func (r *waitReporter) shown() bool { return r.last != nil }

// shouldReport returns true, and records the report, if its subject has changed or a reminder is due.
func (r *waitReporter) shouldReport(about ...string) bool {
	if slices.Equal(about, r.last) && time.Since(r.lastAt) < reminderInterval {
		return false
	}
	r.last, r.lastAt = about, time.Now()
	return true
}

func (r *waitReporter) inQueue(w client.Waiting) {
	about := []string{strconv.Itoa(w.Place), strconv.FormatBool(w.Freeze != nil)}
	for _, h := range w.Holders {
		about = append(about, h.ID)
	}
	due := r.shouldReport(about...)
	if !due {
		return
	}
	switch {
	case w.Err != nil:
		r.say("still waiting for %s: %v", r.name, w.Err)
	case w.Freeze != nil:
		r.say("waiting: %s", describe.Frozen(r.name, *w.Freeze, time.Now()))
	default:
		r.say("waiting at place %d in the queue; %s", w.Place, describe.Holders(r.name, w.Holders, time.Now()))
	}
}

// awaitLock polls until it has the lock. Once until has passed, it returns the last [*Busy].
func awaitLock(ctx context.Context, lock Lock, holder Holder, until time.Time, report *waitReporter) (Session, error) {
	for pause := firstRetry; ; pause = min(2*pause, maxRetry) {
		session, err := lock.Take(ctx, holder)
		busy, isBusy := errors.AsType[*Busy](err)
		left := time.Until(until)
		if !isBusy || left <= 0 {
			return session, err
		}
		due := report.shouldReport(busy.Holder)
		if due {
			report.say("waiting: %v", err)
		}
		wait := pause/2 + rand.N(pause/2) // jitter, so that waiters do not retry together
		if busy.RetryIn > 0 {
			wait = min(wait, busy.RetryIn+rand.N(firstRetry))
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(min(wait, left)):
		}
	}
}
