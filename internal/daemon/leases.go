package daemon

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/notify"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/stores"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// openTimeout limits each try to reach the store or the bucket at the start.
	openTimeout     = 5 * time.Second
	openRetryPause  = 500 * time.Millisecond
	triesPerLogLine = 20
)

// runLeases opens the lease manager as soon as the store answers, attaches it to the server, and closes attached.
// It then runs all that needs the store in the background, until ctx ends.
func (d *daemon) runLeases(ctx context.Context, attached chan<- struct{}) error {
	store := d.metrics.Measure(d.store)
	outbox := notify.New(notify.Options{
		Store:     store,
		Receivers: d.settings.receivers,
		Log:       d.Log,
		Count:     d.metrics.Notified,
	})
	leases, err := d.openLeases(ctx, store, outbox)
	if err != nil {
		return err
	}
	defer leases.Close()
	err = d.checkBucket(ctx)
	if err != nil {
		return err
	}
	err = leases.Ready(ctx)
	if err != nil {
		d.Log.Warn("the store cannot be served yet", "error", err)
	}
	states := d.repository.Fenced(leases)
	refreshGauges := d.metrics.Observe(leases, states)
	d.server.Attach(leases, states)
	close(attached)

	var background sync.WaitGroup
	background.Go(func() { states.Collect(ctx) })
	background.Go(func() { outbox.Run(ctx) })
	background.Go(func() { d.logStoreRisks(ctx) })
	background.Go(func() { refreshGauges(ctx) })
	background.Wait()
	return nil
}

// openLeases retries for as long as the store does not answer. It gives up on an error that waiting cannot mend.
func (d *daemon) openLeases(ctx context.Context, store backend.Store, outbox *notify.Outbox) (*lease.Manager, error) {
	options := lease.Options{
		Policy:  d.settings.policy,
		Log:     d.Log,
		OnEnd:   d.metrics.Ended,
		OnRenew: d.metrics.Renewed,
		Outbox:  outbox.Entry,
		// etcd or Consul may be restored from a snapshot of its own, with no sign of that. Tokens that follow the clock
		// still rise then.
		ClockTokens: stores.Shared(d.Store),
	}
	if d.watcher != nil {
		options.Processes = d.watcher
	}
	for tries := 0; ; tries++ {
		leases, err := d.tryOpenLeases(ctx, store, options)
		_, invalid := errors.AsType[*lease.InvalidError](err)
		if err == nil || invalid || errors.Is(err, state.ErrSettings) {
			return leases, err
		}
		d.server.Unavailable(err)
		if tries%triesPerLogLine == 0 {
			d.Log.Warn("the store does not answer; trying again", "error", err)
		}
		select {
		case <-time.After(openRetryPause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func (d *daemon) tryOpenLeases(ctx context.Context, store backend.Store, o lease.Options) (*lease.Manager, error) {
	ctx, cancel := context.WithTimeout(ctx, openTimeout)
	defer cancel()
	leases, err := lease.Open(ctx, store, o)
	if err != nil {
		return nil, err
	}
	err = d.useKeys(ctx, d.initialKeys)
	if err != nil {
		leases.Close()
		return nil, err
	}
	return leases, nil
}
