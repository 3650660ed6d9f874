package gitlab

import (
	"context"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

// undoTimeout bounds the unlock after an attempt that failed, whose own context may have ended.
const undoTimeout = 5 * time.Second

// lock is the lock of one state.
type lock struct {
	api  *api
	name string
	// toolLocks is set if the tool locks for itself, so that a dead run's lock is only cleared out of its way.
	toolLocks bool
	// previous is a dead run whose lock this run has removed. It is kept in case another run locks first.
	previous *lease.Ended
}

// Take implements [leaser.Lock].
func (l *lock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	id := newLockID(h)
	for {
		held, err := l.try(ctx, id)
		if err != nil {
			return nil, err
		}
		if held == nil {
			return l.begin(ctx, h, id)
		}
		err = l.clear(ctx, h, *held)
		if err != nil {
			return nil, err
		}
	}
}

// try returns nil if it has taken the lock.
func (l *lock) try(ctx context.Context, id lockID) (*heldLock, error) {
	var held *heldLock
	attempts := 0
	err := l.api.retry(ctx, func() (err error) {
		attempts++
		held, err = l.api.lock(ctx, id.String())
		return err
	})
	switch {
	case isRefusal(err) && attempts == 1:
		return nil, &leaser.Unsupported{Reason: fmt.Sprintf("lockd may not lock %s: %v", l.name, err)}
	case err != nil:
		undo, cancel := context.WithTimeout(context.WithoutCancel(ctx), undoTimeout)
		defer cancel()
		_, _ = l.api.unlock(undo, id.String()) // only the reply may have been lost
		return nil, fmt.Errorf("locking %s: %w", l.name, err)
	case held != nil && held.ID == id.String():
		return nil, nil // an attempt whose reply was lost took it
	}
	return held, nil
}

// clear removes the lock of a dead run. If the lock has passed to another meanwhile, GitLab leaves it.
func (l *lock) clear(ctx context.Context, h leaser.Holder, held heldLock) error {
	ended, err := l.judge(ctx, h, held)
	if err != nil {
		return err
	}
	removed := false
	err = l.api.retry(ctx, func() (err error) {
		removed, err = l.api.unlock(ctx, held.ID)
		return err
	})
	if err != nil {
		return fmt.Errorf("removing a dead run's lock on %s: %w", l.name, err)
	}
	if ended.End != lease.EndReleased && ended.Operation != lease.OperationPlan {
		l.previous = &ended
	}
	if !removed {
		return l.busy(held, describe.Holder(ended.Lease), "it is dead, and its lock has just gone", time.Second)
	}
	h.Say("removed the GitLab lock of %s, whose run has ended", describe.Holder(ended.Lease))
	return nil
}

func (l *lock) begin(ctx context.Context, h leaser.Holder, id lockID) (leaser.Session, error) {
	grant := leaser.Grant{Previous: l.previous}
	if l.toolLocks {
		return toolSession{grant}, l.free(ctx, id)
	}
	if id.lease == "" && id.lifetime == 0 {
		h.Say("if this machine is lost, the GitLab lock on %s will not free itself: the run has no daemon and no "+
			"hard timeout. Add --timeout", l.name)
	}
	grant.Env = map[string]string{"TF_HTTP_ADDRESS": l.api.addressWith(id.String())}
	return l.watch(id, grant, h.TTL), nil
}

// Resume implements [leaser.Lock].
func (l *lock) Resume(h leaser.Holder, saved []byte) leaser.Session {
	id, wasHeld := parseLockID(string(saved))
	if !wasHeld {
		return toolSession{}
	}
	return l.watch(id, leaser.Grant{}, h.TTL)
}

// free unlocks, and tries until the context ends. It returns [leaser.ErrLost] if the lock did not have that ID.
func (l *lock) free(ctx context.Context, id lockID) error {
	for repeated := false; ; repeated = true {
		wasHeld, err := l.api.unlock(ctx, id.String())
		switch {
		case err == nil && (wasHeld || repeated): // only the reply to an earlier attempt may have been lost
			return nil
		case err == nil:
			return leaser.ErrLost
		case isRefusal(err), ctx.Err() != nil:
			return fmt.Errorf("unlocking %s: %w. To do it by hand: terraform force-unlock %s", l.name, err, id)
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}

// toolSession is the session of a tool that locks for itself. GitLab does not say on which machine a lock was taken, so
// one that such a tool leaves is never surely its own, and stays.
type toolSession struct{ grant leaser.Grant }

func (u toolSession) Grant() leaser.Grant                        { return u.grant }
func (toolSession) Status() leaser.LockStatus                    { return leaser.LockStatus{} }
func (toolSession) Started(int)                                  {}
func (toolSession) Release(context.Context, leaser.Ending) error { return nil }
