package remote

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/txnsize"
)

// batchDelay is the longest that a commit waits in a batch, so a request that hangs holds up no other.
const batchDelay = 5 * time.Millisecond

// Batcher lets the commits that arrive while a request is in flight share the next request. A commit that finds none
// in flight is sent at once. No commit of a batch writes a key that another reads or writes, so their order does not
// matter. C is a commit in the store's own form.
type Batcher[C any] struct {
	// Capacity bounds the sum of the costs in a batch.
	Capacity int
	// Send makes one request, and records each commit's outcome in that commit.
	Send func(context.Context, []C)

	mu sync.Mutex
	// open is the batch that still takes commits, if there is one.
	open     *batch[C]
	inFlight int
}

type batch[C any] struct {
	commits []C
	// keys has every key that the commits read or write, and says whether one writes it.
	keys        map[string]bool
	cost, bytes int
	timer       *time.Timer
	done        chan struct{}

	// ctx ends when the last of the callers has given up.
	ctx     context.Context
	cancel  context.CancelFunc
	callers int
}

// Commit sends commit, which is txn in the store's form. It returns nil once Send has recorded the outcome, or else
// why ctx ended first.
func (b *Batcher[C]) Commit(ctx context.Context, txn backend.Txn, cost int, commit C) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	b.mu.Lock()
	if b.inFlight == 0 {
		b.inFlight++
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
		b.leave(joined)
		return context.Cause(ctx)
	}
}

// join adds a commit to the open batch, or to a new one if it does not fit there. The caller holds the mutex.
func (b *Batcher[C]) join(txn backend.Txn, cost int, commit C) *batch[C] {
	written, bytes := Written(txn), txnsize.Of(txn.If, txn.Puts, txn.Deletes)
	if b.open != nil {
		fits := b.open.cost+cost <= b.Capacity && b.open.bytes+bytes <= backend.MaxBytes
		if !fits || b.open.conflictsWith(txn.If, written) {
			b.dispatch(b.open)
		}
	}
	if b.open == nil {
		b.open = b.newBatch()
	}
	open := b.open
	open.commits = append(open.commits, commit)
	open.cost += cost
	open.bytes += bytes
	open.callers++
	for _, condition := range txn.If {
		open.keys[condition.Key] = false
	}
	for _, key := range written {
		open.keys[key] = true
	}
	return open
}

// leave cancels a batch when its last caller has given up.
func (b *Batcher[C]) leave(joined *batch[C]) {
	b.mu.Lock()
	defer b.mu.Unlock()
	joined.callers--
	if joined.callers == 0 {
		joined.cancel()
		b.dispatch(joined) // or a later commit would join a cancelled batch
	}
}

func (b *batch[C]) conflictsWith(conditions []backend.Condition, written []string) bool {
	isWritten := func(c backend.Condition) bool { return b.keys[c.Key] }
	isUsed := func(key string) bool {
		_, used := b.keys[key]
		return used
	}
	return slices.ContainsFunc(conditions, isWritten) || slices.ContainsFunc(written, isUsed)
}

func (b *Batcher[C]) newBatch() *batch[C] {
	fresh := &batch[C]{keys: map[string]bool{}, done: make(chan struct{})}
	fresh.ctx, fresh.cancel = context.WithCancel(context.Background())
	fresh.timer = time.AfterFunc(batchDelay, func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.dispatch(fresh)
	})
	return fresh
}

// dispatch sends a batch in the background, unless it has been sent. The caller holds the mutex.
func (b *Batcher[C]) dispatch(ready *batch[C]) {
	if ready == nil || ready != b.open {
		return
	}
	ready.timer.Stop()
	b.open = nil
	b.inFlight++
	go func() {
		defer close(ready.done)
		defer ready.cancel()
		b.send(ready.ctx, ready.commits)
	}()
}

// send makes a request, and then dispatches the open batch if no other request is in flight.
func (b *Batcher[C]) send(ctx context.Context, commits []C) {
	b.Send(ctx, commits)
	b.mu.Lock()
	defer b.mu.Unlock()
	b.inFlight--
	if b.inFlight == 0 {
		b.dispatch(b.open)
	}
}
