package lease

import (
	"context"
	"testing"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
)

// unwatched is a store whose watch lags for ever.
type unwatched struct{ backend.Store }

func (unwatched) Watch(ctx context.Context, _ string, _ func([]backend.Item)) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestStaleCacheDecidesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		lagging := w.start(faulty.Wrap(unwatched{w.store.Store}), nil).m
		acquire := func() (Grant, error) { return lagging.Acquire(w.Context(), name, Request{}, Owner{}) }
		first, err := acquire()
		w.ok(err)

		w.release(first, Outcome{})
		second, err := acquire() // its cache shows a holder
		w.ok(err)

		pass(ttl)
		ended, err := lagging.Release(w.Context(), name, second.Secret, Outcome{})
		if w.ok(err); ended.End != EndExpired {
			w.Errorf("a lease that had expired ended as %s", ended.End)
		}

		third := w.acquire(Request{})
		_, err = acquire() // its cache shows none
		if held := wantError[*HeldError](w, err); held.Holders[0].ID != third.ID || third.Token != 3 {
			w.Errorf("refused for %+v, while %+v holds it", held.Holders, third)
		}
	})
}
