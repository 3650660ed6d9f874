// Package background runs the goroutines of a lease manager, and stops them together.
package background

import (
	"context"
	"sync"
	"time"
)

// RetryPause is how long background work waits before it tries a failing store again.
const RetryPause = 250 * time.Millisecond

// Group is a set of goroutines that share one context.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	// mu keeps Go from starting a goroutine after Stop has begun to wait.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewGroup returns a group whose context has the values of ctx, but is cancelled only by [Group.Stop].
func NewGroup(ctx context.Context) *Group {
	g := &Group{}
	g.ctx, g.cancel = context.WithCancel(context.WithoutCancel(ctx))
	return g
}

// Context is cancelled when the group is stopped.
func (g *Group) Context() context.Context { return g.ctx }

// Stopped reports whether [Group.Stop] has been called.
func (g *Group) Stopped() bool { return g.ctx.Err() != nil }

// Go runs work in a new goroutine. It does nothing once the group is stopped.
func (g *Group) Go(work func(context.Context)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.Stopped() {
		g.running.Go(func() { work(g.ctx) })
	}
}

// Stop cancels the group's context and waits for its goroutines.
func (g *Group) Stop() {
	g.mu.Lock()
	g.cancel()
	g.mu.Unlock()
	g.running.Wait()
}

// Sleep waits for d. It returns false if ctx was cancelled first.
func Sleep(ctx context.Context, d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
