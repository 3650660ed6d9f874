// Package server is the daemon's HTTP interface: the lock API, Terraform's http backend, health and metrics.
//
// Every request takes the same way. [Server.ServeHTTP], in dispatch.go, finds its route in the table of routes.go,
// authorises it, counts it against the limit on concurrent calls, and runs the route's handler. A handler, such as the
// one in acquire.go, reads the request, calls the lease manager or the state store, and sends the result. If it returns
// an error, problem.go turns that into the response.
package server

import (
	"cmp"
	"container/list"
	"context"
	"errors"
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
	storage atomic.Pointer[storage]
	// serving ends when the daemon begins to shut down.
	serving     context.Context
	stopServing context.CancelFunc

	// access is nil while there is no access control.
	access atomic.Pointer[auth.Rules]
	// waiters is the set of every [*waitingCall], so that new access rules can end those that they do not allow.
	waiters sync.Map
	logins  *loginLimiter
	// strangerLog limits the log lines that a caller with no credential can cause.
	strangerLog *rate.Limiter

	connections connections
	// A call starts in the working pool. It moves to queueing while it waits for a lock, and to watching while it
	// waits for a name to change.
	working, queueing, watching pool
	throttles                   throttles
	uploads, downloads          transfers

	failures failures
}

// storage is the part of the server that needs the store.
type storage struct {
	leases *lease.Manager
	states *state.Store
	// unavailable says why the other fields are nil, if they are.
	unavailable error
}

// New returns a server with no store.
func New(options Options) *Server {
	limit := cmp.Or(options.MaxConnections, DefaultMaxConnections)
	s := &Server{
		options:     options,
		logins:      newLoginLimiter(),
		strangerLog: rate.NewLimiter(1, 30),
		connections: connections{limit: limit, open: map[net.Conn]*list.Element{}},
		working:     newPool("under way", limit),
		queueing:    newPool("queueing for locks", limit),
		watching:    newPool("waiting for changes", limit),
		uploads:     transfers{maxLag: maxUploadLag},
		downloads:   transfers{maxLag: maxDownloadLag},
	}
	s.access.Store(options.Access)
	s.serving, s.stopServing = context.WithCancel(context.Background())
	s.routes = s.routeTable()
	s.Unavailable(errors.New("the store is not open yet"))
	return s
}

// Attach starts to serve locks and state.
func (s *Server) Attach(leases *lease.Manager, states *state.Store) {
	s.storage.Store(&storage{leases: leases, states: states})
}

// Unavailable makes every call that needs the store fail with cause, until [Server.Attach].
func (s *Server) Unavailable(cause error) { s.storage.Store(&storage{unavailable: cause}) }

// SetAccess turns access control on, or replaces its rules. Calls that are waiting are authorised again.
func (s *Server) SetAccess(rules *auth.Rules) {
	s.access.Store(rules)
	s.waiters.Range(func(waiter, _ any) bool {
		waiter.(*waitingCall).reauthorise(rules)
		return true
	})
}

// Drain ends the calls that are waiting, and from now on refuses all new ones but renewals, releases and probes.
func (s *Server) Drain() { s.stopServing() }

// AwaitDrained returns once the calls that were in flight at [Server.Drain] have ended, or when ctx ends.
func (s *Server) AwaitDrained(ctx context.Context) error {
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for len(s.working.slots)+len(s.queueing.slots) > 0 {
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
