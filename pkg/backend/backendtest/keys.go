package backendtest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

func absentKeyHasNoRevision(s storeTest) {
	s.write(put("a/b", "x"))
	s.commit(backend.Txn{Deletes: []string{"a"}})
	item := s.get("a")
	if item.Exists() || len(item.Value) != 0 {
		s.Errorf("got %+v for a key that was never written", item)
	}
	if !s.get("a/b").Exists() {
		s.Error("deleting a key took a longer one with it")
	}
}

func keysAndValuesComeBackUnchanged(s storeTest) {
	keys := []string{
		"k/a//b", "k/a/b", "k/A/b", "k/a/", "k/é 東京 ", "k/%2F?x=1&y#z+", `k/a\b"`, "k/../x",
		"k/a", "k/a$", "k/a~24", "k/<&>", "k/" + strings.Repeat("é", 255),
	}
	values := []string{"", "\x00\xff\r\n", `{"a":1}`}
	for i, key := range keys {
		s.write(put(key, values[i%len(values)]))
	}
	items, err := s.store.Get(s.Context(), keys...)
	if err != nil || len(items) != len(keys) {
		s.Fatalf("Get = %v, %v", items, err)
	}
	for i, item := range items {
		if item.Key != keys[i] || !item.Exists() || string(item.Value) != values[i%len(values)] {
			s.Errorf("%q came back as %+v", keys[i], item)
		}
	}
	got, want := s.list("k/", 4), slices.Sorted(slices.Values(keys))
	if !slices.Equal(got, want) {
		s.Errorf("List = %q, want %q", got, want)
	}
	got = s.list("k/..", 4)
	if !slices.Equal(got, []string{"k/../x"}) {
		s.Errorf("List under two dots = %q", got)
	}
	got = s.list("k/a//", 4)
	if !slices.Equal(got, keys[:1]) {
		s.Errorf("List under a doubled slash = %q", got)
	}
}

func revisionsRiseEvenAfterADelete(s storeTest) {
	first := s.write(put("k", "same"))
	second := s.write(put("k", "same"))
	got := s.get("k").Revision
	if second <= first || got != second {
		s.Errorf("two writes of one value gave revisions %d and %d, and Get gives %d", first, second, got)
	}
	s.commit(backend.Txn{Deletes: []string{"k"}})
	third := s.write(put("k", "same"))
	if third <= second {
		s.Errorf("revision %d after a delete, %d before", third, second)
	}
}

func staleRevisionWritesNothing(s storeTest) {
	old := s.write(put("guard", "1"), put("victim", "kept"))
	current := s.write(put("guard", "2"))
	holds := backend.Condition{Key: "guard", Revision: current}
	for _, stale := range []backend.Condition{
		{Key: "guard", Revision: old},
		{Key: "guard"},
		{Key: "absent", Revision: current},
	} {
		_, err := s.store.Commit(s.Context(), backend.Txn{
			If: []backend.Condition{holds, stale}, Puts: []backend.Put{put("new", "x")}, Deletes: []string{"victim"},
		})
		if !errors.Is(err, backend.ErrConflict) || s.get("new").Exists() || !s.get("victim").Exists() {
			s.Errorf("a commit on condition %+v gave %v, or wrote something", stale, err)
		}
	}
	s.commit(backend.Txn{
		If:      []backend.Condition{holds, {Key: "new"}},
		Puts:    []backend.Put{put("new", "x")},
		Deletes: []string{"victim"},
	})
	if !s.get("new").Exists() || s.get("victim").Exists() {
		s.Error("a commit whose conditions held was not applied")
	}
}

func conditionsAloneAreChecked(s storeTest) {
	revision := s.write(put("k", ""))
	s.commit(backend.Txn{})
	s.commit(backend.Txn{If: []backend.Condition{{Key: "k", Revision: revision}, {Key: "absent"}}})
	_, err := s.store.Commit(s.Context(), backend.Txn{If: []backend.Condition{{Key: "k"}}})
	if !errors.Is(err, backend.ErrConflict) {
		s.Errorf("a commit of one false condition gave %v", err)
	}
}

func burstOfCallsSucceeds(s storeTest) {
	s.write(put("k", "v"))
	var callers sync.WaitGroup
	for range 300 { // more than the connections that Consul allows a client
		callers.Go(func() {
			items, err := s.store.Get(s.Context(), "k")
			if (err != nil || !items[0].Exists()) && !s.Failed() {
				s.Errorf("Get = %v, %v", items, err)
			}
		})
	}
	callers.Wait()
}

func commitsInABurstAreJudgedApart(s storeTest) {
	var callers sync.WaitGroup
	for i := range 60 {
		callers.Go(func() {
			key, stale := "k"+strconv.Itoa(i), backend.Revision(i%2)
			revision, err := s.store.Commit(s.Context(), backend.Txn{
				If:   []backend.Condition{{Key: key, Revision: stale}},
				Puts: []backend.Put{put(key, key)},
			})
			items, getErr := s.store.Get(s.Context(), key)
			if getErr != nil || errors.Is(err, backend.ErrConflict) != (stale != 0) ||
				items[0].Revision != revision || items[0].Exists() != (stale == 0) {
				s.Errorf("%s: Commit = %d, %v; then Get = %v, %v", key, revision, err, items, getErr)
			}
		})
	}
	callers.Wait()
}

func oneOfManyRacersWins(s storeTest) {
	for round := range 5 {
		unchanged := s.get("prize").Unchanged()
		var winners atomic.Int32
		var racers sync.WaitGroup
		for i := range 16 {
			racers.Go(func() {
				_, err := s.store.Commit(s.Context(), backend.Txn{
					If: []backend.Condition{unchanged}, Puts: []backend.Put{put("prize", strconv.Itoa(i))},
				})
				if err == nil {
					winners.Add(1)
				} else if !errors.Is(err, backend.ErrConflict) {
					s.Errorf("Commit: %v", err)
				}
			})
		}
		racers.Wait()
		n := winners.Load()
		if n != 1 {
			s.Errorf("round %d had %d winners", round, n)
		}
	}
}

const lastPair = "60"

// writePairs keeps w/a and w/b equal while it counts them up to lastPair.
func (s storeTest) writePairs() (wait func()) {
	var writer sync.WaitGroup
	writer.Go(func() {
		for i, value := 1, ""; value != lastPair; i++ {
			value = strconv.Itoa(i)
			pair := []backend.Put{put("w/a", value), put("w/b", value)}
			_, err := s.store.Commit(s.Context(), backend.Txn{Puts: pair})
			if err != nil {
				s.Errorf("Commit: %v", err)
				return
			}
		}
	})
	return writer.Wait
}

func readsNeverSeeHalfACommit(s storeTest) {
	defer s.writePairs()()
	for !s.Failed() {
		items, err := s.store.Get(s.Context(), "w/a", "w/absent", "w/b")
		if err != nil || !bytes.Equal(items[0].Value, items[2].Value) || items[1].Exists() {
			s.Fatalf("Get = %+v, %v", items, err)
		}
		if string(items[0].Value) == lastPair {
			return
		}
	}
}

func (s storeTest) list(prefix string, pageSize int) (keys []string) {
	s.Helper()
	for after := ""; ; after = keys[len(keys)-1] {
		page, err := s.store.List(s.Context(), prefix, after, pageSize)
		if err != nil || len(page) > pageSize {
			s.Fatalf("List gave %d items for a limit of %d, and %v", len(page), pageSize, err)
		}
		for _, item := range page {
			stored := s.get(item.Key)
			if item.Revision != stored.Revision || !bytes.Equal(item.Value, stored.Value) {
				s.Errorf("List gave %+v, Get %+v", item, stored)
			}
			keys = append(keys, item.Key)
		}
		if len(page) < pageSize {
			return keys
		}
	}
}

func listIsOrderedAndPaged(s storeTest) {
	var want []string
	for i := range 150 {
		want = append(want, fmt.Sprintf("p/%03d", i))
	}
	for _, key := range slices.Backward(want) {
		s.write(put(key, key))
	}
	s.write(put("p", ""), put("p0", ""), put("o/1", ""))
	for _, pageSize := range []int{7, 75, 1000} {
		got := s.list("p/", pageSize)
		if !slices.Equal(got, want) {
			s.Errorf("in pages of %d: got %q", pageSize, got)
		}
	}
	got := s.list("p/14", 100)
	if !slices.Equal(got, want[140:]) {
		s.Errorf("under part of a segment: got %q", got)
	}
	page, err := s.store.List(s.Context(), "p/", "", 0)
	if err != nil || len(page) != 0 {
		s.Errorf("with a limit of 0: got %d items and %v", len(page), err)
	}
	page, err = s.store.List(s.Context(), "p/", "z", 1000)
	if err != nil || len(page) != 0 {
		s.Errorf("after a key beyond the prefix: got %d items and %v", len(page), err)
	}
	got = s.list("q/", 10)
	if len(got) != 0 {
		s.Errorf("under an unused prefix: got %q", got)
	}
}

// largestTxn is at every limit at once, with keys of a character that grows most in JSON.
func largestTxn() backend.Txn {
	var txn backend.Txn
	for i := range backend.MaxOperations {
		key := fmt.Sprintf("%02d", i) + strings.Repeat("<", backend.MaxKeyBytes-2)
		txn.Puts = append(txn.Puts, backend.Put{Key: key})
		if i > 0 && i <= backend.MaxPulses {
			txn.Puts[i].TTL = time.Hour
		}
	}
	txn.Puts[0].Value = bytes.Repeat([]byte{0xff}, backend.MaxBytes-backend.MaxOperations*backend.MaxKeyBytes)
	return txn
}

func commitsAtTheLimitsFit(s storeTest) {
	txn := largestTxn()
	s.commit(txn)
	s.commit(txn) // replacing pulses may take more room than starting them
	var keys []string
	for _, p := range txn.Puts {
		keys = append(keys, p.Key)
	}
	items, err := s.store.Get(s.Context(), keys...)
	if err != nil || !bytes.Equal(items[0].Value, txn.Puts[0].Value) || !items[len(keys)-1].Exists() {
		s.Fatalf("the largest commit did not read back: %v", err)
	}
	s.write(put(keys[0], "small"))
	got := s.get(keys[0]).Value
	if string(got) != "small" {
		s.Errorf("a large value replaced by a small one reads as %d bytes", len(got))
	}
}

func commitsPastTheLimitsAreRefused(s storeTest) {
	for name, exceed := range map[string]func(*backend.Txn){
		"a byte too many":       func(txn *backend.Txn) { txn.Puts[1].Value = []byte{0} },
		"an operation too many": func(txn *backend.Txn) { txn.Puts[0].Value, txn.Deletes = nil, []string{"x"} },
		"a pulse too many":      func(txn *backend.Txn) { txn.Puts[0].TTL = time.Hour },
		"too long a TTL":        func(txn *backend.Txn) { txn.Puts[1].TTL = 25 * time.Hour },
		"too long a key":        func(txn *backend.Txn) { txn.Puts[0] = put(txn.Puts[0].Key+"x", "") },
		"a key written twice":   func(txn *backend.Txn) { txn.Puts[0].Key = txn.Puts[1].Key },
	} {
		txn := largestTxn()
		exceed(&txn)
		_, err := s.store.Commit(s.Context(), txn)
		if !errors.Is(err, backend.ErrInvalid) || s.get(txn.Puts[2].Key).Exists() {
			s.Errorf("%s: got %v, or something was written", name, err)
		}
	}
}

func endedContextIsAnError(s storeTest) {
	ctx, cancel := context.WithCancel(s.Context())
	cancel()
	s.wantNoAnswers(ctx)
}

func closedStoreNeverSaysAbsent(s storeTest) {
	m := s.watch(s.Context())
	err := s.store.Close()
	if err != nil {
		s.Fatalf("Close: %v", err)
	}
	m.awaitEnd()
	s.wantNoAnswers(s.Context())
}

func (s storeTest) wantNoAnswers(ctx context.Context) {
	_, err := s.store.Get(ctx, "k")
	if err == nil {
		s.Error("Get answered")
	}
	_, err = s.store.List(ctx, "k", "", 1)
	if err == nil {
		s.Error("List answered")
	}
	_, err = s.store.Commit(ctx, backend.Txn{Puts: []backend.Put{put("k", "")}})
	if err == nil || errors.Is(err, backend.ErrConflict) {
		s.Errorf("Commit gave %v", err)
	}
	err = s.store.Renew(ctx, "k")
	if err == nil || errors.Is(err, backend.ErrLapsed) {
		s.Errorf("Renew gave %v", err)
	}
}
