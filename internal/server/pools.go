package server

import (
	"fmt"
	"net/http"

	"github.com/lockd/lockd/pkg/lease"
)

// pool limits how many calls of one kind are in flight. Each of the three pools has a quarter of the connections, so
// the last quarter is always free for renewals, releases and probes, which are in no pool.
type pool struct {
	// kind describes the pool's calls in a denial.
	kind string
	// slots is a semaphore, with one element for each call in the pool.
	slots chan struct{}
}

func newPool(kind string, connections int) pool {
	return pool{kind, make(chan struct{}, connections/4)}
}

// enterPool moves a call into p, out of the pool that it was in. It fails at once if p is full.
func (s *Server) enterPool(c *call, p pool) error {
	if s.serving.Err() != nil {
		return lease.ErrShutdown
	}
	select {
	case p.slots <- struct{}{}:
		c.leavePool()
		c.pool = p
		return nil
	default:
		detail := fmt.Sprintf("this daemon has its limit of %d calls %s; try again, or raise its --max-connections",
			cap(p.slots), p.kind)
		return s.deny(c, "busy", statusError{http.StatusTooManyRequests, detail})
	}
}

func (c *call) leavePool() {
	if c.pool.slots != nil {
		<-c.pool.slots
		c.pool = pool{}
	}
}
