// Package marker makes a backend's own lock a lease: the holder renews it, and once it has not been renewed for a
// TTL the next run takes it over. docs/internals/marker.md gives the format, and the reason for each rule.
//
// No two runs are ever both before their [leaser.LockStatus.SafeUntil], whatever is paused, lost or late, provided that
// the service's clock does not leap ahead and that nobody removes a live run's lock by hand. The backend does not
// fence writes: halting the tool in time is the caller's job.
package marker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
)

// Lock is the marker in one cell, for one run. It is a [leaser.Lock] and an [Entry].
type Lock struct {
	Cell cell.Cell

	// The rest is what one call of Take leaves for the next.
	beat  uint64
	watch watch
	// contended is set once the cell was found taken, and tested once the service is known to honour conditions.
	contended, tested bool
	// displaced is set once the run has tried to take over from one that may only be paused.
	displaced bool
	// deleting is set once it has sent a delete that may hit whatever lies in the cell.
	deleting bool
	// vouched is the marker's ID and the ending of a run that the daemon says has gone.
	vouched struct {
		id  string
		end death
	}
}

// New returns the lock that is held in the tool's place. Several cells are taken in order, under one ID.
func New(cells ...cell.Cell) leaser.Lock {
	if len(cells) == 1 {
		return &Lock{Cell: cells[0]}
	}
	return several(locksIn(cells))
}

func locksIn(cells []cell.Cell) []*Lock {
	locks := make([]*Lock, len(cells))
	for i, c := range cells {
		locks[i] = &Lock{Cell: c}
	}
	return locks
}

// longestCall bounds a call where the TTL does not. The first may have to fetch credentials.
const longestCall = time.Minute

// read returns a reading with its times also when it fails.
func (l *Lock) read(ctx context.Context, limit time.Duration) (reading, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	sent := time.Now()
	lock, err := l.Cell.Read(ctx)
	if err != nil {
		return reading{sent: sent, answered: time.Now()}, l.failed("reading", err)
	}
	r := parse(lock)
	r.sent, r.answered = sent, time.Now()
	return r, nil
}

// needsWindows reports whether the service may ignore some condition, so that late requests must be waited out.
func (l *Lock) needsWindows() bool {
	described := l.Cell.Describe()
	return !described.SureSwap || !described.SureDelete
}

// failed names the lock in an error of its cell, unless the cell has.
func (l *Lock) failed(doing string, err error) error {
	if strings.Contains(err.Error(), l.address()) {
		return err
	}
	return fmt.Errorf("%s %s: %w", doing, l.address(), err)
}

func (l *Lock) address() string { return l.Cell.Describe().Address }

func say(h leaser.Holder, format string, args ...any) {
	if h.Say != nil {
		h.Say(format, args...)
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return nil
	}
}

// backoff is the pause after so many failures in a row.
func backoff(failures int) time.Duration {
	return min(50*time.Millisecond<<min(failures, 8), 2*time.Second)
}
