package marker

import (
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// requestWindow is for a service that may ignore a request's condition. There a request counts only if it lands this
// soon after the read that it is based on. A longer window suits slower links, and keeps a successor waiting longer.
const requestWindow = 2 * time.Second

// safeUntil is when the tool must be halted, given when the last renewal that succeeded began. The tenth that is
// left over covers the halt itself, and clocks that run at different rates.
func safeUntil(began time.Time, ttl time.Duration) time.Time { return began.Add(ttl / 10 * 9) }

// firstSeen is when a waiter first saw a marker at its current beat. It dates a marker whose service tells no time.
type firstSeen struct {
	id    string
	beat  uint64
	since time.Time
}

// update restarts the count if r shows another marker or another beat.
func (w firstSeen) update(r snapshot) firstSeen {
	if w.id == r.meta.ID && w.beat == r.meta.Beat {
		return w
	}
	return firstSeen{r.meta.ID, r.meta.Beat, r.answered}
}

// freshFor is how much longer a marker keeps others out if it is not renewed. It is stale once that is not positive.
// Only one clock is used: the service's if it tells the marker's age, and else the waiter's.
func freshFor(r snapshot, w firstSeen) time.Duration {
	if r.timed() {
		return r.written().Add(r.ttl() + cell.Resolution).Sub(r.Now)
	}
	return r.ttl() - r.sent.Sub(w.since)
}

// sameName reports whether the marker's lease is on the same name and store as the run's own, so that the run's daemon
// knows it.
func sameName(m metadata, own leaser.LeaseID) bool {
	return m.Lease != "" && m.Store == own.Store && m.Name == own.Name
}

// provesExit reports whether an ending proves that the run has gone. One whose lease expired or was revoked may go on.
func provesExit(e *lease.Ended) bool {
	return e != nil && (e.End == lease.EndCrashed || e.End == lease.EndReleased)
}

// leaseOver reports whether a format 1 marker's lease, which is not among the live ones, has ended. The daemon may
// have forgotten that, but a lease that was granted before the run's own cannot be yet to come.
func leaseOver(m metadata, own leaser.LeaseID, ended *lease.Ended) bool {
	return m.Token < own.Token || ended != nil
}

// opReap is the operation of a run that holds a lock only in order to remove it.
const opReap = "reap"

// needsNote reports whether a dead run may have left work that the state does not list.
func needsNote(e lease.Ended) bool { return e.End != lease.EndReleased && Writes(e.Operation) }

// Writes reports whether a run with that operation leaves an unclean ending if it dies.
func Writes(operation string) bool { return operation != lease.OperationPlan && operation != opReap }

// landBy is the latest that a renewal based on r may land, by the service's clock.
//
// Some services, such as MinIO, let a conditional write create a missing lock. A renewal that is delayed could then
// land after another run has taken the lock over and released it, and its sender would never learn of that run.
//
// Two times rule that out, and the later one counts. Nobody takes the lock over until a TTL after its last write. And
// r still shows the marker, so any takeover comes after r, and holds the lock for more than a requestWindow.
func landBy(r snapshot) time.Time {
	if !r.timed() {
		return time.Time{}
	}
	return later(r.written().Add(r.ttl()), r.Now.Add(requestWindow))
}

// writeLog is what a run knows of its own writes. It tells the run's marker from a late copy that recreated it.
type writeLog struct {
	// Version and Beat are those of the last write that is known to have landed.
	Version cell.Version
	Beat    uint64
	// LandBy is a time of the service's before which nobody can have taken the lock over.
	LandBy time.Time
}

// heldThroughout reports whether the run's own marker, which r shows, has been in the cell ever since the run took it.
func heldThroughout(r snapshot, writes writeLog, conditionalSwap bool) bool {
	switch {
	case r.meta.Beat < writes.Beat:
		// This is a delayed copy of an older write. Its condition was out of date, so the service can have accepted it
		// only by creating a missing lock: the run's marker had been removed.
		return false
	case conditionalSwap && r.meta.Beat > writes.Beat:
		return true
	}
	return inTime(r.Written, later(writes.LandBy, r.meta.LandBy))
}

// inTime takes a zero limit for none.
func inTime(landed, limit time.Time) bool { return limit.IsZero() || !landed.After(limit) }

// deleteBy is the latest that a delete based on r may land, where the service ignores its version. That is before the
// marker can be stale, and within the requestWindow that a successor waits out when its daemon knows that the run has
// exited.
func deleteBy(r snapshot) time.Time {
	if r.Now.IsZero() {
		return time.Time{}
	}
	limit := r.Now.Add(requestWindow)
	if r.kind != format2 || !r.timed() {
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
