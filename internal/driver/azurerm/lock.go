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
	retryInterval = 250 * time.Millisecond
	// waiterInterval is how often a waiter polls a finite lease, whose end Azure does not tell.
	waiterInterval = time.Second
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

// clampTTL returns the nearest TTL that Azure allows for a lease.
func clampTTL(ttl time.Duration) time.Duration {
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
	ttl := clampTTL(h.TTL)
	if ttl != h.TTL.Truncate(time.Second) {
		h.Say("a lease in Azure lasts 15s to 1m, so this lock's TTL is %s", describe.Span(ttl))
	}
	s := l.newSession(h, saved{Child: marker.Child{StartedAt: time.Now()}})
	s.grant.Previous = previous
	go s.watch()
	return s, nil
}

// claim writes the run's claim into the blob's metadata, and returns the unclean ending that is noted there. It creates
// no blob, since one would show as a workspace.
func (l *lock) claim(ctx context.Context, h leaser.Holder) (*lease.Ended, error) {
	for failures := 0; ; {
		p, err := l.blob.read(ctx)
		if err != nil || p.etag == "" {
			return nil, err
		}
		found := judge(p)
		switch {
		case found == claimed && p.metadata.claim().ID == h.ID: // a write whose answer was lost
			return notedEnding(ctx, p), nil
		case found == renewed, found == infinite, found == claimed:
			return nil, l.busy(p)
		case found == dead:
			err = l.clearDead(ctx, p)
		}
		if found != unlocking && err == nil {
			p.metadata.setClaim(newClaim(h, clampTTL(h.TTL), p.now))
			err = l.blob.write(ctx, p, "")
			if err == nil {
				return notedEnding(ctx, p), nil
			}
		}
		if err != nil && !isRace(err) {
			failures++
		}
		if failures == maxFailures || errors.Is(err, cell.ErrRefused) {
			return nil, err
		}
		interrupted := sleep(ctx, retryInterval)
		if interrupted != nil {
			return nil, l.busy(p)
		}
	}
}

// isRace reports whether a call failed because someone else got in between it and the read before it.
func isRace(err error) bool { return errors.Is(err, cell.ErrChanged) || errors.Is(err, errOtherLease) }

// sleep returns the context's error if that ends first.
func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func notedEnding(ctx context.Context, p properties) *lease.Ended {
	ended, _ := marker.ReadNote(ctx, p.metadata) // a note that cannot be read stops no run
	return ended
}

func (l *lock) busy(p properties) *leaser.Busy {
	b := &leaser.Busy{Holder: holder(l.name, p).ID, Message: l.heldBy(p) + ". " + advice(p)}
	if judge(p) != infinite {
		b.RetryIn = waiterInterval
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
