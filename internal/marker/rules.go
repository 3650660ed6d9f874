package marker

import (
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// window is how long after the read that it rests on a request still counts, on a service that may not honour its
// condition. A wider one suits slower links, and keeps a successor waiting longer.
const window = 2 * time.Second

// safeUntil is when the tool must be paused, given when the last renewal that succeeded began. The tenth that is
// left over covers the pausing itself, and clocks that run at different rates.
func safeUntil(began time.Time, ttl time.Duration) time.Time { return began.Add(ttl / 10 * 9) }

// watch is a waiter's first sight of one beat of a marker.
type watch struct {
	id    string
	beat  uint64
	since time.Time
}

// after returns the watch once r has been seen too.
func (w watch) after(r reading) watch {
	if w.id == r.mark.ID && w.beat == r.mark.Beat {
		return w
	}
	return watch{r.mark.ID, r.mark.Beat, r.answered}
}

// freshFor is how much longer a marker keeps others out if it is not renewed. It is stale once that is not positive.
// Only one clock is used: the service's if it tells the marker's age, and else the waiter's.
func freshFor(r reading, w watch) time.Duration {
	if r.timed() {
		return r.written().Add(r.ttl() + cell.Resolution).Sub(r.Now)
	}
	return r.ttl() - r.sent.Sub(w.since)
}

// sameName reports whether the run's daemon is the one that can answer for the marker's lease.
func sameName(m mark, own leaser.LeaseID) bool {
	return m.Lease != "" && m.Store == own.Store && m.Name == own.Name
}

// vouches reports whether an ending proves that the run has gone. One whose lease expired or was revoked may go on.
func vouches(e *lease.Ended) bool {
	return e != nil && (e.End == lease.EndCrashed || e.End == lease.EndReleased)
}

// leaseOver reports whether a format 1 marker's lease, which is not among the live ones, has ended. The daemon may
// have forgotten that, but a lease that was granted before the run's own cannot be yet to come.
func leaseOver(m mark, own leaser.LeaseID, ended *lease.Ended) bool {
	return m.Token < own.Token || ended != nil
}

// opReap is the operation of a run that holds a lock only in order to remove it.
const opReap = "reap"

// needsNote reports whether a dead run may have left work that the state does not list.
func needsNote(e lease.Ended) bool { return e.End != lease.EndReleased && Writes(e.Operation) }

// Writes reports whether a run with that operation leaves an unclean ending if it dies.
func Writes(operation string) bool { return operation != lease.OperationPlan && operation != opReap }

// landBy is the latest that a renewal which rests on r may land. Where a conditional write creates a missing lock,
// a late one could follow the whole of a successor's run, and hide it. But no successor starts before the marker is
// stale or before r was read, and each keeps its own marker for more than a window.
func landBy(r reading) time.Time {
	if !r.timed() {
		return time.Time{}
	}
	return later(r.written().Add(r.ttl()), r.Now.Add(window))
}

// trail is what a run knows of its own writes, by which it tells its marker from a copy that came back.
type trail struct {
	// Version and Beat are those of the last write that is known to have landed.
	Version cell.Version
	Beat    uint64
	// LandBy is a time of the service's before which nobody can have taken the lock over.
	LandBy time.Time
}

// unbroken reports whether the run's own marker has lain in the cell ever since the run took it.
func unbroken(r reading, t trail, sureSwap bool) bool {
	switch {
	case r.mark.Beat < t.Beat:
		return false // an earlier attempt can only have landed in an empty cell
	case sureSwap && r.mark.Beat > t.Beat:
		return true
	}
	return inTime(r.Written, later(t.LandBy, r.mark.LandBy))
}

func inTime(landed, limit time.Time) bool { return limit.IsZero() || !landed.After(limit) }

// deleteBy is the latest that a delete which rests on r may land, where the service ignores its version: before the
// marker can be stale, and within the window that a successor waits out when the daemon vouches for a death.
func deleteBy(r reading) time.Time {
	if r.Now.IsZero() {
		return time.Time{}
	}
	limit := r.Now.Add(window)
	if r.kind != beating || !r.timed() {
		return limit
	}
	fresh := r.written().Add(max(r.ttl().Truncate(cell.Resolution), cell.Resolution))
	if fresh.Before(limit) {
		return fresh
	}
	return limit
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
