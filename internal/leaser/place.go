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

// Place is a run's right to a name: the daemon's lease, the backend's lock, or both. With both, the lease decides who
// is next and the lock who may run, so a run that loses only the daemon goes on.
//
// Set the exported fields, and call [Place.TakeLease] and [Place.TakeLock] as needed, or [Place.Resume].
type Place struct {
	Saved
	// Client is nil for a run with no daemon.
	Client *client.Client
	// Say is for the news, and Warn for what must not be missed.
	Say, Warn func(format string, args ...any)
	// Changed, which needs room for one, is sent to when the lease is lost or asked to stop.
	Changed chan struct{}

	session Session
	waiting waitReport
	// waitedForLock is set if another had the backend's lock after this run had the lease.
	waitedForLock bool
	// stopWatching returns once nothing changes the fields below any more.
	stopWatching func()

	mu    sync.Mutex
	lease *client.Lease
	// lapsed holds the leases that expired while the daemon was away, and that are owed the run's ending.
	lapsed []*client.Lease
	// lost is why the lease is lost for good.
	lost error
}

// Saved is what another process of the run needs to go on with its place.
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

// NotGranted is the error of a run that has waited in vain.
type NotGranted struct{ error }

// TakeLease joins the lease that has the secret inherited, or else queues for one. howToWait goes into a refusal.
func (p *Place) TakeLease(ctx context.Context, r client.Request, inherited, howToWait string) error {
	p.waiting = waitReport{say: p.Say, name: p.Name}
	r.OnWait = p.waiting.inQueue
	l, joined, err := JoinOrAcquire(ctx, p.Client, p.Name, inherited, r)
	held, isHeld := errors.AsType[*lease.HeldError](err)
	switch {
	case joined && isGone(err):
		return fmt.Errorf("cannot join the enclosing run: %w", err)
	case isHeld:
		return NotGranted{errors.New(describe.Refusal(held, howToWait, time.Now()) + " The command was not started.")}
	case err != nil && p.waiting.shown() && ctx.Err() == nil:
		return NotGranted{fmt.Errorf("%w; the command was not started", err)}
	case err != nil:
		return err
	}
	p.lease, p.Secret, p.Joined = l, l.Secret, joined
	p.Holder.TTL = time.Duration(l.TTL)
	if joined && l.Shared && !r.Shared && r.Operation != lease.OperationPlan {
		return errors.New("the enclosing run's lease is shared, and this run needs an exclusive one; " +
			"add --shared here, or remove it there")
	}
	return nil
}

// TakeLock waits for the backend's lock. It holds any lease meanwhile, so the queue keeps its order.
// The wait ends with [client.ErrStop] if the lease is asked to stop, and with its cause if that is lost.
func (p *Place) TakeLock(ctx context.Context, lock Lock, until time.Time, howToWait string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	if p.lease != nil {
		store, err := p.Client.StoreID(ctx)
		if err != nil {
			return err
		}
		p.Holder.Lease = LeaseID{Store: store, Name: p.Name, ID: p.lease.ID, Token: p.lease.Token}
		work := p.lease.Context()
		defer context.AfterFunc(work, func() { cancel(context.Cause(work)) })()
	}
	report := waitReport{say: p.Say, name: p.Name}
	session, err := awaitLock(ctx, lock, p.holder(), until, &report)
	p.waitedForLock = report.shown()
	_, isBusy := errors.AsType[*Busy](err)
	switch {
	case isBusy:
		return NotGranted{fmt.Errorf("%w. To wait for it, %s. The command was not started", err, howToWait)}
	case err != nil:
		return cmp.Or(context.Cause(ctx), err)
	}
	p.session, p.HasLock = session, true
	return context.Cause(ctx)
}

func (p *Place) holder() Holder {
	h := p.Holder
	h.Say = p.Warn
	if p.Secret != "" {
		h.Daemon = nameOnDaemon{p.Client, p.Name}
	}
	return h
}

// Waited reports whether the user has been told of a wait.
func (p *Place) Waited() bool { return p.waiting.shown() || p.waitedForLock }

// Lease returns the daemon's lease, or nil.
func (p *Place) Lease() *client.Lease {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lease
}

// Session returns the backend's lock, or nil.
func (p *Place) Session() Session { return p.session }

// Previous returns the last run on the name that did not finish, if no clean apply has followed it.
func (p *Place) Previous() *lease.Ended {
	var noted, recorded *lease.Ended
	if p.session != nil {
		noted = p.session.Grant().Previous
	}
	if p.lease != nil {
		recorded = p.lease.Previous
	}
	switch {
	case recorded == nil:
		return noted
	case noted != nil && noted.EndedAt.After(recorded.EndedAt):
		return noted
	case noted == nil && p.waitedForLock && recorded.End == lease.EndExpired:
		return nil // that run had lost only the daemon, and has freed its lock in good order
	}
	return recorded
}

// Resume goes on with a place that another process of the run had, and saved. lock is nil if it had none.
func (p *Place) Resume(ctx context.Context, lock Lock) {
	if lock != nil && p.HasLock {
		p.session = lock.Resume(p.holder(), p.Lock)
	}
	// With the lock, a daemon that is away must not hold up the run's supervision.
	if p.Secret != "" && !p.survives(nil) {
		p.lease, p.lost = p.Client.Resume(ctx, p.Name, p.Secret)
	}
}

// Situation is how a place is doing at one moment.
type Situation struct {
	// Standing is that of the backend's lock, and zero if there is none.
	Standing
	// Stop is set once the daemon has asked the run to stop.
	Stop *lease.Stop
	// LeaseLost is why the lease is gone, if the run cannot go on without it.
	LeaseLost error
}

// TimedOut reports whether the lease is gone because its hard timeout has come.
func (s Situation) TimedOut() bool { return endOf(s.LeaseLost) == lease.EndTimedOut }

// WasReleased reports whether the lease is gone in a way that the run's own release may have caused.
func (s Situation) WasReleased() bool {
	end := endOf(s.LeaseLost)
	return end != "" && end != lease.EndExpired && end != lease.EndRevoked
}

// Situation does not block.
func (p *Place) Situation() (s Situation) {
	if p.session != nil {
		s.Standing = p.session.Standing()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	s.LeaseLost = p.lost
	if p.lease != nil {
		s.Stop = p.lease.Current().Stop
	}
	return s
}

// Save returns what [Place.Resume] needs.
func (p *Place) Save() Saved {
	p.mu.Lock()
	saved := p.Saved
	p.mu.Unlock()
	if p.session != nil {
		saved.Lock = p.session.Standing().Saved
	}
	return saved
}

// ReleaseLock frees the backend's lock, if there is one. It comes before [Place.ReleaseLease].
func (p *Place) ReleaseLock(ctx context.Context, ending Ending) error {
	if p.session == nil {
		return nil
	}
	return p.session.Release(ctx, ending)
}

// ReleaseLease tells the daemon how the run ended. lost is set if the lease had gone, and the run needed it.
func (p *Place) ReleaseLease(ctx context.Context, outcome lease.Outcome) (lost, err error) {
	if p.stopWatching != nil {
		p.stopWatching()
	}
	if p.lease == nil && p.lost == nil && p.Secret != "" {
		p.lease, err = p.Client.Resume(ctx, p.Name, p.Secret)
	}
	if p.lease == nil {
		return p.lost, ignoreGone(err)
	}
	lost = context.Cause(p.lease.Held())
	if p.Joined {
		p.lease.Detach()
	} else {
		for _, old := range p.lapsed {
			_ = finish(ctx, old, outcome) // the release below reports a daemon that is away
		}
		err = finish(ctx, p.lease, outcome)
	}
	if isGone(err) {
		lost = err
	}
	if p.survives(lost) {
		lost = nil
	}
	return cmp.Or(p.lost, lost), ignoreGone(err)
}

func ignoreGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
