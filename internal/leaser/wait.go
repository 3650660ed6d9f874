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
	// The pause between looks at a lock that another has grows from the first to the second.
	firstPause, longestPause = 100 * time.Millisecond, 2 * time.Second
	// reminder is how often a waiter says again whom it waits for.
	reminder = time.Minute
)

// waitReport tells a waiter's user whom it waits for, when that changes and every so often.
type waitReport struct {
	say  func(format string, args ...any)
	name string
	// last is what the last line was about.
	last   []string
	lastAt time.Time
}

func (r *waitReport) shown() bool { return r.last != nil }

func (r *waitReport) due(about ...string) bool {
	if slices.Equal(about, r.last) && time.Since(r.lastAt) < reminder {
		return false
	}
	r.last, r.lastAt = about, time.Now()
	return true
}

func (r *waitReport) inQueue(w client.Waiting) {
	about := []string{strconv.Itoa(w.Place), strconv.FormatBool(w.Freeze != nil)}
	for _, h := range w.Holders {
		about = append(about, h.ID)
	}
	switch {
	case !r.due(about...):
	case w.Err != nil:
		r.say("still waiting for %s: %v", r.name, w.Err)
	case w.Freeze != nil:
		r.say("waiting: %s", describe.Frozen(r.name, *w.Freeze, time.Now()))
	default:
		r.say("waiting at place %d in the queue; %s", w.Place, describe.Holders(r.name, w.Holders, time.Now()))
	}
}

// awaitLock polls until it has the lock, or until has passed, when it returns the last [*Busy].
func awaitLock(ctx context.Context, lock Lock, holder Holder, until time.Time, report *waitReport) (Session, error) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		session, err := lock.Take(ctx, holder)
		busy, isBusy := errors.AsType[*Busy](err)
		left := time.Until(until)
		if !isBusy || left <= 0 {
			return session, err
		}
		if report.due(busy.Holder) {
			report.say("waiting: %v", err)
		}
		wait := pause/2 + rand.N(pause/2) // out of step with the others who wait
		if busy.RetryIn > 0 {
			wait = min(wait, busy.RetryIn+rand.N(firstPause))
		}
		select {
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		case <-time.After(min(wait, left)):
		}
	}
}
