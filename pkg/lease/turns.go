package lease

import (
	"context"
	"fmt"
	"sync"
)

// turns lets one call at a time change a name, in order of arrival. It spares a daemon conflicts with itself;
// safety rests on the store's conditions alone.
type turns struct {
	mu     sync.Mutex
	byName map[string]*turn
}

type turn struct {
	taken chan struct{}
	users int
}

func (ts *turns) take(ctx context.Context, name string) (done func(), err error) {
	ts.mu.Lock()
	if ts.byName == nil {
		ts.byName = map[string]*turn{}
	}
	t := ts.byName[name]
	if t == nil {
		t = &turn{taken: make(chan struct{}, 1)}
		ts.byName[name] = t
	}
	t.users++
	ts.mu.Unlock()

	leave := func() {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		if t.users--; t.users == 0 {
			delete(ts.byName, name)
		}
	}
	// Behind a store that hangs, each call ahead takes its whole timeout.
	ctx, cancel := context.WithTimeout(ctx, 3*storeTimeout)
	defer cancel()
	select {
	case t.taken <- struct{}{}:
		return func() { <-t.taken; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, fmt.Errorf("waiting for earlier calls on %s: %w", name, context.Cause(ctx))
	}
}
