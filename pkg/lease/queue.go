package lease

import (
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/daemonpulse"
)

// thawPoll is how often a waiter that a freeze keeps out tries again.
// It has to poll because the end of a freeze changes no record, so nothing would wake it.
const thawPoll = time.Second

// queue grants and releases leases, and makes calls wait for a name in order of arrival.
// The order itself is stored in the name's record, so it holds across daemons.
type queue struct {
	committer   *committer
	renewer     *renewer
	history     *history
	subscribers *subscribers
	pulse       *daemonpulse.Pulse
	group       *background.Group
	daemonID    string

	// calls numbers this daemon's acquires.
	calls atomic.Uint64
}

// acquisition is the state of one call for a lease. Other goroutines see only its pendingCall.
type acquisition struct {
	pendingCall
	// waitUntil is when the call stops waiting.
	waitUntil time.Time
	// mayRetry is set if the caller knows the secret, and so can come back for its place.
	mayRetry bool

	// withdrawn is set once the call has seen pendingCall.released.
	withdrawn bool
	// maybeQueued is set once the call has tried to commit a place in the queue, and wasQueued once it has succeeded.
	maybeQueued, wasQueued bool
	// frozen is set while a freeze keeps the call out.
	frozen bool

	grant Grant
	// alreadyHeld is set if the grant was found in the record, and so was made by an earlier call or attempt.
	alreadyHeld bool
}

// acquire returns a grant on the given terms, after waiting for up to t.wait. If secret is empty it makes one.
func (q *queue) acquire(ctx context.Context, name string, t terms, secret string) (_ Grant, err error) {
	a := &acquisition{waitUntil: time.Now().Add(t.wait), mayRetry: secret != ""}
	if secret == "" {
		secret = NewSecret()
	}
	a.terms = t
	a.Secret = hashOf(secret)
	a.id = callID{Daemon: q.daemonID, Serial: q.calls.Add(1)}
	a.callerGone = ctx.Done()

	if a.wait == 0 {
		err = q.committer.updateCacheFirst(ctx, name, func(s *snapshot) error { return q.tryAcquire(ctx, s, a) })
	} else {
		err = q.waitForGrant(ctx, name, a)
	}
	if err != nil {
		return Grant{}, err
	}
	a.grant.Secret = secret
	if a.alreadyHeld {
		// The caller counts the TTL from this call, and not from the one whose answer it missed.
		a.grant.Lease, err = q.renewer.renew(ctx, name, a.Secret)
	}
	return a.grant, err
}

// waitForGrant tries to acquire, and tries again whenever the name may have become free, until the call is granted,
// refused or cancelled.
func (q *queue) waitForGrant(ctx context.Context, name string, a *acquisition) error {
	// Subscribing comes before the first try, so that no change falls between a try and the wait for the next.
	// triedRevision is the revision that the last try saw, and only a later one is worth another try. It starts at the
	// maximum, so that earlier changes are ignored: the first try ends in a commit, which fails if it has missed one.
	var triedRevision atomic.Uint64
	triedRevision.Store(math.MaxUint64)
	worthTrying := func(r *record, position int) bool {
		if !r.active() {
			return true
		}
		return r.Revision > triedRevision.Load() && (position == notQueued || r.canGrant(position, a.Shared))
	}
	sub := q.subscribers.addWaiter(name, &a.pendingCall, worthTrying)
	defer q.subscribers.remove(sub)
	q.pulse.AddWaiter()
	defer q.pulse.RemoveWaiter()
	timeout := time.NewTimer(a.wait)
	defer timeout.Stop()

	try := func(s *snapshot) error {
		triedRevision.Store(s.Revision)
		if a.released.Load() {
			a.withdrawn, a.mayRetry = true, false
		}
		return q.tryAcquire(ctx, s, a)
	}
	for {
		handedOver := a.handedOver.Load()
		if handedOver != nil {
			a.grant, a.alreadyHeld = *handedOver, false
			return nil
		}
		err := q.committer.updateCacheFirst(ctx, name, try)
		_, refused := errors.AsType[*HeldError](err)
		if err == nil || refused {
			return err
		}
		if !errors.Is(err, errQueued) {
			return q.abandon(ctx, name, a, err)
		}

		a.wasQueued = true
		var pollFreeze <-chan time.Time
		if a.frozen {
			pollFreeze = time.After(thawPoll)
		}
		select {
		case <-sub.woken:
		case <-pollFreeze:
		case <-timeout.C: // the next try is the last: it grants or refuses
		case <-ctx.Done():
			return q.abandon(ctx, name, a, err)
		}
	}
}

// tryAcquire is the [step] of an acquire. It grants, refuses, or queues the call and returns errQueued.
func (q *queue) tryAcquire(ctx context.Context, s *snapshot, a *acquisition) error {
	// A secret gets one lease at most, which is what makes an acquire safe to repeat.
	own := s.holderOf(a.Secret)
	if own != nil {
		a.grant = s.grantOf(own)
		a.alreadyHeld = a.handedOver.Load() == nil
		return nil
	}
	ended, err := q.history.findBySecret(ctx, &s.change, a.Secret)
	if err != nil {
		return err
	}
	if ended != nil {
		return &GoneError{Name: s.name, Lease: &ended.Ended}
	}

	s.updateFrozenWaiters()
	a.frozen = s.frozenFor(&a.Lease)
	position := s.position(a.Secret)
	switch {
	case s.canGrant(position, a.Shared) && !a.withdrawn && !a.frozen:
		if len(s.Holders) > 0 && s.isFull() {
			return ErrCrowded
		}
		granted := s.grant(a.terms)
		a.grant, a.alreadyHeld = s.grantOf(granted), false
		return nil
	case a.withdrawn || !time.Now().Before(a.waitUntil):
		return refuse(s, a, position)
	default:
		return q.keepWaiting(ctx, s, a, position)
	}
}

// refuse ends the wait of a call that cannot be granted, and says what is in its way.
func refuse(s *snapshot, a *acquisition, position int) *HeldError {
	held := s.heldError("")
	if a.frozen {
		held = s.frozenError()
	}
	if position != notQueued {
		held.Queued = position
	}
	s.stopWaiting(a.Secret, a.id, a.mayRetry)
	return held
}

// keepWaiting makes sure that the call's secret has a place in the queue, and returns errQueued.
func (q *queue) keepWaiting(ctx context.Context, s *snapshot, a *acquisition, position int) error {
	if position == notQueued && (len(s.Queue) >= maxWaiters || s.isFull()) {
		return ErrCrowded
	}
	// Of two calls in flight with one secret, the later keeps the place. If the earlier took it back, they would
	// take it from each other for ever.
	if position != notQueued && a.wasQueued && !s.Queue[position].disconnected() {
		return errQueued
	}
	// Other daemons remove a waiter whose daemon has no pulse, so the pulse must exist first.
	err := q.pulse.Ensure(ctx)
	if err != nil {
		return err
	}
	a.maybeQueued = true
	s.enqueue(a.terms, a.id)
	return errQueued
}

// abandon gives up the place of a call that was cancelled or has failed with err, and returns the call's error.
// On a shutdown the place is left as it is, for the caller's retry.
func (q *queue) abandon(ctx context.Context, name string, a *acquisition, err error) error {
	if a.maybeQueued && !errors.Is(context.Cause(ctx), ErrShutdown) {
		q.group.Go(func(ctx context.Context) { q.leaveQueue(ctx, name, a) })
	}
	return cmp.Or(context.Cause(ctx), err)
}

// leaveQueue retries until it succeeds, because others wait behind the call's place.
func (q *queue) leaveQueue(ctx context.Context, name string, a *acquisition) {
	for {
		err := q.committer.update(ctx, name, func(s *snapshot) error {
			s.stopWaiting(a.Secret, a.id, a.mayRetry)
			return nil
		})
		if err == nil {
			return
		}
		if !background.Sleep(ctx, background.RetryPause) {
			return
		}
	}
}

// release implements [Manager.Release].
func (q *queue) release(ctx context.Context, name string, secret secretHash, o Outcome) (ended *Ended, err error) {
	q.subscribers.withdraw(name, secret)
	err = q.committer.updateCacheFirst(ctx, name, func(s *snapshot) error {
		h := s.holderOf(secret)
		if h != nil {
			s.release(h, o)
			q.handOver(s)
			ended = &s.ended[0].Ended
			return nil
		}
		ended = nil
		s.dequeue(secret)
		entry, err := q.history.findBySecret(ctx, &s.change, secret)
		if err != nil || entry == nil {
			return err
		}
		if o.KeptLock && entry.End == EndExpired && entry.Witness != WitnessNone {
			entry = s.correctExpiry(entry, o)
		}
		ended = &entry.Ended
		return nil
	})
	return ended, err
}

// handOver grants a name that has just been released to the first waiter, if that call is in flight on this daemon.
// The release and the grant then share one commit. If the answer to that commit is lost, the waiter finds its lease
// in the record, as any retry does.
func (q *queue) handOver(s *snapshot) {
	s.updateFrozenWaiters()
	if len(s.Holders) > 0 || len(s.Queue) == 0 {
		return
	}
	first := s.Queue[0]
	if first.disconnected() || first.Frozen {
		return
	}
	call := q.subscribers.findCall(s.name, first.Call)
	if call == nil {
		return
	}
	select {
	case <-call.callerGone:
		return
	default:
	}
	granted := s.grant(call.terms)
	grant := s.grantOf(granted)
	s.onCommit = func() { call.handedOver.Store(&grant) }
}
