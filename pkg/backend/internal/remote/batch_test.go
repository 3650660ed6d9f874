package remote

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

func TestBatches(t *testing.T) {
	put := func(key string, size int) backend.Txn {
		return backend.Txn{Puts: []backend.Put{{Key: key, Value: make([]byte, size)}}}
	}
	a, b, c := put("a", 1), put("b", 1), put("c", 1)
	readA := backend.Txn{If: []backend.Condition{{Key: "a"}}}
	for name, test := range map[string]struct {
		txns []backend.Txn
		want string
	}{
		"others share a request":        {[]backend.Txn{a, b, c}, "0 123"},
		"also two readers of a key":     {[]backend.Txn{readA, readA}, "0 12"},
		"up to the capacity":            {[]backend.Txn{a, b, c, put("d", 1)}, "0 123 4"},
		"up to a commit's size":         {[]backend.Txn{put("a", 200<<10), put("b", 200<<10), c}, "0 1 23"},
		"not two writes of a key":       {[]backend.Txn{a, {Deletes: []string{"a"}}}, "0 1 2"},
		"not a write and its reader":    {[]backend.Txn{a, readA}, "0 1 2"},
		"not a reader and then a write": {[]backend.Txn{readA, a}, "0 1 2"},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				sent := make(chan string, 10)
				batcher := Batcher[byte]{Capacity: 3, Send: func(_ context.Context, ids []byte) {
					sent <- string(ids)
					time.Sleep(time.Hour) // and none waits for that
				}}
				var callers sync.WaitGroup
				defer callers.Wait()
				for i, txn := range slices.Concat([]backend.Txn{put("first", 1)}, test.txns) {
					callers.Go(func() {
						err := batcher.Commit(t.Context(), txn, 1, '0'+byte(i))
						if err != nil {
							t.Error(err)
						}
					})
					synctest.Wait()
				}
				time.Sleep(batchDelay)
				synctest.Wait()
				var got []string
				for len(sent) > 0 {
					got = append(got, <-sent)
				}
				if strings.Join(got, " ") != test.want {
					t.Errorf("sent %q, want %q", got, test.want)
				}
			})
		})
	}
}

func TestBatchLastsAsLongAsItsMostPatientCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start, ended := time.Now(), make(chan time.Duration, 2)
		batcher := Batcher[int]{Capacity: 9, Send: func(ctx context.Context, _ []int) {
			<-ctx.Done()
			ended <- time.Since(start)
		}}
		for _, patience := range []time.Duration{time.Second, 2 * time.Second, 3 * time.Second} {
			go func() {
				ctx, cancel := context.WithTimeout(t.Context(), patience)
				defer cancel()
				err := batcher.Commit(ctx, backend.Txn{}, 1, 0)
				alone := patience == time.Second
				if time.Since(start) != patience || !alone && !errors.Is(err, context.DeadlineExceeded) {
					t.Errorf("a caller with %v left after %v: %v", patience, time.Since(start), err)
				}
			}()
			synctest.Wait()
		}
		first, second := <-ended, <-ended
		if first != time.Second || second != 3*time.Second {
			t.Errorf("the requests ended after %v and %v", first, second)
		}
		synctest.Wait()
	})
}
