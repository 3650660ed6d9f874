package storeutil_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/internal/storeutil"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/backendtest"
)

func TestInterceptedStorePassesTheSuite(t *testing.T) {
	backendtest.Run(t, func(t *testing.T) backend.Store {
		return storeutil.WithTimeout(faulty.Open(t, t.TempDir()), time.Minute)
	})
}

func TestTimeoutEndsEveryCallButWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		hung := faulty.Open(t, t.TempDir())
		hung.Hung.Store(true)
		store := storeutil.WithTimeout(hung, time.Second)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		start := time.Now()

		_, getErr := store.Get(ctx, "k")
		_, listErr := store.List(ctx, "", "", 1)
		_, commitErr := store.Commit(ctx, backend.Txn{})
		renewErr := store.Renew(ctx, "k")
		for _, err := range []error{getErr, listErr, commitErr, renewErr} {
			if !errors.Is(err, context.DeadlineExceeded) {
				t.Errorf("a call that hangs gave %v", err)
			}
		}
		if time.Since(start) != 4*time.Second {
			t.Errorf("four calls took %v", time.Since(start))
		}

		err := store.Watch(ctx, "", func([]backend.Item) {})
		if time.Since(start) != time.Hour {
			t.Errorf("the watch ended after %v: %v", time.Since(start), err)
		}
	})
}

func TestItems(t *testing.T) {
	store := faulty.Open(t, t.TempDir())
	var txn backend.Txn
	for _, key := range strings.Fields("a p/1 p/2 p/3 p/4 p/5 q") {
		txn.Puts = append(txn.Puts, backend.Put{Key: key})
	}
	_, err := store.Commit(t.Context(), txn)
	if err != nil {
		t.Fatal(err)
	}
	for size := 1; size <= 5; size++ {
		var got []string
		for item, err := range storeutil.Items(t.Context(), store, "p/", "p/1", size) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, item.Key)
		}
		if strings.Join(got, " ") != "p/2 p/3 p/4 p/5" {
			t.Errorf("pages of %d gave %q", size, got)
		}
	}

	var errs []error
	for _, err := range storeutil.Items(t.Context(), store, "p/", "", 2) {
		store.Down.Store(true)
		errs = append(errs, err)
	}
	if len(errs) != 3 || !errors.Is(errs[2], faulty.ErrDown) {
		t.Errorf("an outage after the first page gave %v", errs)
	}
}
