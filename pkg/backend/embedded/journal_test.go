package embedded

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// crashed returns a copy of an open store's folder, which is what a power cut would leave.
func crashed(t *testing.T, dir string) string {
	t.Helper()
	remains := t.TempDir()
	must(t, os.CopyFS(remains, os.DirFS(dir)))
	return remains
}

func editJournal(t *testing.T, dir string, edit func([]byte) []byte) {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(dir, journalName))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(dir, journalName), edit(data), 0o600))
}

func putAll(t *testing.T, s backend.Store, keys ...string) {
	t.Helper()
	for _, key := range keys {
		_, err := s.Commit(t.Context(), backend.Txn{Puts: []backend.Put{{Key: key, Value: []byte("value of " + key)}}})
		must(t, err)
	}
}

func wantKeys(t *testing.T, s backend.Store, want ...string) {
	t.Helper()
	items, err := s.List(t.Context(), "", "", 100)
	must(t, err)
	if !slices.EqualFunc(items, want, func(item backend.Item, key string) bool { return item.Key == key }) {
		t.Fatalf("the store holds %+v, want %q", items, want)
	}
}

func TestStoreMatchesAMapThroughCheckpointsAndCrashes(t *testing.T) {
	random, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	s, model, pulses := mustOpen(t, dir), map[string]backend.Item{}, map[string]bool{}
	var last backend.Revision
	for step := range 600 {
		key, other := fmt.Sprint("k", random.IntN(40)), fmt.Sprint("k", 40+random.IntN(20))
		if random.IntN(2) == 0 {
			key, other = other, key
		}
		put := backend.Put{
			Key: key, TTL: time.Duration(random.IntN(2)) * time.Hour,
			Value: bytes.Repeat([]byte{byte(step)}, []int{0, 10, 300, 120 << 10}[random.IntN(4)]),
		}
		revision, err := s.Commit(t.Context(), backend.Txn{
			If:      []backend.Condition{{Key: key, Revision: model[key].Revision}},
			Puts:    []backend.Put{put},
			Deletes: []string{other},
		})
		must(t, err)
		if revision <= last {
			t.Fatalf("step %d: revision %d follows %d", step, revision, last)
		}
		last = revision
		model[key] = backend.Item{Key: key, Value: put.Value, Revision: revision}
		pulses[key], pulses[other] = put.TTL > 0, false
		delete(model, other)

		switch random.IntN(40) {
		case 0:
			dir = crashed(t, dir)
			s = mustOpen(t, dir)
		case 1:
			must(t, s.Close())
			s = mustOpen(t, dir)
		}
		after, limit := fmt.Sprint("k", random.IntN(60)), 1+random.IntN(30)
		want := slices.DeleteFunc(slices.Sorted(maps.Keys(model)), func(key string) bool { return key <= after })
		got, err := s.List(t.Context(), "k", after, limit)
		must(t, err)
		if !slices.EqualFunc(got, want[:min(limit, len(want))], func(item backend.Item, key string) bool {
			return item.Key == key && item.Revision == model[key].Revision && bytes.Equal(item.Value, model[key].Value)
		}) {
			t.Fatalf("step %d: the %d items after %s are not those of %q", step, len(got), after, want)
		}
		err = s.Renew(t.Context(), after)
		if (err == nil) != pulses[after] {
			t.Fatalf("step %d: renewing %s gave %v", step, after, err)
		}
	}
}

func TestTornLastCommitIsDroppedWhole(t *testing.T) {
	dir := t.TempDir()
	source := mustOpen(t, dir)
	putAll(t, source, "a", "b")
	// A commit that a power cut tears is never acknowledged, so it has no receipt.
	before, err := os.ReadFile(filepath.Join(dir, receiptName))
	must(t, err)
	putAll(t, source, "torn")
	dir = crashed(t, dir)
	must(t, os.WriteFile(filepath.Join(dir, receiptName), before, 0o600))
	editJournal(t, dir, func(data []byte) []byte { return bytes.Replace(data, []byte("of torn"), make([]byte, 7), 1) })
	s := mustOpen(t, dir)
	wantKeys(t, s, "a", "b")
	putAll(t, s, "c")
	wantKeys(t, mustOpen(t, crashed(t, dir)), "a", "b", "c")
}

func TestJournalThatLacksAcknowledgedCommitsIsRefused(t *testing.T) {
	source := t.TempDir()
	putAll(t, mustOpen(t, source), "a", "b", "c")
	for want, harm := range map[string]func(dir string){
		"is damaged at byte": func(dir string) {
			editJournal(t, dir, func(data []byte) []byte {
				return bytes.Replace(data, []byte("of b"), []byte("of x"), 1)
			})
		},
		"has 100 of its": func(dir string) {
			editJournal(t, dir, func(data []byte) []byte { return data[:100] })
		},
		"keep the folder's files together": func(dir string) { must(t, os.Remove(filepath.Join(dir, journalName))) },
	} {
		dir := crashed(t, source)
		harm(dir)
		_, err := Open(dir)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestClosedStoreNeedsNoJournal(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	putAll(t, s, "a")
	must(t, s.Close())
	must(t, os.Remove(filepath.Join(dir, journalName)))
	putAll(t, mustOpen(t, dir), "b")
	wantKeys(t, mustOpen(t, crashed(t, dir)), "a", "b")
}
