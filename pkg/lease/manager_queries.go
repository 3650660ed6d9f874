package lease

import (
	"context"
	"time"
)

// Status shows a name, held or free.
func (m *Manager) Status(ctx context.Context, name string) (Status, error) {
	return m.queries.status(ctx, name)
}

// AwaitChange shows a name once its revision differs from the given one, or after wait.
func (m *Manager) AwaitChange(ctx context.Context, name string, revision uint64, wait time.Duration) (Status, error) {
	err := checkDuration("wait", wait, MaxWait)
	if err != nil {
		return Status{}, err
	}
	return m.queries.awaitChange(ctx, name, revision, wait)
}

// List shows the names that start with prefix and are in use.
func (m *Manager) List(ctx context.Context, prefix string, page Page) (Locks, error) {
	return m.queries.activeLocks(ctx, prefix, page)
}

// Unclean shows the names that start with prefix and have a [Status.Previous]: no apply has ended cleanly since, and
// nobody has acknowledged it. A page may be short, and still have a next one.
func (m *Manager) Unclean(ctx context.Context, prefix string, page Page) (Locks, error) {
	return m.queries.uncleanLocks(ctx, prefix, page)
}

// Names lists the names that start with prefix and are in use, or have state or history.
func (m *Manager) Names(ctx context.Context, prefix string, page Page) (Names, error) {
	return m.queries.names(ctx, prefix, page)
}

// History shows a name's ended leases.
func (m *Manager) History(ctx context.Context, name string, page Page) (History, error) {
	return m.queries.historyOf(ctx, name, page)
}

// Endings shows the ended leases of all names. Its cost grows with the number of endings that it scans, and not with
// the number of names. A page may be short, or empty, and still have a next one.
func (m *Manager) Endings(ctx context.Context, f Filter, page Page) (History, error) {
	limit, err := page.check(f.Prefix)
	if err != nil {
		return History{}, err
	}
	return m.queries.endings(ctx, f, page.After, limit)
}

// Freezes lists the freezes that are in force.
func (m *Manager) Freezes(ctx context.Context) (Freezes, error) {
	return m.freezes.inForce(ctx)
}

// Load counts the leases and the waiters in the whole store, as this manager last saw them.
func (m *Manager) Load() (holders, waiters int) {
	return m.watcher.counts()
}

// Recognise returns the lease that secret belongs to, so that the secret can serve as a credential: a live or
// recently ended lease on name, or else a live one on another name. It returns nil if there is none.
// A lease on another name that another manager granted a moment ago may not be found yet.
func (m *Manager) Recognise(ctx context.Context, name, secret string) (l *Lease, live bool, err error) {
	return m.queries.findBySecret(ctx, name, hashOf(secret))
}

// MeansUnlock tells a lock from an unlock where Terraform uses one HTTP method, [Claim.Method], for both.
// For a call that carries a lock's description, it reports whether the call gives that lock back. For a call that
// carries none, it reports whether Terraform last used such methods on the name, so that it may be a force-unlock.
func (m *Manager) MeansUnlock(ctx context.Context, name string, claim Claim) (bool, error) {
	return m.terraform.meansUnlock(ctx, name, claim)
}

// HidesState reports whether a read of state with this secret must find none: its lease knew of no state, and
// has ended. Terraform reads again before a first write, and would then submit its successor's state as its own.
func (m *Manager) HidesState(ctx context.Context, name, secret string) (bool, error) {
	return m.fence.hidesState(ctx, name, hashOf(secret))
}
