package rest

import (
	"context"
	"sync"
	"time"
)

const (
	// refreshAhead is how long before its expiry a credential is replaced, so that no renewal waits for the issuer.
	refreshAhead = 2 * time.Minute
	// refreshInterval throttles early refreshes when the issuer fails, or gives the same credential again.
	refreshInterval = 10 * time.Second
	// expiryMargin lets a call arrive before its credential expires.
	expiryMargin = 5 * time.Second
)

// Cached keeps a credential, and fetches the next one while that still works. It is safe for concurrent use.
type Cached[T any] struct {
	// Fetch returns a credential and its expiry, which is zero for never. It may ignore its context.
	Fetch func(context.Context) (T, time.Time, error)

	mu      sync.Mutex
	current *fetched[T]
	pending *fetched[T]
	tried   time.Time
}

type fetched[T any] struct {
	done   chan struct{}
	value  T
	expiry time.Time
	err    error
}

func (f *fetched[T]) validFor(d time.Duration) bool {
	// The wall clock goes on while a machine sleeps, as the issuer's does.
	return f != nil && (f.expiry.IsZero() || time.Until(f.expiry.Round(0)) > d)
}

// Get waits only if there is no credential that works.
func (c *Cached[T]) Get(ctx context.Context) (T, error) {
	c.mu.Lock()
	current := c.current
	valid := current.validFor(expiryMargin)
	due := !current.validFor(refreshAhead) && time.Since(c.tried) > refreshInterval
	if c.pending == nil && (due || !valid) {
		c.pending = &fetched[T]{done: make(chan struct{})}
		c.tried = time.Now()
		go c.fetch(c.pending)
	}
	pending := c.pending
	c.mu.Unlock()
	if valid {
		return current.value, nil
	}
	select {
	case <-pending.done:
		return pending.value, pending.err
	case <-ctx.Done():
		var none T
		return none, context.Cause(ctx)
	}
}

func (c *Cached[T]) fetch(f *fetched[T]) {
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	f.value, f.expiry, f.err = c.Fetch(ctx)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.pending = nil
	if f.err == nil {
		c.current = f
	}
	close(f.done)
}

// Forget drops a credential that the service has rejected.
func (c *Cached[T]) Forget() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.current = nil
}
