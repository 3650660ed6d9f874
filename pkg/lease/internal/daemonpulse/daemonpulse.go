// Package daemonpulse shows other daemons that this one is alive while calls are queued on it.
//
// One pulse (a key with a TTL) covers all of a daemon's waiters. When it lapses, other daemons remove those waiters
// from their queues.
package daemonpulse

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// TTL is how long the waiters of a daemon that has died keep their places.
const TTL = 5 * time.Second

// Pulse is the pulse of one daemon.
type Pulse struct {
	store backend.Store
	key   string
	log   *slog.Logger

	waiters   atomic.Int64
	renewedAt atomic.Pointer[time.Time]
}

// New returns a daemon's pulse. Nothing is written before the first call to [Pulse.Ensure].
func New(store backend.Store, daemonID string, log *slog.Logger) *Pulse {
	return &Pulse{store: store, key: storekey.DaemonPulse(daemonID), log: log}
}

// AddWaiter counts a call that may queue. [Pulse.KeepAlive] renews the pulse only while there are such calls.
func (p *Pulse) AddWaiter() { p.waiters.Add(1) }

// RemoveWaiter undoes [Pulse.AddWaiter].
func (p *Pulse) RemoveWaiter() { p.waiters.Add(-1) }

// Ensure creates or renews the pulse, unless it still has most of its TTL left.
func (p *Pulse) Ensure(ctx context.Context) error {
	now := time.Now()
	last := p.renewedAt.Load()
	if last != nil && now.Sub(*last) < TTL/4 {
		return nil
	}
	err := p.store.Renew(ctx, p.key)
	if errors.Is(err, backend.ErrLapsed) {
		_, err = p.store.Commit(ctx, backend.Txn{Puts: []backend.Put{{Key: p.key, TTL: TTL}}})
	}
	if err == nil {
		p.renewedAt.Store(&now)
	}
	return err
}

// KeepAlive renews the pulse while there are waiters, until ctx is cancelled.
func (p *Pulse) KeepAlive(ctx context.Context) {
	for background.Sleep(ctx, TTL/10) {
		// A call that is granted at once needs no pulse, so creating it is left to the first call that queues.
		if p.waiters.Load() == 0 || p.renewedAt.Load() == nil {
			continue
		}
		err := p.Ensure(ctx)
		if err != nil && ctx.Err() == nil {
			p.log.Warn("cannot keep the waiters' places", "error", err)
		}
	}
}
