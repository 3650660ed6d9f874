package leaser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// Leaser holds a run's right to a name: the daemon's lease, the backend's lock, or both. With both, the lease decides
// who is next and the lock who may run, so a run that loses only the daemon goes on.
//
// Set the exported fields, and call [Leaser.TakeLease] and [Leaser.TakeLock] as needed, or [Leaser.Resume].
type Leaser struct {
	Saved
	// Client is nil for a run with no daemon.
	Client *client.Client
	// Say prints progress for the user, and Warn what must not be missed.
	Say, Warn func(format string, args ...any)
	// Changed needs a buffer of one. It is sent to when the lease is lost or asked to stop.
	Changed chan struct{}

	session Session
	waiting waitReporter
	// waitedForLock is set if another had the backend's lock after this run had the lease.
	waitedForLock bool
	// stopWatching returns once nothing changes the fields below any more.
	stopWatching func()

	mu    sync.Mutex
	lease *client.Lease
	// expired holds the leases that expired while the daemon was unreachable. They too are told the run's ending.
	expired []*client.Lease
	// lost is why the lease is lost for good.
	lost error
}

// Saved is what another process of the run needs to take the [Leaser] over.
type Saved struct {
	// Secret is empty if there is no lease. Joined is set if that is an enclosing run's, and not this one's to release.
	Name, Secret string
	Joined       bool
	Holder       Holder
	// HasLock is set from the moment that the backend's lock may be the run's.
	HasLock bool
	Lock    []byte
	// LeaseDecides is set if others take that lock once the lease has ended, so the run cannot go on without it.
	LeaseDecides bool
}

// NotGranted is the error of a run that did not get its lease or its lock within its wait.
type NotGranted struct{ error }

// TakeLease joins the lease that has the secret inherited, or else queues for one. howToWait goes into a refusal.
func (l *Leaser) TakeLease(ctx context.Context, r client.Request, inherited, howToWait string) error {
	l.waiting = waitReporter{say: l.Say, name: l.Name}
	r.OnWait = l.waiting.inQueue
	held, joined, err := JoinOrAcquire(ctx, l.Client, l.Name, inherited, r)
	refusal, isHeld := errors.AsType[*lease.HeldError](err)
	switch {
	case joined && isGone(err):
		return fmt.Errorf("cannot join the enclosing run: %w", err)
	case isHeld:
		message := describe.Refusal(refusal, howToWait, time.Now())
		return NotGranted{errors.New(message + " The command was not started.")}
	case err != nil && l.waiting.shown() && ctx.Err() == nil:
		return NotGranted{fmt.Errorf("%w; the command was not started", err)}
	case err != nil:
		return err
	}
	l.lease, l.Secret, l.Joined = held, held.Secret, joined
	l.Holder.TTL = time.Duration(held.TTL)
	if joined && held.Shared && !r.Shared && r.Operation != lease.OperationPlan {
		return errors.New("the enclosing run's lease is shared, and this run needs an exclusive one; " +
			"add --shared here, or remove it there")
	}
	return nil
}

// TakeLock waits for the backend's lock. It holds any lease meanwhile, so the queue keeps its order.
// The wait ends with [client.ErrStop] if the lease is asked to stop, and with its cause if that is lost.
func (l *Leaser) TakeLock(ctx context.Context, lock Lock, until time.Time, howToWait string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if l.lease != nil {
		store, err := l.Client.StoreID(ctx)
		if err != nil {
			return err
		}
		l.Holder.Lease = LeaseID{Store: store, Name: l.Name, ID: l.lease.ID, Token: l.lease.Token}
		work := l.lease.Context()
		stop := context.AfterFunc(work, func() { cancel(context.Cause(work)) })
		defer stop()
	}
	report := waitReporter{say: l.Say, name: l.Name}
	session, err := awaitLock(ctx, lock, l.holder(), until, &report)
	l.waitedForLock = report.shown()
	_, isBusy := errors.AsType[*Busy](err)
	switch {
	case isBusy:
		return NotGranted{fmt.Errorf("%w. To wait for it, %s. The command was not started", err, howToWait)}
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	}
	l.session, l.HasLock = session, true
	return context.Cause(ctx)
}

func (l *Leaser) holder() Holder {
	h := l.Holder
	h.Say = l.Warn
	if l.Secret != "" {
		h.Daemon = daemonClient{l.Client, l.Name}
	}
	return h
}

// Waited reports whether the user has been told of a wait.
func (l *Leaser) Waited() bool { return l.waiting.shown() || l.waitedForLock }

// Lease returns the daemon's lease, or nil.
func (l *Leaser) Lease() *client.Lease {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lease
}

// Session returns the backend's lock, or nil.
func (l *Leaser) Session() Session { return l.session }

// Previous returns the last run on the name that did not finish, if no clean apply has followed it.
func (l *Leaser) Previous() *lease.Ended {
	var noted, recorded *lease.Ended
	if l.session != nil {
		noted = l.session.Grant().Previous
	}
	if l.lease != nil {
		recorded = l.lease.Previous
	}
	switch {
	case recorded == nil:
		return noted
	case noted != nil && noted.EndedAt.After(recorded.EndedAt):
		return noted
	case noted == nil && l.waitedForLock && recorded.End == lease.EndExpired:
		return nil // that run had lost only the daemon, and has freed its lock in good order
	}
	return recorded
}

// Resume takes over from another process of the run, which supplied [Leaser.Saved]. lock is nil if it had none.
func (l *Leaser) Resume(ctx context.Context, lock Lock) {
	if lock != nil && l.HasLock {
		l.session = lock.Resume(l.holder(), l.Lock)
	}
	// With the lock, an unreachable daemon must not hold up the run's supervision.
	if l.Secret != "" && !l.canRunWithoutLease(nil) {
		l.lease, l.lost = l.Client.Resume(ctx, l.Name, l.Secret)
	}
}

// Save returns what [Leaser.Resume] needs.
func (l *Leaser) Save() Saved {
	l.mu.Lock()
	saved := l.Saved
	l.mu.Unlock()
	if l.session != nil {
		saved.Lock = l.session.Status().Saved
	}
	return saved
}

// ReleaseLock frees the backend's lock, if there is one. It comes before [Leaser.ReleaseLease].
func (l *Leaser) ReleaseLock(ctx context.Context, ending Ending) error {
	if l.session == nil {
		return nil
	}
	return l.session.Release(ctx, ending)
}

// ReleaseLease tells the daemon how the run ended. lost is set if the lease had gone, and the run needed it.
func (l *Leaser) ReleaseLease(ctx context.Context, outcome lease.Outcome) (lost, err error) {
	if l.stopWatching != nil {
		l.stopWatching()
	}
	if l.lease == nil && l.lost == nil && l.Secret != "" {
		l.lease, err = l.Client.Resume(ctx, l.Name, l.Secret)
	}
	if l.lease == nil {
		return l.lost, ignoreGone(err)
	}
	lost = context.Cause(l.lease.Held())
	if l.Joined {
		l.lease.Detach()
	} else {
		for _, old := range l.expired {
			_ = finish(ctx, old, outcome) // the release below reports an unreachable daemon
		}
		err = finish(ctx, l.lease, outcome)
	}
	if isGone(err) {
		lost = err
	}
	if l.canRunWithoutLease(lost) {
		lost = nil
	}
	return cmp.Or(l.lost, lost), ignoreGone(err)
}
