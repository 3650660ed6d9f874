// Package server is the daemon's HTTP interface: the lock API, Terraform's http backend, health and metrics.
package server

import (
	"cmp"
	"container/list"
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/lockd/lockd/internal/auth"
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
	// Page, if set, serves / and /ui/… to anyone.
	Page http.Handler
	// Access is nil for no access control, which is safe only on a loopback address.
	Access *auth.Rules
	// MaxConnections is zero for [DefaultMaxConnections].
	MaxConnections int
}

// Server is an [http.Handler]. Until [Server.Attach], calls that need the store answer 503.
type Server struct {
	options Options
	routes  []route
	core    atomic.Pointer[core]
	// serving ends when the daemon begins to shut down.
	serving context.Context
	drain   context.CancelFunc

	access    atomic.Pointer[auth.Rules]
	logins    *logins
	denialLog *rate.Limiter
	// waiters is a set of [*waitingCall].
	waiters                     sync.Map
	connections                 connections
	working, queueing, watching pool
	lanes                       lanes
	uploads, downloads          transfers
	failures                    failures
}

// core is what needs the store, or the reason that there is none yet.
type core struct {
	leases *lease.Manager
	states *state.Store
	absent error
}

// New returns a server with no store.
func New(options Options) *Server {
	limit := cmp.Or(options.MaxConnections, DefaultMaxConnections)
	s := &Server{
		options: options, logins: newLogins(), denialLog: rate.NewLimiter(1, 30),
		connections: connections{limit: limit, open: map[net.Conn]*list.Element{}},
		working:     newPool("under way", limit), queueing: newPool("queueing for locks", limit), watching: newPool("waiting for changes", limit),
	}
	s.uploads.grace, s.downloads.grace = uploadGrace, downloadGrace
	s.access.Store(options.Access)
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

// Drain sends away the calls that are waiting, and from now on all new ones but renewals, releases and probes.
func (s *Server) Drain() { s.drain() }

// AwaitDrained returns once the calls that were under way at [Server.Drain] have ended, or with ctx.
func (s *Server) AwaitDrained(ctx context.Context) error {
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for len(s.working.seats)+len(s.queueing.seats) > 0 {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-store")
	c := &call{
		Request: r, core: s.core.Load(), rules: s.access.Load(), w: w, lanes: &s.lanes, connections: &s.connections,
	}
	if r.ContentLength != 0 {
		// This also bounds the HTTP server's wait for a body that no handler reads.
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(bodyTimeout)) // only a test's recorder cannot
	}
	defer c.hurryReader()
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

func (s *Server) page(c *call) error {
	if s.options.Page != nil {
		s.options.Page.ServeHTTP(c.w, c.Request)
		return nil
	}
	if c.URL.Path != "/" {
		return noRoute(c)
	}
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
