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
	"github.com/lockd/lockd/internal/page"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/server"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/backend"
)

const (
	// drainTimeout is how long calls in flight, such as writes of state, have to end.
	// It is within the 30 s that Kubernetes gives a pod by default.
	drainTimeout = 25 * time.Second
	// closeTimeout is how long the last responses have to leave. It is short, since no renewal is accepted meanwhile.
	closeTimeout = 200 * time.Millisecond
	// attachTimeout is how long the daemon waits for its store before it serves without. A store that is down must not
	// keep /healthz from answering.
	attachTimeout = time.Second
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
	// Reload is signalled when the configuration is to be read again.
	Reload <-chan os.Signal
}

type daemon struct {
	Options
	settings *settings
	metrics  *metrics.Metrics
	watcher  *process.Watcher
	server   *server.Server
	// store is not wrapped for metrics, since a wrapper would hide its optional methods.
	store      backend.Store
	repository *state.Repository
	// initialKeys is what the key file held at the start.
	initialKeys *state.Keys
}

// Run serves until ctx ends. It releases nothing: leases outlive the daemon.
func Run(ctx context.Context, options Options) error {
	tuneGC()
	d := &daemon{
		Options:  options,
		settings: &settings{path: options.Config, log: options.Log},
		metrics:  metrics.New(options.Version),
	}
	err := d.settings.load()
	if err != nil {
		return err
	}
	endpoint, err := d.endpoint()
	if err != nil {
		return err
	}
	d.initialKeys, err = d.loadKeys()
	if err != nil {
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
	d.watcher, err = process.NewWatcher()
	if err != nil {
		d.Log.Warn("no process can be watched here, "+
			"so a killed plain Terraform keeps its lock until unwatched_ttl; use lockd run", "because", err)
	}
	d.server = server.New(server.Options{
		Version:        d.Version,
		Log:            d.Log,
		Metrics:        d.metrics,
		Watcher:        d.watcher,
		Page:           page.Handler(),
		Access:         d.settings.access,
		MaxConnections: endpoint.maxConnections,
	})
	return d.serve(ctx, listener, url)
}

// serve runs the HTTP server and the work in the background, until ctx ends or one of them fails.
func (d *daemon) serve(ctx context.Context, listener net.Listener, url string) error {
	// The work in the background outlasts ctx, since calls in flight need the lease manager until they have ended.
	backgroundCtx, stopBackground := context.WithCancel(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	defer background.Wait()
	defer stopBackground()
	failed := make(chan error, 2)
	attached := make(chan struct{})
	background.Go(func() { failed <- d.runLeases(backgroundCtx, attached) })
	background.Go(func() { d.reloadOnSignal(backgroundCtx) })
	select {
	case <-attached:
	case err := <-failed:
		return err
	case <-time.After(attachTimeout):
	}

	web := d.server.HTTP()
	background.Go(func() { failed <- web.Serve(listener) })
	d.Log.Info("serving", "addr", url, "store", d.Store, "version", d.Version)
	var err error
	select {
	case err = <-failed:
	case <-d.storeContext().Done():
		// Only opening the store again can tell what is on its disk, so the daemon exits to be restarted.
		err = fmt.Errorf("the store has stopped: %w", context.Cause(d.storeContext()))
		return errors.Join(err, web.Close())
	case <-ctx.Done():
	}
	d.Log.Info("shutting down; leases stay as they are")
	return errors.Join(err, d.shutDown(backgroundCtx, web))
}

// shutDown keeps listening while the calls in flight end, so that live runs can renew their leases until the very end.
func (d *daemon) shutDown(ctx context.Context, web *http.Server) error {
	d.server.Drain()
	draining, cancel := context.WithTimeout(ctx, drainTimeout)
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
