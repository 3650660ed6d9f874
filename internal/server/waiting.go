package server

import (
	"context"
	"net/http"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/pkg/lease"
)

// beginWait prepares a call that may block for up to wait, and moves it into p if that is above zero.
// The context ends if the daemon shuts down, or the caller loses its role. The handler must call end.
func (s *Server) beginWait(c *call, p pool, wait lease.Duration) (ctx context.Context, end func(), err error) {
	if wait > 0 {
		err = s.enterPool(c, p)
		if err != nil {
			return nil, nil, err
		}
	}
	ctx, cancel := context.WithCancelCause(c.Context())
	ignoreShutdown := context.AfterFunc(s.serving, func() { cancel(lease.ErrShutdown) })
	waiter := &waitingCall{c, cancel}
	s.waiters.Store(waiter, nil)
	// Rules that were replaced after the call was authorised, but before it joined the waiters, have missed it.
	rules := s.access.Load()
	if rules != c.rules {
		waiter.reauthorise(rules)
	}
	end = func() {
		s.waiters.Delete(waiter)
		ignoreShutdown()
		cancel(nil)
	}
	return ctx, end, nil
}

// waitingCall is a call that may outlast the access rules that admitted it.
type waitingCall struct {
	*call
	cancel context.CancelCauseFunc
}

var errAccessChanged = statusError{
	http.StatusForbidden, "the daemon's access rules have changed, and no longer allow this call",
}

// reauthorise ends the wait if the new rules do not admit the call's token. A lease's secret stays good.
func (w *waitingCall) reauthorise(rules *auth.Rules) {
	if w.admittedBy == "" && !w.need.metBy(rules.Caller(w.proof), w.name) {
		w.cancel(errAccessChanged)
	}
}
