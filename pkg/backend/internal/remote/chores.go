package remote

import (
	"context"
	"sync"
	"time"
)

const (
	// maxWorkers keeps up with 64 busy callers, of whose calls about one in four leaves a chore.
	maxWorkers = 16
	maxChores  = 1 << 14
	choreTries = 8
	drainLimit = time.Second
)

type chores[E Endpoint] struct {
	mu      sync.Mutex
	queue   []func(context.Context, E) error
	workers int
	idle    chan struct{} // closed when the last worker has left
}

// Later makes a call as [Pool.Do] would, but in the background, and tries again for half a minute if it fails.
// It is for freeing what the store would free by itself in the end, so the call may also never be made.
func (p *Pool[E]) Later(call func(context.Context, E) error) {
	c := &p.chores
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == maxChores {
		return
	}
	c.queue = append(c.queue, call)
	if c.workers == 0 {
		c.idle = make(chan struct{})
	}
	if c.workers < maxWorkers {
		c.workers++
		go p.work()
	}
}

func (p *Pool[E]) work() {
	for call := p.chores.next(); call != nil; call = p.chores.next() {
		for try := range time.Duration(choreTries) {
			if Sleep(p.life, try*time.Second) != nil || p.Do(p.life, call) == nil {
				break
			}
		}
	}
}

// next returns nil when the worker is to leave.
func (c *chores[E]) next() (call func(context.Context, E) error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) > 0 {
		call, c.queue = c.queue[0], c.queue[1:]
	} else if c.workers--; c.workers == 0 {
		close(c.idle)
	}
	return call
}

func (c *chores[E]) drain() {
	c.mu.Lock()
	idle := c.idle
	c.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(drainLimit):
		}
	}
}
