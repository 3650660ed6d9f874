// Package server is the daemon's HTTP interface: the lock API, Terraform's http backend, health and metrics.
package server

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/internal/metrics"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/lease"
)

//go:embed openapi.yaml
var openAPI []byte

// Options configures a [Server].
type Options struct {
	Version string
	Log     *slog.Logger
	Metrics *metrics.Metrics
	// Watcher is nil where no process can be watched.
	Watcher *process.Watcher
}

// Server is an [http.Handler]. Until [Server.Attach], calls that need the store answer 503.
type Server struct {
	options Options
	routes  []route
	core    atomic.Pointer[core]
	// serving ends when the daemon begins to shut down.
	serving context.Context
	drain   context.CancelFunc
}

// core is what needs the store, or the reason that there is none yet.
type core struct {
	leases *lease.Manager
	states *state.Store
	absent error
}

// New returns a server with no store.
func New(options Options) *Server {
	s := &Server{options: options}
	s.serving, s.drain = context.WithCancel(context.Background())
	s.routes = s.routeTable()
	s.Unavailable(errors.New("the store is not open yet"))
	return s
}

// Attach starts to serve locks and state.
func (s *Server) Attach(leases *lease.Manager, states *state.Store) {
	s.core.Store(&core{leases: leases, states: states})
}

// Unavailable sets the cause that calls are given in place of an answer.
func (s *Server) Unavailable(cause error) { s.core.Store(&core{absent: cause}) }

// Drain sends away the calls that are waiting, so that the daemon can stop once the others are done.
func (s *Server) Drain() { s.drain() }

// waiting returns the context for a call that may block.
func (s *Server) waiting(c *call) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(c.Context())
	stop := context.AfterFunc(s.serving, func() { cancel(lease.ErrShutdown) })
	return ctx, func() { stop(); cancel(nil) }
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	c := &call{Request: r, core: s.core.Load(), w: w}
	if err := s.dispatch(c); err != nil {
		s.fail(c, err)
	}
}

func (*Server) healthy(c *call) error { return c.sendText("ok") }

// readyTimeout lets a probe learn the cause before its own timeout does.
const readyTimeout = 2 * time.Second

func (s *Server) ready(c *call) error {
	if s.serving.Err() != nil {
		return lease.ErrShutdown
	}
	ctx, cancel := context.WithTimeout(c.Context(), readyTimeout)
	defer cancel()
	if err := c.leases.Ready(ctx); err != nil {
		return err
	}
	return c.sendText("ok")
}

func (s *Server) metrics(c *call) error {
	s.options.Metrics.Handler().ServeHTTP(c.w, c.Request)
	return nil
}

func (s *Server) index(c *call) error {
	return c.sendText(fmt.Sprintf("lockd %s\nHeld locks are at /v1/locks, and the API is described at /openapi.yaml.", s.options.Version))
}

func (*Server) describeAPI(c *call) error {
	c.w.Header().Set("Content-Type", "application/yaml")
	_, err := c.w.Write(openAPI)
	return err
}

func (s *Server) describeDaemon(c *call) error {
	return sendJSON(c, http.StatusOK, lease.Daemon{
		Version: s.options.Version, StoreID: c.leases.StoreID(), WatchesProcesses: s.options.Watcher != nil,
	})
}
