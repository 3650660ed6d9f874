package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/lockd/lockd/internal/adapter"
	"github.com/lockd/lockd/internal/adapter/pulumi"
	"github.com/lockd/lockd/internal/adapter/tflock"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// The pause between looks at a lock that another has grows from the first to the second.
const firstLockPause, longestLockPause = 100 * time.Millisecond, 2 * time.Second

// backendLock is an [adapter.Lock] in a form that can cross the link. At most one field is set.
type backendLock struct {
	S3     *tflock.Lock `json:",omitempty"`
	Pulumi *pulumi.Lock `json:",omitempty"`
}

func (b backendLock) get() adapter.Lock {
	switch {
	case b.S3 != nil:
		return b.S3
	case b.Pulumi != nil:
		return b.Pulumi
	}
	return nil
}

func (s *supervisor) holder() adapter.Holder {
	return adapter.Holder{Lease: s.lease.Lease, Client: s.client, LiveUntil: s.liveUntil, SetNote: s.lease.Note, Say: s.out.warn}
}

// liveUntil renews the lease, since what the heartbeat knows is stale after a pause.
func (s *supervisor) liveUntil(ctx context.Context) (time.Time, error) {
	for {
		sent := time.Now()
		renewed, err := s.client.Resume(ctx, s.Name, s.Secret)
		gone, isGone := errors.AsType[*lease.GoneError](err)
		switch {
		case err == nil:
			renewed.Detach()
			return sent.Add(time.Duration(renewed.TTL)), nil
		case isGone && gone.Lease != nil && gone.Lease.End == lease.EndTimedOut && !s.Joined:
			// Past its deadline a lease is not renewed, but lasts out its TTL. It was granted after this run started.
			last := s.lease.Current()
			return s.spec.Started.Add(last.ExpiresAt.Sub(last.AcquiredAt)), nil
		case isGone, s.lease.Held().Err() != nil:
			return time.Time{}, err
		}
		select {
		case <-ctx.Done():
			return time.Time{}, err
		case <-time.After(longestLockPause):
		}
	}
}

// takeLock returns nil once the command may start. It holds the lease meanwhile, so the queue keeps its order.
func (s *supervisor) takeLock(ctx context.Context, lock backendLock) error {
	if s.Lock = lock; lock.get() == nil {
		return nil
	}
	s.share(s.progress)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.lease.Context(), cancel)()
	if !s.SoftAt.IsZero() {
		defer time.AfterFunc(time.Until(s.SoftAt), cancel).Stop()
	}
	err := s.awaitLock(ctx, lock.get())
	if err == nil {
		_, err = s.liveUntil(ctx)
	}
	_, gone := errors.AsType[*lease.GoneError](err)
	switch why := context.Cause(s.lease.Context()); {
	case errors.Is(why, client.ErrStop):
		return failure{errors.New(stopAsked(s.lease.Current().Stop).Why + "; the command was not started"), exitNotGranted}
	case why != nil, gone:
		s.Lost = true
		return failure{fmt.Errorf("lost the lease (%w); the command was not started", cmp.Or(why, err)), exitLost}
	case passed(s.SoftAt, time.Now()):
		return failure{errors.New("the soft timeout has passed; the command was not started"), exitNotGranted}
	case err != nil:
		return err
	}
	if now, err := s.spec.findJob(); err != nil || now.name != s.Name {
		return fmt.Errorf("the folder's backend, workspace or stack changed while this run waited for %s; the command was not started", s.Name)
	}
	return nil
}

func (s *supervisor) awaitLock(ctx context.Context, lock adapter.Lock) error {
	var shown string
	var shownAt time.Time
	for pause := firstLockPause; ; pause = min(2*pause, longestLockPause) {
		err := lock.Take(ctx, s.holder())
		busy, isBusy := errors.AsType[adapter.Busy](err)
		left := s.spec.Wait - time.Since(s.spec.Started)
		switch {
		case !isBusy:
			return err
		case left <= 0:
			return failure{fmt.Errorf("%w. To wait for it, %s. The command was not started", err, s.howToWait(false)), exitNotGranted}
		case busy.Lock != shown || time.Since(shownAt) >= waitReminder:
			shown, shownAt = busy.Lock, time.Now()
			s.out.say("waiting: %v", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(min(pause/2+rand.N(pause/2), left)): // out of step with a plain run that also waits
		}
	}
}

// followLock lets the lock watch the command, until stop is called.
func (s *supervisor) followLock() (stop func()) {
	lock := s.Lock.get()
	if lock == nil || s.lease == nil {
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.Background())
	done, holder, pid := make(chan struct{}), s.holder(), s.Main
	go func() {
		defer close(done)
		lock.Follow(ctx, holder, pid)
	}()
	return func() { cancel(); <-done }
}

func (s *supervisor) releaseLock() {
	lock := s.Lock.get()
	if lock == nil {
		return
	}
	err := s.patiently("trying for up to %v to remove the backend's lock", func(ctx context.Context) error { return lock.Release(ctx, s.holder()) })
	if err != nil {
		s.out.warn("%v", err)
	}
}
