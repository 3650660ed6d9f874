package azurerm

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	retryPause = 250 * time.Millisecond
	// waiterPause is how often a waiter looks at a finite lease, whose end Azure does not tell.
	waiterPause = time.Second
	// maxFailures is how often a claim may fail to be written before the command runs without lockd's help.
	maxFailures = 3
)

// lock is one state's lease. It is a [leaser.Lock] and a [marker.Entry].
type lock struct {
	name, address string
	blob          blob
	// owns reports whether a lock is surely the one that the child took.
	owns func(marker.Child, marker.Info) bool
}

func heldToAzure(ttl time.Duration) time.Duration {
	return min(max(ttl, minTTL), maxTTL).Truncate(time.Second)
}

// Take claims the blob for the tool to lock. The tool's lock keeps it safe without lockd, so no failure stops the run.
func (l *lock) Take(ctx context.Context, h leaser.Holder) (leaser.Session, error) {
	previous, err := l.claim(ctx, h)
	_, isBusy := errors.AsType[*leaser.Busy](err)
	switch {
	case isBusy, err != nil && errors.Is(ctx.Err(), context.Canceled):
		return nil, err
	case err != nil:
		return nil, &leaser.Unsupported{Reason: fmt.Sprintf("lockd cannot reach %s: %v", l.address, err)}
	}
	ttl := heldToAzure(h.TTL)
	if ttl != h.TTL.Truncate(time.Second) {
		h.Say("a lease in Azure lasts 15s to 1m, so this lock's TTL is %s", describe.Span(ttl))
	}
	s := l.newSession(h, saved{Child: marker.Child{StartedAt: time.Now()}})
	s.grant.Previous = previous
	go s.watch()
	return s, nil
}

// claim returns the unclean ending that the blob remembers. It creates no blob, since one would show as a workspace.
func (l *lock) claim(ctx context.Context, h leaser.Holder) (*lease.Ended, error) {
	for failures := 0; ; {
		p, err := l.blob.read(ctx)
		if err != nil || p.etag == "" {
			return nil, err
		}
		found := judge(p)
		switch {
		case found == claimed && p.metadata.claim().ID == h.ID: // a write whose answer was lost
			return remembered(ctx, p), nil
		case found == renewed, found == endless, found == claimed:
			return nil, l.busy(p)
		case found == dead:
			err = l.clearDead(ctx, p)
		}
		if found != unlocking && err == nil {
			p.metadata.setClaim(newClaim(h, heldToAzure(h.TTL), p.now))
			err = l.blob.write(ctx, p, "")
			if err == nil {
				return remembered(ctx, p), nil
			}
		}
		if err != nil && !isRace(err) {
			failures++
		}
		if failures == maxFailures || errors.Is(err, cell.ErrRefused) {
			return nil, err
		}
		if !pause(ctx, retryPause) {
			return nil, l.busy(p)
		}
	}
}

// isRace reports whether a call failed because someone else got in between it and the read before it.
func isRace(err error) bool { return errors.Is(err, cell.ErrChanged) || errors.Is(err, errOtherLease) }

func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func remembered(ctx context.Context, p properties) *lease.Ended {
	ended, _ := marker.ReadNote(ctx, p.metadata) // a note that cannot be read stops no run
	return ended
}

func (l *lock) busy(p properties) *leaser.Busy {
	b := &leaser.Busy{Holder: holder(l.name, p).ID, Message: l.heldBy(p) + ". " + advice(p)}
	if judge(p) != endless {
		b.RetryIn = waiterPause
	}
	return b
}

// Resume implements [leaser.Lock].
func (l *lock) Resume(h leaser.Holder, state []byte) leaser.Session {
	var from saved
	_ = json.Unmarshal(state, &from) // with nothing saved, no lease counts as the child's
	s := l.newSession(h, from)
	if from.LeaseID != "" {
		s.safeUntil = time.Now()
	}
	go s.watch()
	return s
}
