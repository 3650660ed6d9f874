package server

import (
	"context"
	"fmt"
	"net/http"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/pkg/lease"
)

// pool bounds the open calls of one kind. Three pools each have a quarter of the connections, so the last quarter
// is always there for renewals, releases and probes, which are in none.
type pool struct {
	kind  string
	seats chan struct{}
}

func newPool(kind string, connections int) pool {
	return pool{kind, make(chan struct{}, connections/4)}
}

// seat moves a call into a pool.
func (s *Server) seat(c *call, p pool) error {
	if s.serving.Err() != nil {
		return lease.ErrShutdown
	}
	select {
	case p.seats <- struct{}{}:
		c.leavePool()
		c.seats = p.seats
		return nil
	default:
		return s.deny(c, "busy", refusal{http.StatusTooManyRequests,
			fmt.Sprintf("this daemon has its limit of %d calls %s; try again, or raise its --max-connections", cap(p.seats), p.kind)})
	}
}

func (c *call) leavePool() {
	if c.seats != nil {
		<-c.seats
		c.seats = nil
	}
}

// waitingCall is a call that may outlast the rules that admitted it.
type waitingCall struct {
	*call
	cancel context.CancelCauseFunc
}

var errAccessChanged = refusal{http.StatusForbidden, "the daemon's access rules have changed, and no longer allow this call"}

func (w *waitingCall) judgeAgain(rules *auth.Rules) {
	if w.admittedBy == "" && !w.need.metBy(rules.Caller(w.proof), w.name) {
		w.cancel(errAccessChanged)
	}
}

// await runs work, which may block for up to wait. Its context ends if the daemon shuts down, or the caller loses its role.
func await[T any](s *Server, c *call, p pool, wait lease.Duration, work func(context.Context) (T, error)) (none T, err error) {
	if wait > 0 {
		if err := s.seat(c, p); err != nil {
			return none, err
		}
	}
	ctx, cancel := context.WithCancelCause(c.Context())
	defer cancel(nil)
	defer context.AfterFunc(s.serving, func() { cancel(lease.ErrShutdown) })()
	w := &waitingCall{c, cancel}
	s.waiters.Store(w, nil)
	defer s.waiters.Delete(w)
	if rules := s.access.Load(); rules != c.rules {
		w.judgeAgain(rules)
	}
	return work(ctx)
}
