// Package stores_test runs the etcd and Consul stores against real servers.
// Most of its tests wait for pulses, so run it with -parallel 64.
package stores_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/internal/stores"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/backendtest"
)

// patience bounds every wait, so that a broken store fails a test instead of hanging it.
const patience = time.Minute

var etcds = []cluster.Kind{cluster.Etcd, cluster.CurrentEtcd}

// TestCompliance takes one etcd cluster at a time, apart from the parallel tests: on a small machine, all at once
// would starve pulses of a few seconds. Consul's are longer, and the suite spends that time waiting.
func TestCompliance(t *testing.T) {
	for _, kind := range cluster.Kinds {
		t.Run(string(kind), func(t *testing.T) {
			for _, nodes := range []int{1, 3} {
				t.Run(fmt.Sprintf("%d nodes", nodes), func(t *testing.T) {
					if kind == cluster.Consul {
						t.Parallel()
					}
					c := cluster.Start(t, kind, cluster.Options{Nodes: nodes})
					backendtest.Run(t, func(t *testing.T) backend.Store { return open(t, c.Spec(rand.Text())) })
				})
			}
		})
	}
}

// onEach runs test in parallel on a new cluster of each kind.
func onEach(t *testing.T, kinds []cluster.Kind, options cluster.Options, test func(*testing.T, *cluster.Cluster)) {
	for _, kind := range kinds {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			test(t, cluster.Start(t, kind, options))
		})
	}
}

func open(t testing.TB, spec string) backend.Store {
	t.Helper()
	s, err := stores.Open(t.Context(), spec)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func putTxn(key string, ttl time.Duration) backend.Txn {
	return backend.Txn{Puts: []backend.Put{{Key: key, Value: []byte("value"), TTL: ttl}}}
}

func commit(t testing.TB, s backend.Store, txn backend.Txn) {
	t.Helper()
	_, err := s.Commit(t.Context(), txn)
	must(t, err)
}

// exists reads key as a caller that retries would.
func exists(t testing.TB, s backend.Store, key string) bool {
	t.Helper()
	var items []backend.Item
	eventually(t, func() (err error) {
		items, err = s.Get(t.Context(), key)
		return err
	})
	return items[0].Exists()
}

func eventually(t testing.TB, try func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pace := time.Tick(100 * time.Millisecond); ; <-pace {
		err := try()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func receive[T any](t testing.TB, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

// watcher is a watch of all keys, past its first batch.
type watcher struct {
	changes chan backend.Item
	ended   chan error
}

func watch(t testing.TB, s backend.Store) watcher {
	t.Helper()
	w := watcher{make(chan backend.Item, 1000), make(chan error, 1)}
	started := make(chan struct{})
	go func() {
		first := true
		w.ended <- s.Watch(t.Context(), "", func(batch []backend.Item) {
			if first {
				first = false
				close(started)
				return
			}
			for _, item := range batch {
				w.changes <- item
			}
		})
	}()
	select {
	case <-started:
	case err := <-w.ended:
		t.Fatalf("the watch did not start: %v", err)
	}
	return w
}

// everyCall makes each kind of call on key, and returns their errors by name.
func everyCall(ctx context.Context, s backend.Store, key string) map[string]error {
	calls := map[string]func() error{
		"Get":             func() error { return errorOf(s.Get(ctx, key)) },
		"List":            func() error { return errorOf(s.List(ctx, key, "", 10)) },
		"Renew":           func() error { return s.Renew(ctx, key) },
		"Commit":          func() error { return errorOf(s.Commit(ctx, putTxn(key, 0))) },
		"Commit, a pulse": func() error { return errorOf(s.Commit(ctx, putTxn(key, time.Hour))) },
		"Commit, a check": func() error {
			return errorOf(s.Commit(ctx, backend.Txn{If: []backend.Condition{{Key: key}}}))
		},
		"Watch": func() error {
			ctx, cancel := context.WithCancel(ctx)
			defer cancel()
			answered := false
			err := s.Watch(ctx, key, func([]backend.Item) { answered = true; cancel() })
			if !answered {
				return err
			}
			return nil
		},
	}
	var mu sync.Mutex
	var all sync.WaitGroup
	errs := map[string]error{}
	for name, call := range calls {
		all.Go(func() {
			err := call()
			mu.Lock()
			defer mu.Unlock()
			errs[name] = err
		})
	}
	all.Wait()
	return errs
}

// wantFailures checks that no call gave an answer or a verdict, and that each error matches cause.
func wantFailures(t testing.TB, errs map[string]error, cause string) {
	t.Helper()
	for name, err := range errs {
		if err == nil || errors.Is(err, backend.ErrLapsed) || errors.Is(err, backend.ErrConflict) ||
			!regexp.MustCompile(cause).MatchString(err.Error()) {
			t.Errorf("%s gave %v, want an error that says %q", name, err, cause)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }
