// Package remote holds what the stores that live across a network have in common: choosing among endpoints,
// noticing that one has gone silent, cleaning up in the background, and keeping prefixes apart.
package remote

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"
)

// trustFor is how long an answer counts as proof that an endpoint is up.
const trustFor = 500 * time.Millisecond

var errClosed = errors.New("the store is closed")

// Endpoint is one way into a store.
type Endpoint interface {
	comparable
	// String names the endpoint in errors.
	fmt.Stringer
	// Probe makes the cheapest read that needs a leader with a quorum.
	Probe(ctx context.Context) error
}

// Pool keeps to one of a store's endpoints for as long as that one answers.
type Pool[E Endpoint] struct {
	endpoints []E
	life      context.Context
	end       context.CancelFunc
	chores    chores[E]
	asking    chan struct{} // holds a mark for each Ask under way

	mu      sync.Mutex
	current int
	heard   time.Time // when current last answered
}

// NewPool returns a pool of at least one endpoint. It contacts none.
func NewPool[E Endpoint](endpoints []E) *Pool[E] {
	p := &Pool[E]{endpoints: endpoints, asking: make(chan struct{}, maxAsking)}
	p.life, p.end = context.WithCancel(context.Background())
	return p
}

// Close gives the chores a moment to finish, then ends every call.
func (p *Pool[E]) Close() {
	p.chores.drain()
	p.end()
}

// bind returns a context that also ends when the pool closes.
func (p *Pool[E]) bind(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if p.life.Err() != nil {
		cancel(errClosed) // AfterFunc would leave time for a call to start
	}
	stop := context.AfterFunc(p.life, func() { cancel(errClosed) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}

func (p *Pool[E]) preferred() (index int, trusted bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current, time.Since(p.heard) < trustFor
}

func (p *Pool[E]) trust(e E) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.current, p.heard = slices.Index(p.endpoints, e), time.Now()
}

func (p *Pool[E]) distrust(e E) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.endpoints[p.current] == e {
		p.current, p.heard = (p.current+1)%len(p.endpoints), time.Time{}
	}
}
