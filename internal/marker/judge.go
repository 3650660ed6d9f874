package marker

import (
	"context"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// death is how a marker's run ended, and how that is known.
type death struct {
	end     lease.End
	because string
	// lapsed is set if only time says so, and the run may yet wake.
	lapsed bool
}

// Lapsed is the detail of the ending of a run whose lock went stale.
const Lapsed = "it was not renewed within its TTL"

// longestVouching bounds the question to the daemon, without whose answer a waiter can do.
const longestVouching = 3 * time.Second

// judge returns how the holder of another's lock died, or else [*leaser.Busy] or an error.
func (l *Lock) judge(ctx context.Context, h leaser.Holder, r reading) (death, error) {
	known := h.Daemon != nil && sameName(r.mark, h.Lease)
	switch {
	case r.kind == leased && known:
		return l.judgeByLease(ctx, h, r)
	case r.kind == leased && h.Daemon != nil:
		return death{}, busyUnknown(l.address(), r, "it was written under a lease that this lockd did not grant")
	case r.kind != beating:
		return death{}, busyUnknown(l.address(), r, whyUnknown(r.kind))
	}
	l.watch = l.watch.after(r)
	left := freshFor(r, l.watch)
	ownLease := sameName(r.mark, h.Lease) && r.mark.Lease == h.Lease.ID
	if known && !ownLease && l.vouched.id != r.mark.ID {
		err := l.askDaemon(ctx, h, r, left > 0)
		if err != nil {
			return death{}, err
		}
	}
	switch {
	case left <= 0 && l.vouched.id == r.mark.ID:
		return death{end: l.vouched.end.end, because: l.vouched.end.because, lapsed: true}, nil
	case left <= 0:
		return death{end: lease.EndExpired, because: Lapsed, lapsed: true}, nil
	case l.vouched.id == r.mark.ID:
		return l.vouched.end, nil
	case ownLease:
		return death{}, errOwnRun(l.address())
	}
	return death{}, busyFresh(l.address(), r, left)
}

// askDaemon sets l.vouched if the daemon knows that the marker's run has gone.
func (l *Lock) askDaemon(ctx context.Context, h leaser.Holder, r reading, fresh bool) error {
	asking, cancel := context.WithTimeout(ctx, longestVouching)
	defer cancel()
	ended, err := h.Daemon.Ended(asking, func(e lease.Ended) bool { return e.ID == r.mark.Lease })
	if err != nil || !vouches(ended) {
		return ctx.Err() // time will tell
	}
	if fresh && l.needsWindows() {
		err = l.waitOutWindow(ctx) // the run may have sent a delete just before it went
		if err != nil {
			return err
		}
	}
	l.vouched.id = r.mark.ID
	l.vouched.end = death{end: ended.End, because: "its lease has ended as " + string(ended.End)}
	return nil
}

// waitOutWindow returns once no request that was sent before the call can still land, or the cell is empty.
func (l *Lock) waitOutWindow(ctx context.Context) error {
	r, err := l.read(ctx, longestCall)
	if err == nil && r.Now.IsZero() {
		return sleep(ctx, window)
	}
	limit := r.Now.Add(window)
	for err == nil && r.kind != free && !r.Now.After(limit) {
		err = sleep(ctx, max(limit.Sub(r.Now), shortestRetry))
		if err == nil {
			r, err = l.read(ctx, longestCall)
		}
	}
	return err
}

// judgeByLease is for format 1, which has no heartbeat.
func (l *Lock) judgeByLease(ctx context.Context, h leaser.Holder, r reading) (death, error) {
	if r.mark.Lease == h.Lease.ID {
		return death{}, errOwnRun(l.address())
	}
	live, err := h.Daemon.Live(ctx)
	if err != nil {
		return death{}, err
	}
	holder := slices.IndexFunc(live, func(other lease.Lease) bool { return other.ID == r.mark.Lease })
	if holder >= 0 {
		return death{}, busyShared(l.address(), r, live[holder])
	}
	ended, err := h.Daemon.Ended(ctx, func(e lease.Ended) bool { return e.ID == r.mark.Lease })
	if err != nil {
		return death{}, err
	}
	if !leaseOver(r.mark, h.Lease, ended) {
		return death{}, busyUnknown(l.address(), r, "it was written under a later lease than this run's")
	}
	dead := death{end: lease.EndExpired, because: "its lease has ended"}
	if ended != nil {
		dead.end = ended.End
	}
	return dead, nil
}

// ending describes the dead run. It was last known to live when it last wrote.
func (d death) ending(name string, r reading) lease.Ended {
	ended := lease.Ended{Lease: r.run(name), End: d.end, EndedAt: time.Now(), Detail: d.because}
	if r.kind == beating && r.timed() {
		ended.EndedAt = ended.EndedAt.Add(-max(r.Now.Sub(r.written()), 0))
	}
	return ended
}
