package lease

import (
	"context"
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
	// answering ends when the store has kept a call waiting in vain. The calls behind that one then fail with it,
	// instead of each waiting as long again.
	answering context.Context
	hung      context.CancelCauseFunc
}

// take waits for the name's turn. done must be given the store's error if that timed out, and nil otherwise.
func (ts *turns) take(ctx context.Context, name string) (done func(timeout error), err error) {
	ts.mu.Lock()
	if ts.byName == nil {
		ts.byName = map[string]*turn{}
	}
	t := ts.byName[name]
	if t == nil {
		t = &turn{taken: make(chan struct{}, 1)}
		ts.byName[name] = t
	}
	if t.users++; t.answering == nil || t.answering.Err() != nil {
		t.answering, t.hung = context.WithCancelCause(context.Background())
	}
	answering := t.answering
	ts.mu.Unlock()

	leave := func(timeout error) {
		ts.mu.Lock()
		defer ts.mu.Unlock()
		if timeout != nil {
			t.hung(timeout)
		}
		if t.users--; t.users == 0 {
			delete(ts.byName, name)
		}
	}
	select {
	case t.taken <- struct{}{}:
		return func(timeout error) { leave(timeout); <-t.taken }, nil
	case <-answering.Done():
		err = context.Cause(answering)
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	leave(nil)
	return nil, err
}
