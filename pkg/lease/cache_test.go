package lease

import (
	"context"
	"strconv"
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
		w.ok(err)
		if ended.End != EndExpired {
			w.Errorf("a lease that had expired ended as %s", ended.End)
		}

		third := w.acquire(Request{})
		_, err = acquire() // its cache shows none
		held := wantError[*HeldError](w, err)
		if held.Holders[0].ID != third.ID || third.Token != 3 {
			w.Errorf("refused for %+v, while %+v holds it", held.Holders, third)
		}
	})
}

func TestCacheEvictsItsOldestRecordsByBytes(t *testing.T) {
	const fit = 4
	cache := newRecordCache()
	put := func(name string) { cache.put(name, &cachedRecord{encoded: make([]byte, cacheBytes/fit)}) }
	for range 2 { // the second round starts from a cleared cache
		for i := range fit + 1 {
			put(strconv.Itoa(i))
			put(strconv.Itoa(i)) // a replaced record is not counted twice
		}
		if cache.get("0") != nil || cache.get("1") == nil || cache.bytes != cacheBytes {
			t.Fatalf("the cache has %q in %d bytes", cache.records.Keys(), cache.bytes)
		}
		cache.clear()
	}
}

func TestCacheKeepsTheLaterRevision(t *testing.T) {
	cache := newRecordCache()
	for _, revision := range []uint64{1, 3, 2} {
		cache.put(name, &cachedRecord{record: record{Revision: revision}})
	}
	got := cache.get(name).Revision
	if got != 3 {
		t.Errorf("the cache has revision %d, want 3", got)
	}
}
