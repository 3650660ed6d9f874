// Package daemon puts the parts of lockd serve together, and takes them apart in the right order.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/metrics"
	"github.com/lockd/lockd/internal/notify"
	"github.com/lockd/lockd/internal/page"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/internal/stores"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// shutdownTimeout is for writes of state that are under way, within Kubernetes' default grace of 30 s.
	shutdownTimeout = 25 * time.Second
	// closeTimeout is for the last answers to leave. No renewal is taken meanwhile.
	closeTimeout = 200 * time.Millisecond
	openTimeout  = 5 * time.Second
)

// Options says what to serve, and where.
type Options struct {
	Listen, Config string
	Storage
	// StateKeyFile is empty if state is not encrypted.
	StateKeyFile string
	// TLSCert and TLSKey are files, or both empty.
	TLSCert, TLSKey string
	// MaxConnections is zero for the default.
	MaxConnections int
	Version        string
	Log            *slog.Logger
	// Page is as in [server.Options].
	Page http.Handler
	// Reload is signalled when the configuration is to be read again.
	Reload <-chan os.Signal
}

type daemon struct {
	Options
	settings *settings
	metrics  *metrics.Metrics
	watcher  *process.Watcher
	server   *server.Server
	// store is not measured, so that what else it can do shows.
	store backend.Store
	vault *state.Vault
	// firstKeys is what the key file held at the start.
	firstKeys *state.Keys
}

// Run serves until ctx ends. It releases nothing: leases outlive the daemon.
func Run(ctx context.Context, options Options) error {
	paceCollector()
	d := &daemon{Options: options, settings: &settings{path: options.Config, log: options.Log}, metrics: metrics.New(options.Version)}
	if err := d.settings.load(); err != nil {
		return err
	}
	endpoint, err := d.endpoint()
	if err != nil {
		return err
	}
	if d.firstKeys, err = d.loadKeys(); err != nil {
		return err
	}
	err = d.openStore(ctx)
	if err != nil {
		return err
	}
	defer d.closeStore()
	listener, url, err := endpoint.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if d.watcher, err = process.NewWatcher(); err != nil {
		d.Log.Warn("no process can be watched here, so a killed plain Terraform keeps its lock until unwatched_ttl; use lockd run", "because", err)
	}
	d.server = server.New(server.Options{
		Version: d.Version, Log: d.Log, Metrics: d.metrics, Watcher: d.watcher,
		Page: page.Handler(), Access: d.settings.access, MaxConnections: endpoint.connections,
	})
	return d.serve(ctx, listener, url, d.metrics.Measure(d.store))
}

func (d *daemon) serve(ctx context.Context, listener net.Listener, url string, store backend.Store) error {
	// The leases are tended until the last call has been answered.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer end()
	failed, attached := make(chan error, 2), make(chan struct{})
	background.Go(func() { failed <- d.keepLeases(life, store, attached) })
	background.Go(func() { d.reloadOnSignal(life) })
	select {
	case <-attached:
	case err := <-failed:
		return err
	case <-time.After(time.Second): // a store that is down must not keep /healthz from answering
	}

	web := d.server.HTTP()
	background.Go(func() { failed <- web.Serve(listener) })
	d.Log.Info("serving", "addr", url, "store", d.Store, "version", d.Version)
	var err error
	select {
	case err = <-failed:
	case <-d.storeLife().Done():
		// Only opening the store again can tell what is on its disk, so the daemon exits to be restarted.
		err = fmt.Errorf("the store has stopped: %w", context.Cause(d.storeLife()))
		return errors.Join(err, web.Close())
	case <-ctx.Done():
	}
	d.Log.Info("shutting down; leases stay as they are")
	return errors.Join(err, d.shutDown(life, web))
}

// shutDown keeps listening while the calls under way end, so that live runs renew their leases to the last.
func (d *daemon) shutDown(ctx context.Context, web *http.Server) error {
	d.server.Drain()
	draining, cancel := context.WithTimeout(ctx, shutdownTimeout)
	defer cancel()
	err := d.server.AwaitDrained(draining)
	if err != nil {
		d.Log.Warn("cut off calls that did not end in time")
	}
	closing, cancel := context.WithTimeout(ctx, closeTimeout)
	defer cancel()
	err = web.Shutdown(closing)
	if err != nil {
		return web.Close()
	}
	return nil
}

func (d *daemon) closeStore() {
	err := d.store.Close()
	if err != nil {
		d.Log.Warn("the store was not closed cleanly; keep all of its files", "error", err)
	}
}

// keepLeases opens the lease manager, as soon as the store answers, and runs it until ctx ends.
func (d *daemon) keepLeases(ctx context.Context, store backend.Store, attached chan<- struct{}) error {
	outbox := d.newOutbox(store)
	leases, err := d.openLeases(ctx, store, outbox)
	if err != nil {
		return err
	}
	defer leases.Close()
	if err := d.checkBucket(ctx); err != nil {
		return err
	}
	if err := leases.Ready(ctx); err != nil {
		d.Log.Warn("the store cannot be served yet", "error", err)
	}
	states := d.vault.Fenced(leases)
	measure := d.metrics.Observe(leases, states)
	d.server.Attach(leases, states)
	close(attached)

	var collector sync.WaitGroup
	defer collector.Wait()
	collector.Go(func() { states.Collect(ctx) })
	collector.Go(func() { outbox.Run(ctx) })
	collector.Go(func() { d.warnOfStore(ctx) })
	measure(ctx)
	return nil
}

func (d *daemon) openLeases(ctx context.Context, store backend.Store, outbox *notify.Outbox) (*lease.Manager, error) {
	options := lease.Options{
		Policy: d.settings.policy, Log: d.Log, OnEnd: d.metrics.Ended, OnRenew: d.metrics.Renewed, Outbox: outbox.Entry,
		// Nothing in etcd or Consul shows that it was put back to a snapshot of its own.
		ClockTokens: stores.Shared(d.Store),
	}
	if d.watcher != nil {
		options.Processes = d.watcher
	}
	for tries := 0; ; tries++ {
		attempt, cancel := context.WithTimeout(ctx, openTimeout)
		leases, err := lease.Open(attempt, store, options)
		if err == nil {
			if err = d.useKeys(attempt, d.firstKeys); err != nil {
				leases.Close()
			}
		}
		cancel()
		if _, refused := errors.AsType[*lease.InvalidError](err); err == nil || refused || errors.Is(err, state.ErrSettings) {
			return leases, err
		}
		if d.server.Unavailable(err); tries%20 == 0 {
			d.Log.Warn("the store does not answer; trying again", "error", err)
		}
		select {
		case <-time.After(500 * time.Millisecond):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}
