package marker

import (
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// deadRun is how a marker's run ended, and how that is known.
type deadRun struct {
	end     lease.End
	because string
	// stale is set if the marker was not renewed in time. Its run may only be paused, and may yet send requests.
	stale bool
}

// StaleDetail is the detail of the ending of a run whose lock went stale.
const StaleDetail = "it was not renewed within its TTL"

// daemonTimeout bounds the question whether a run has exited. With no answer, the waiter waits for the TTL.
const daemonTimeout = 3 * time.Second

// judge decides whether another run's lock may be taken over. If so it returns how that run died, and else
// [*leaser.Busy] or another error.
func (l *Marker) judge(ctx context.Context, h leaser.Holder, r snapshot) (deadRun, error) {
	daemonKnowsLease := h.Daemon != nil && sameName(r.meta, h.Lease)
	switch {
	case r.kind == format1 && daemonKnowsLease:
		return l.judgeByLease(ctx, h, r)
	case r.kind == format1 && h.Daemon != nil:
		return deadRun{}, busyUnknown(l.address(), r, "it was written under a lease that this lockd did not grant")
	case r.kind != format2:
		return deadRun{}, busyUnknown(l.address(), r, whyUnknown(r.kind))
	}
	l.firstSeen = l.firstSeen.update(r)
	left := freshFor(r, l.firstSeen)
	ownLease := sameName(r.meta, h.Lease) && r.meta.Lease == h.Lease.ID
	if daemonKnowsLease && !ownLease && l.exitedID != r.meta.ID {
		err := l.askDaemonForExit(ctx, h, r, left > 0)
		if err != nil {
			return deadRun{}, err
		}
	}
	switch {
	case left <= 0 && l.exitedID == r.meta.ID:
		return deadRun{end: l.exitedRun.end, because: l.exitedRun.because, stale: true}, nil
	case left <= 0:
		return deadRun{end: lease.EndExpired, because: StaleDetail, stale: true}, nil
	case l.exitedID == r.meta.ID:
		return l.exitedRun, nil
	case ownLease:
		return deadRun{}, errOwnRun(l.address())
	}
	return deadRun{}, busyFresh(l.address(), r, left)
}

// askDaemonForExit sets exitedID and exitedRun if the daemon knows that the marker's run has exited.
func (l *Marker) askDaemonForExit(ctx context.Context, h leaser.Holder, r snapshot, fresh bool) error {
	asking, cancel := context.WithTimeout(ctx, daemonTimeout)
	defer cancel()
	ended, err := h.Daemon.Ended(asking, func(e lease.Ended) bool { return e.ID == r.meta.Lease })
	if err != nil || !provesExit(ended) {
		return ctx.Err() // the marker's age will decide
	}
	if fresh && l.mayIgnoreConditions() {
		err = l.waitOutWindow(ctx) // the run may have sent a delete just before it went
		if err != nil {
			return err
		}
	}
	l.exitedID = r.meta.ID
	l.exitedRun = deadRun{end: ended.End, because: "its lease has ended as " + string(ended.End)}
	return nil
}

// waitOutWindow returns once no request that was sent before the call can still land, or the cell is empty.
func (l *Marker) waitOutWindow(ctx context.Context) error {
	r, err := l.read(ctx, maxCallTime)
	if err == nil && r.Now.IsZero() {
		return sleep(ctx, requestWindow)
	}
	limit := r.Now.Add(requestWindow)
	for err == nil && r.kind != free && !r.Now.After(limit) {
		err = sleep(ctx, max(limit.Sub(r.Now), minRetry))
		if err == nil {
			r, err = l.read(ctx, maxCallTime)
		}
	}
	return err
}

// judgeByLease is for format 1, which has no heartbeat.
func (l *Marker) judgeByLease(ctx context.Context, h leaser.Holder, r snapshot) (deadRun, error) {
	if r.meta.Lease == h.Lease.ID {
		return deadRun{}, errOwnRun(l.address())
	}
	live, err := h.Daemon.Live(ctx)
	if err != nil {
		return deadRun{}, err
	}
	holder := slices.IndexFunc(live, func(other lease.Lease) bool { return other.ID == r.meta.Lease })
	if holder >= 0 {
		return deadRun{}, busyShared(l.address(), r, live[holder])
	}
	ended, err := h.Daemon.Ended(ctx, func(e lease.Ended) bool { return e.ID == r.meta.Lease })
	if err != nil {
		return deadRun{}, err
	}
	if !leaseOver(r.meta, h.Lease, ended) {
		return deadRun{}, busyUnknown(l.address(), r, "it was written under a later lease than this run's")
	}
	dead := deadRun{end: lease.EndExpired, because: "its lease has ended"}
	if ended != nil {
		dead.end = ended.End
	}
	return dead, nil
}

// ending describes the dead run. It was last known to live when it last wrote.
func (d deadRun) ending(name string, r snapshot) lease.Ended {
	ended := lease.Ended{Lease: r.run(name), End: d.end, EndedAt: time.Now(), Detail: d.because}
	if r.kind == format2 && r.timed() {
		ended.EndedAt = ended.EndedAt.Add(-max(r.Now.Sub(r.written()), 0))
	}
	return ended
}
