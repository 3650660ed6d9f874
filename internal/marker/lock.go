package marker

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/leaser"
)

// Marker takes, inspects or reaps the lock in one cell, for one run. It is a [leaser.Lock] and an [Entry].
type Marker struct {
	Cell cell.Cell

	// The other fields carry over from one call of Take to the next.

	// beat is that of the run's last write.
	beat      uint64
	firstSeen firstSeen
	// contended is set once the cell was found taken.
	contended bool
	// conditionsTested is set once the service is known to honour the conditions of writes.
	conditionsTested bool
	// replacedStale is set once the run has tried to replace a stale marker, whose holder may only be paused.
	replacedStale bool
	// deleteInFlight is set once the run has sent a delete that the service may apply to any version.
	deleteInFlight bool
	// exitedID is the ID of a marker whose run the daemon knows to have exited, and exitedRun is how that run ended.
	exitedID  string
	exitedRun deadRun
}

// Target returns the usual way to lock a state by its cell: lockd holds the marker in the tool's place, unless the
// command locks for itself.
func Target(r driver.Request, c cell.Cell) driver.Target {
	target := driver.Target{Name: c.Describe().Name, Lock: New(c), ReplacesLock: true, Check: Check(c)}
	if r.ToolLocks {
		target.Lock, target.ReplacesLock = ForTool(c), false
	}
	return target
}

// New returns the lock that is held in the tool's place. Several cells are taken in order, under one ID.
func New(cells ...cell.Cell) leaser.Lock {
	if len(cells) == 1 {
		return &Marker{Cell: cells[0]}
	}
	return multiLock(locksIn(cells))
}

func locksIn(cells []cell.Cell) []*Marker {
	locks := make([]*Marker, len(cells))
	for i, c := range cells {
		locks[i] = &Marker{Cell: c}
	}
	return locks
}

// maxCallTime bounds a call whose timeout does not follow from the TTL. The first may have to fetch credentials.
const maxCallTime = time.Minute

// read sets the snapshot's local times even when it fails.
func (l *Marker) read(ctx context.Context, limit time.Duration) (snapshot, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	sent := time.Now()
	record, err := l.Cell.Read(ctx)
	if err != nil {
		return snapshot{sent: sent, answered: time.Now()}, l.failed("reading", err)
	}
	r := parse(record)
	r.sent, r.answered = sent, time.Now()
	return r, nil
}

// mayIgnoreConditions reports whether the service may ignore some condition, so that late requests must be waited out.
func (l *Marker) mayIgnoreConditions() bool {
	described := l.Cell.Describe()
	return !described.ConditionalSwap || !described.ConditionalDelete
}

// failed adds the lock's address to an error of its cell, unless that has it already.
func (l *Marker) failed(doing string, err error) error {
	if strings.Contains(err.Error(), l.address()) {
		return err
	}
	return fmt.Errorf("%s %s: %w", doing, l.address(), err)
}

func (l *Marker) address() string { return l.Cell.Describe().Address }

func say(h leaser.Holder, format string, args ...any) {
	if h.Say != nil {
		h.Say(format, args...)
	}
}
