package remote

import (
	"context"
	"sync"
	"time"
)

const (
	// maxWorkers keeps up with 64 busy callers, of whose calls about one in four leaves something to clean up.
	maxWorkers   = 16
	maxQueued    = 1 << 14
	cleanupTries = 8
	drainTimeout = time.Second
)

// cleanupQueue holds the calls that wait for a background worker. Workers run only while it has some.
type cleanupQueue[E Endpoint] struct {
	mu      sync.Mutex
	calls   []func(context.Context, E) error
	workers int
	idle    chan struct{} // closed when the last worker has exited
}

// CleanUp makes an idempotent call in the background, and retries it for half a minute if it fails.
// It is for freeing what the store would free by itself in the end, so the call may also be dropped.
func (p *Pool[E]) CleanUp(call func(context.Context, E) error) {
	q := &p.cleanups
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.calls) == maxQueued {
		return
	}
	q.calls = append(q.calls, call)
	if q.workers == 0 {
		q.idle = make(chan struct{})
	}
	if q.workers < maxWorkers {
		q.workers++
		go p.cleanupWorker()
	}
}

func (p *Pool[E]) cleanupWorker() {
	for {
		call := p.cleanups.next()
		if call == nil {
			return
		}
		p.runCleanup(call)
	}
}

func (p *Pool[E]) runCleanup(call func(context.Context, E) error) {
	for try := range cleanupTries {
		err := Sleep(p.lifetime, time.Duration(try)*time.Second)
		if err != nil {
			return
		}
		_, err = Retry(p.lifetime, p, func(ctx context.Context, e E) (struct{}, error) {
			return struct{}{}, call(ctx, e)
		})
		if err == nil {
			return
		}
	}
}

// next returns nil if the queue is empty, and then counts the calling worker as gone.
func (q *cleanupQueue[E]) next() func(context.Context, E) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.calls) > 0 {
		call := q.calls[0]
		q.calls = q.calls[1:]
		return call
	}
	q.workers--
	if q.workers == 0 {
		close(q.idle)
	}
	return nil
}

// drain waits a moment for the workers to finish.
func (q *cleanupQueue[E]) drain() {
	q.mu.Lock()
	idle := q.idle
	q.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(drainTimeout):
		}
	}
}
