package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/txnsize"
)

// batchDelay is the longest that a commit waits for company, so a request that hangs holds up no other.
const batchDelay = 5 * time.Millisecond

// Batcher lets commits that arrive while another is under way share one request. None of a batch writes a key that
// another names, so their order does not matter. A commit that comes alone is sent at once.
type Batcher[C any] struct {
	// Capacity bounds the costs of a batch together.
	Capacity int
	// Send makes one request, and leaves each commit's outcome in it.
	Send func(context.Context, []C)

	mu       sync.Mutex
	open     *batch[C]
	underWay int
}

type batch[C any] struct {
	commits []C
	// writes has every key that the commits name, and says whether one writes it.
	writes      map[string]bool
	cost, bytes int
	timer       *time.Timer
	done        chan struct{}

	// ctx ends when the last of the callers has given up.
	ctx     context.Context
	cancel  context.CancelFunc
	callers int
}

// Commit returns once commit, which does txn, has its outcome, or else why ctx ended first.
func (b *Batcher[C]) Commit(ctx context.Context, txn backend.Txn, cost int, commit C) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	b.mu.Lock()
	if b.underWay == 0 {
		b.underWay++
		b.mu.Unlock()
		b.send(ctx, []C{commit})
		return nil
	}
	joined := b.join(txn, cost, commit)
	b.mu.Unlock()
	select {
	case <-joined.done:
		return nil
	case <-ctx.Done():
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if joined.callers--; joined.callers == 0 {
		joined.cancel()
		b.dispatch(joined) // nobody may join it now
	}
	return context.Cause(ctx)
}

func (b *Batcher[C]) join(txn backend.Txn, cost int, commit C) *batch[C] {
	written, bytes := Written(txn), txnsize.Of(txn.If, txn.Puts, txn.Deletes)
	if o := b.open; o != nil && (o.cost+cost > b.Capacity || o.bytes+bytes > backend.MaxBytes || o.clashes(txn.If, written)) {
		b.dispatch(o)
	}
	if b.open == nil {
		b.open = b.newBatch()
	}
	o := b.open
	o.commits, o.cost, o.bytes, o.callers = append(o.commits, commit), o.cost+cost, o.bytes+bytes, o.callers+1
	for _, condition := range txn.If {
		o.writes[condition.Key] = false
	}
	for _, key := range written {
		o.writes[key] = true
	}
	return o
}

func (b *batch[C]) clashes(conditions []backend.Condition, written []string) bool {
	return slices.ContainsFunc(conditions, func(c backend.Condition) bool { return b.writes[c.Key] }) ||
		slices.ContainsFunc(written, func(key string) bool { _, named := b.writes[key]; return named })
}

func (b *Batcher[C]) newBatch() *batch[C] {
	fresh := &batch[C]{writes: map[string]bool{}, done: make(chan struct{})}
	fresh.ctx, fresh.cancel = context.WithCancel(context.Background())
	fresh.timer = time.AfterFunc(batchDelay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dispatch(fresh)
	})
	return fresh
}

// dispatch sends a batch, unless it has been sent.
func (b *Batcher[C]) dispatch(full *batch[C]) {
	if full == nil || full != b.open {
		return
	}
	full.timer.Stop()
	b.open = nil
	b.underWay++
	go func() {
		defer close(full.done)
		defer full.cancel()
		b.send(full.ctx, full.commits)
	}()
}

func (b *Batcher[C]) send(ctx context.Context, commits []C) {
	b.Send(ctx, commits)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.underWay--; b.underWay == 0 {
		b.dispatch(b.open)
	}
}
