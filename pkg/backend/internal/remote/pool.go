// Package remote holds what the stores that live across a network have in common: failing over between endpoints,
// retrying, batching commits, cleaning up in the background, and keeping prefixes apart.
package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// healthyFor is how long an answer counts as proof that an endpoint is up.
const healthyFor = 500 * time.Millisecond

var errClosed = errors.New("the store is closed")

// Endpoint is one of the servers through which a store can be reached.
type Endpoint interface {
	comparable
	// String names the endpoint in errors.
	fmt.Stringer
	// Probe makes the cheapest read that needs a leader with a quorum.
	Probe(ctx context.Context) error
}

// Pool uses one of a store's endpoints for as long as that one answers, and then fails over to the next.
type Pool[E Endpoint] struct {
	endpoints []E
	// lifetime ends when the pool is closed.
	lifetime context.Context
	cancel   context.CancelFunc
	cleanups cleanupQueue[E]
	slots    chan struct{} // a semaphore for the calls of Retry

	mu         sync.Mutex
	current    int
	lastAnswer time.Time // from the current endpoint
}

// NewPool returns a pool of at least one endpoint. It contacts none.
func NewPool[E Endpoint](endpoints []E) *Pool[E] {
	p := &Pool[E]{endpoints: endpoints, slots: make(chan struct{}, maxInFlight)}
	p.lifetime, p.cancel = context.WithCancel(context.Background())
	return p
}

// Close gives the cleanups a moment to finish, then ends every call.
func (p *Pool[E]) Close() {
	p.cleanups.drain()
	p.cancel()
}

// untilClosed returns a context that also ends when the pool closes.
func (p *Pool[E]) untilClosed(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if p.lifetime.Err() != nil {
		cancel(errClosed) // AfterFunc is asynchronous, so a call could start before it
	}
	stop := context.AfterFunc(p.lifetime, func() { cancel(errClosed) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

// preferred returns the endpoint to try first, and whether it has just answered.
func (p *Pool[E]) preferred() (index int, healthy bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current, time.Since(p.lastAnswer) < healthyFor
}

func (p *Pool[E]) reportSuccess(e E) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current, p.lastAnswer = slices.Index(p.endpoints, e), time.Now()
}

// reportFailure fails over, unless another call has already done so.
func (p *Pool[E]) reportFailure(e E) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.endpoints[p.current] == e {
		p.current, p.lastAnswer = (p.current+1)%len(p.endpoints), time.Time{}
	}
}
