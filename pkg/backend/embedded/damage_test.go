package embedded_test

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/embedded"
)

var damages = flag.Int("damages", 240, "how many ways of damaging a store to try")

const database = "lockd.db"

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func mustOpen(t *testing.T, dir string) backend.Store { return faulty.Open(t, dir).Store }

func putAll(t *testing.T, s backend.Store, keys ...string) {
	for _, key := range keys {
		_, err := s.Commit(t.Context(), backend.Txn{Puts: []backend.Put{{Key: key}}})
		must(t, err)
	}
}

// model is what a store has acknowledged.
type model map[string]backend.Item

// churn commits puts and deletes at random, among that many keys.
func (m model) churn(t *testing.T, s backend.Store, random *rand.Rand, commits, keys int) {
	t.Helper()
	for range commits {
		var txn backend.Txn
		first, deleting := random.IntN(keys), random.IntN(3) == 0
		for n := range 30 {
			key := fmt.Sprintf("key/%05d", (first+n)%keys)
			if deleting {
				txn.Deletes = append(txn.Deletes, key)
				delete(m, key)
				continue
			}
			put := backend.Put{Key: key, Value: bytes.Repeat([]byte{byte(random.Int())}, random.IntN(300))}
			if n == 0 && random.IntN(4) == 0 {
				put.Value = bytes.Repeat([]byte{byte(random.Int()), 1}, 8<<10+random.IntN(999))
			}
			if n == 1 {
				put.TTL = time.Hour
			}
			txn.Puts = append(txn.Puts, put)
		}
		revision, err := s.Commit(t.Context(), txn)
		must(t, err)
		for _, put := range txn.Puts {
			m[put.Key] = backend.Item{Key: put.Key, Value: put.Value, Revision: revision}
		}
	}
}

// check fails unless the store has exactly the model's keys. It returns how many of them it refuses to read.
func (m model) check(t *testing.T, s backend.Store) (refused int) {
	t.Helper()
	for key, want := range m {
		got, err := s.Get(t.Context(), key)
		if errors.Is(err, backend.ErrDamaged) {
			refused++
		} else if err != nil || got[0].Revision != want.Revision || !bytes.Equal(got[0].Value, want.Value) {
			t.Fatalf("%s has revision %d, and was written at %d (%v)", key, got[0].Revision, want.Revision, err)
		}
	}
	all, err := s.List(t.Context(), "", "", math.MaxInt)
	if refused == 0 && (err != nil || len(all) != len(m)) {
		t.Fatalf("the store lists %d keys, and has acknowledged %d (%v)", len(all), len(m), err)
	}
	return refused
}

func TestDamagedStoreServesWhatItAcknowledgedOrRefuses(t *testing.T) {
	t.Parallel()
	random, source, acknowledged := rand.New(rand.NewPCG(3, 4)), t.TempDir(), model{}
	s := mustOpen(t, source)
	acknowledged.churn(t, s, random, 40, 600)
	must(t, s.Close())
	s = mustOpen(t, source)
	acknowledged.churn(t, s, random, 20, 600)
	older := faulty.ReadFolder(t, source)
	must(t, s.Close())
	s = mustOpen(t, source)
	acknowledged.churn(t, s, random, 10, 600)
	killed := faulty.ReadFolder(t, source)
	must(t, s.Close())
	origins := []faulty.Folder{killed, faulty.ReadFolder(t, source)}

	dir, served, refused := filepath.Join(t.TempDir(), "store"), 0, 0
	for n := range *damages {
		files := maps.Clone(origins[n%2])
		how := files.Damage(older, random)
		t.Run(how, func(t *testing.T) {
			files.WriteTo(t, dir)
			flawed := inspectAgainst(t, dir, acknowledged)
			s, err := embedded.Open(dir)
			if err != nil {
				refused++
				explained := errors.Is(err, backend.ErrDamaged) && strings.Contains(err.Error(), "lockd restore")
				if !flawed || !explained && !strings.Contains(err.Error(), "upgrade lockd") {
					t.Errorf("the refusal is %v, and Inspect found a fault: %v", err, flawed)
				}
				if !maps.EqualFunc(files, faulty.ReadFolder(t, dir), bytes.Equal) {
					t.Error("the refused folder was changed")
				}
				return
			}
			served++
			if acknowledged.check(t, s) > 0 && !flawed {
				t.Error("a value is damaged, and Inspect did not say so")
			}
			// Damage that is harmless now must not spread with later writes.
			later := maps.Clone(acknowledged)
			later.churn(t, s, rand.New(rand.NewPCG(uint64(n), 0)), 2, 600)
			must(t, s.Close())
			later.check(t, mustOpen(t, dir))
		})
	}
	t.Logf("%d were served, and %d refused", served, refused)
	if min(served, refused) < *damages/10 {
		t.Errorf("only one outcome was tried much: %d were served, and %d refused", served, refused)
	}
}

// inspectAgainst reports whether Inspect finds a fault. If it finds none, it must show all that was acknowledged.
func inspectAgainst(t *testing.T, dir string, acknowledged model) (flawed bool) {
	t.Helper()
	whole, faults, err := embedded.Inspect(dir)
	if err != nil {
		return true
	}
	defer whole.Close()
	if len(faults) == 0 {
		acknowledged.check(t, whole)
	}
	_, err = whole.List(t.Context(), "", "", math.MaxInt)
	must(t, err)
	return len(faults) > 0
}

// A false alarm would lock a team out of a whole store, so this grows and empties trees of several levels.
func TestWholeStoreIsNeverRefused(t *testing.T) {
	t.Parallel()
	random, dir, acknowledged := rand.New(rand.NewPCG(5, 6)), t.TempDir(), model{}
	for round := range 24 {
		s := mustOpen(t, dir)
		acknowledged.check(t, s)
		acknowledged.churn(t, s, random, 60, 9000)
		doomed := slices.Sorted(maps.Keys(acknowledged))
		if round%8 != 7 {
			doomed = doomed[random.IntN(len(doomed)):]
			doomed = doomed[:min(len(doomed), 300)]
		}
		for keys := range slices.Chunk(doomed, backend.MaxOperations) {
			_, err := s.Commit(t.Context(), backend.Txn{Deletes: keys})
			must(t, err)
			for _, key := range keys {
				delete(acknowledged, key)
			}
		}
		must(t, s.Close())
	}
}

func TestFilesOfTwoStoresAreRefused(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	for i, dir := range dirs {
		s := mustOpen(t, dir)
		putAll(t, s, []string{"a", "b"}[i:]...)
		must(t, s.Close())
	}
	must(t, os.Rename(filepath.Join(dirs[0], database), filepath.Join(dirs[1], database)))
	_, err := embedded.Open(dirs[1])
	if err == nil || !strings.Contains(err.Error(), "different stores") {
		t.Errorf("got %v", err)
	}
}

func TestDatabaseOfAFirstStartThatWasKilledIsNew(t *testing.T) {
	dir := t.TempDir()
	db, err := bolt.Open(filepath.Join(dir, database), 0o600, nil)
	must(t, err)
	must(t, db.Close())
	putAll(t, mustOpen(t, dir), "a")
}

func TestFileCutShortUnderAnOpenStoreStopsIt(t *testing.T) {
	dir := t.TempDir()
	s := mustOpen(t, dir)
	model{}.churn(t, s, rand.New(rand.NewPCG(7, 8)), 20, 600)
	must(t, s.Close())
	s = mustOpen(t, dir)
	must(t, os.Truncate(filepath.Join(dir, database), int64(2*os.Getpagesize())))
	_, err := s.Get(t.Context(), "key/00001")
	cause := context.Cause(s.(interface{ Life() context.Context }).Life())
	if !errors.Is(err, backend.ErrDamaged) || !errors.Is(cause, backend.ErrDamaged) {
		t.Errorf("the read gave %v, and the store stopped with %v", err, cause)
	}
}

// BenchmarkOpen times the start of a store with 200,000 keys of 600 bytes, all of which it reads.
func BenchmarkOpen(b *testing.B) {
	dir := b.TempDir()
	s, err := embedded.Open(dir)
	for first := 0; first < 200_000 && err == nil; first += 40 {
		var txn backend.Txn
		for n := range 40 {
			txn.Puts = append(txn.Puts, backend.Put{Key: fmt.Sprintf("key/%07d", first+n), Value: make([]byte, 600)})
		}
		_, err = s.Commit(b.Context(), txn)
	}
	for b.Loop() {
		if err == nil {
			err = s.Close()
		}
		if err == nil {
			s, err = embedded.Open(dir)
		}
	}
	if err != nil || s.Close() != nil {
		b.Fatal(err)
	}
}
