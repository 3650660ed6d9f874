package state

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

const name = "prod/network"

type world struct {
	*testing.T
	*Store
	store *faulty.Store
}

func inWorld(t *testing.T, limits Limits, story func(world)) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := world{T: t, store: faulty.Open(t, t.TempDir())}
		w.Store = w.daemon(w.store, limits)
		go w.Collect(t.Context())
		story(w)
	})
}

func (w world) daemon(store backend.Store, limits Limits) *Store {
	leases, err := lease.Open(w.Context(), store, lease.Options{})
	w.ok(err)
	w.Cleanup(leases.Close)
	return New(store, leases, limits, slog.New(slog.DiscardHandler))
}

func (w world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w world) put(claim lease.Claim, content []byte) (uint64, error) {
	return w.Write(w.Context(), name, claim, bytes.NewReader(content))
}

func (w world) mustPut(content []byte) uint64 {
	w.Helper()
	number, err := w.put(lease.Claim{}, content)
	w.ok(err)
	return number
}

func (w world) send(number uint64, to io.Writer) error {
	content, err := w.Find(w.Context(), name, number)
	if err != nil {
		return err
	}
	return content.Send(w.Context(), to)
}

func (w world) want(number uint64, content []byte) {
	w.Helper()
	var got bytes.Buffer
	err := w.send(number, &got)
	if err != nil || !bytes.Equal(got.Bytes(), content) {
		w.Fatalf("version %d reads as %d bytes, want %d: %v", number, got.Len(), len(content), err)
	}
}

func (w world) keys(prefix string) []backend.Item {
	items, err := w.store.Store.List(w.Context(), prefix, "", 10000)
	w.ok(err)
	return items
}

// wantNoLeak lets the collector run, and checks that just the listed versions are stored and counted.
func (w world) wantNoLeak() {
	w.Helper()
	time.Sleep(3 * gracePeriod)
	synctest.Wait()
	m, _, err := w.readManifest(w.Context(), name)
	w.ok(err)
	want := len(m.Entries)
	for _, e := range m.Entries {
		want += e.chunks()
	}
	used, _, err := w.Usage(w.Context())
	got := len(w.keys("blob/")) + len(w.keys(tombstonePrefix))
	if err != nil || got != want || used != m.bytes() {
		w.Errorf("%d keys and %d bytes are stored, want %d and %d: %v", got, used, want, m.bytes(), err)
	}
}

// noise does not compress.
func noise(seed byte, size int) []byte {
	content := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(content)
	return content
}

func TestStatesComeBackByteForByte(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		contents := [][]byte{
			{0},
			[]byte("\ufeff{}\r\n"),
			noise(1, heldBack),
			noise(2, heldBack+1),
			noise(3, 3*chunkBytes),
		}
		samples, _ := filepath.Glob("../../../shared/samples/state/*.tfstate") // real states, where they are at hand
		for _, path := range samples {
			content, err := os.ReadFile(path)
			w.ok(err)
			contents = append(contents, content)
		}
		err := w.send(0, io.Discard)
		if !errors.Is(err, ErrNone) {
			w.Fatalf("before any write: %v", err)
		}
		for _, content := range contents {
			w.mustPut(content)
			w.want(0, content)
		}
		for i, content := range contents {
			w.want(uint64(i+1), content)
		}
		w.wantNoLeak()
	})
}

func TestRefusedWriteIsKeptOnceAndChangesNothing(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		stale, err := w.leases.Acquire(w.Context(), name, lease.Request{Who: "stale"}, lease.Owner{})
		w.ok(err)
		time.Sleep(time.Hour)
		next, err := w.leases.Acquire(w.Context(), name, lease.Request{}, lease.Owner{})
		w.ok(err)
		for range 2 {
			_, err = w.put(lease.Claim{Run: next.Secret}, []byte("successor"))
			w.ok(err)
		}
		for range 2 {
			number, err := w.put(lease.Claim{Run: stale.Secret}, []byte("stale"))
			_, refused := errors.AsType[*lease.HeldError](err)
			if !refused || number != 2 {
				w.Fatalf("got version %d, %v", number, err)
			}
		}
		if w.Delete(w.Context(), name, lease.Claim{Run: stale.Secret}) == nil {
			w.Error("a stale delete went through")
		}
		w.want(0, []byte("successor"))
		w.want(2, []byte("stale"))
		kept, err := w.Versions(w.Context(), name, 0)
		w.ok(err)
		if kept.Current != 1 || len(kept.Versions) != 2 ||
			kept.Versions[0].Who != "stale" || kept.Versions[0].Refused == "" {
			w.Errorf("the versions are %+v", kept)
		}
		w.wantNoLeak()
	})
}

func TestDeleteKeepsTheVersions(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.mustPut([]byte("one"))
		w.ok(errors.Join(w.Delete(w.Context(), name, lease.Claim{}), w.Delete(w.Context(), name, lease.Claim{})))
		err := w.send(0, io.Discard)
		if !errors.Is(err, ErrNone) {
			w.Errorf("after a delete: %v", err)
		}
		w.want(1, []byte("one"))
		number := w.mustPut([]byte("one"))
		if number != 3 {
			w.Errorf("the next write is version %d", number)
		}
		w.want(0, []byte("one"))
	})
}

func TestBadUploadsLeaveTheStateAndNoChunks(t *testing.T) {
	inWorld(t, Limits{Size: 2 << 20, Stored: 1 << 20, Name: 10 << 20}, func(w world) {
		w.mustPut([]byte("good"))
		cutOff := io.MultiReader(bytes.NewReader(noise(1, 3*chunkBytes)), iotest.ErrReader(io.ErrUnexpectedEOF))
		for want, body := range map[string]io.Reader{
			"unexpected EOF":          cutOff,
			"empty":                   bytes.NewReader(nil),
			"the limit is 2 MiB":      bytes.NewReader(make([]byte, 2<<20+1)),
			"1 MiB after compression": bytes.NewReader(noise(2, 1<<20)),
		} {
			_, err := w.Write(w.Context(), name, lease.Claim{}, body)
			if err == nil || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %q", err, want)
			}
			w.want(0, []byte("good"))
			if len(w.keys("blob/")) != 2 {
				w.Errorf("%s: chunks are left", want)
			}
		}
	})
}

func TestUploadThatLostItsStoreIsCollectedLater(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		hook := func(_ backend.Txn, commit func() error) error { w.store.Down.Store(true); return commit() }
		w.store.OnCommit.Store(&hook)
		_, err := w.put(lease.Claim{}, noise(1, 2*chunkBytes))
		if !errors.Is(err, faulty.ErrDown) || len(w.keys("blob/")) == 0 {
			w.Fatalf("got %v", err)
		}
		w.store.OnCommit.Store(nil)
		w.store.Down.Store(false)
		w.wantNoLeak()
	})
}

func TestWriteWhoseAnswerWasLostCountsOnceEvenIfItsLeaseThenEnds(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		other := w.daemon(w.store.Store, LocalLimits)
		g, err := w.leases.Acquire(w.Context(), name, lease.Request{}, lease.Owner{})
		w.ok(err)
		publishes := func(txn backend.Txn) bool { return txn.Puts[0].Key == manifestKey(name) }
		w.store.LoseAnswer(publishes, func() {
			_, err := other.leases.Revoke(w.Context(), name, lease.Intervention{})
			_, writeErr := other.Write(w.Context(), name, lease.Claim{}, strings.NewReader("later"))
			w.ok(errors.Join(err, writeErr))
		})
		number, err := w.put(lease.Claim{Run: g.Secret}, []byte("mine"))
		if number != 1 || err != nil {
			w.Fatalf("got version %d, %v", number, err)
		}
		w.wantNoLeak()
		w.want(1, []byte("mine"))
		w.want(0, []byte("later"))
	})
}

// slow takes several grace periods over its first call after skipping some.
type slow struct {
	io.ReadWriter
	skip      int
	meanwhile func()
}

func (s *slow) stall() {
	s.skip--
	if s.skip == -1 {
		s.meanwhile()
		time.Sleep(5 * gracePeriod)
	}
}

func (s *slow) Read(p []byte) (int, error)  { s.stall(); return s.ReadWriter.Read(p) }
func (s *slow) Write(p []byte) (int, error) { s.stall(); return s.ReadWriter.Write(p) }

func TestCollectorWaitsForSlowWritersAndReaders(t *testing.T) {
	inWorld(t, Limits{Size: 8 << 20, Stored: 8 << 20, Name: 1 << 20}, func(w world) {
		content := noise(1, 4*chunkBytes)
		_, err := w.Write(w.Context(), name, lease.Claim{}, &slow{bytes.NewBuffer(content), 20, func() {}})
		w.ok(err)
		var got bytes.Buffer
		w.ok(w.send(1, &slow{&got, 0, func() { w.mustPut([]byte("prunes the first")) }}))
		err = w.send(1, io.Discard)
		if !bytes.Equal(got.Bytes(), content) || !errors.Is(err, ErrNone) {
			w.Errorf("read %d bytes, and then %v", got.Len(), err)
		}
		w.wantNoLeak()
	})
}

func TestStalledAttemptDoesNotUndoWhatFollowedItsRepeat(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		a, b := []byte("a"), []byte("b")
		overtake := func() {
			w.mustPut(a)
			w.mustPut(b)
		}
		number, err := w.Write(w.Context(), name, lease.Claim{}, &slow{bytes.NewBuffer(a), 1, overtake})
		w.want(0, b)
		if number != 1 || err != nil {
			w.Errorf("the stalled attempt gave version %d, %v", number, err)
		}
		w.mustPut(a)
		w.want(0, a)
		w.wantNoLeak()
	})
}

// stalling is a store whose first read of state is slow.
type stalling struct {
	backend.Store
	meanwhile func()
}

func (s *stalling) Get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	if keys[0] == manifestKey(name) && s.meanwhile != nil {
		time.Sleep(time.Second)
		s.meanwhile()
		s.meanwhile = nil
	}
	return s.Store.Get(ctx, keys...)
}

func TestAttemptHeldUpByTheStoreDoesNotUndoWhatFollowedItsRepeat(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		a, b := []byte("a"), []byte("b")
		cutOff := w.daemon(&stalling{w.store, func() { w.mustPut(a); w.mustPut(b) }}, LocalLimits)
		_, err := cutOff.Write(w.Context(), name, lease.Claim{}, bytes.NewReader(a))
		if !errors.Is(err, errStalled) {
			w.Errorf("the stalled attempt gave %v", err)
		}
		w.want(0, b)
	})
}

func TestUploadThatWasCollectedIsNeverPublished(t *testing.T) {
	for _, readsBefore := range []int{20, 32} { // before more chunks, and before the last
		t.Run(strconv.Itoa(readsBefore), func(t *testing.T) {
			inWorld(t, LocalLimits, func(w world) {
				collect := func() { w.discard(w.Context(), w.keys(tombstonePrefix)[0].Key) }
				body := &slow{bytes.NewBuffer(noise(1, 4*chunkBytes)), readsBefore, collect}
				_, err := w.Write(w.Context(), name, lease.Claim{}, body)
				if !errors.Is(err, errStalled) {
					w.Fatalf("got %v", err)
				}
				w.wantNoLeak()
			})
		})
	}
}

// damages each spoil the keys of a blob of several chunks.
var damages = map[string]func(chunks []backend.Item) backend.Txn{
	"a missing chunk": func(c []backend.Item) backend.Txn { return backend.Txn{Deletes: []string{c[2].Key}} },
	"a flipped bit": func(c []backend.Item) backend.Txn {
		c[1].Value[1000] ^= 1
		return backend.Txn{Puts: []backend.Put{{Key: c[1].Key, Value: c[1].Value}}}
	},
	"a missing description": func(c []backend.Item) backend.Txn {
		return backend.Txn{Deletes: []string{c[len(c)-1].Key}}
	},
}

func TestDamageNeverReadsAsAWholeState(t *testing.T) {
	for damage, spoil := range damages {
		t.Run(damage, func(t *testing.T) {
			inWorld(t, LocalLimits, func(w world) {
				w.mustPut(noise(1, 3*chunkBytes))
				_, err := w.store.Commit(w.Context(), spoil(w.keys("blob/")))
				w.ok(err)
				var got bytes.Buffer
				err = w.send(0, &got)
				if !errors.Is(err, ErrDamaged) || got.Len() >= 3*chunkBytes {
					w.Errorf("read %d bytes, and %v", got.Len(), err)
				}
			})
		})
	}
}

func TestRetentionIsBoundedAndSparesTheCurrentVersion(t *testing.T) {
	const keptVersions = 100
	inWorld(t, LocalLimits, func(w world) {
		for i := range keptVersions + 5 {
			w.mustPut([]byte(strconv.Itoa(i)))
		}
		for i := range keptRefused + 5 {
			_, _ = w.put(lease.Claim{Lock: "unknown"}, []byte(strconv.Itoa(i)))
		}
		kept, err := w.Versions(w.Context(), name, 0)
		w.ok(err)
		isRefused := func(v lease.Version) bool { return v.Refused != "" }
		accepted := slices.DeleteFunc(slices.Clone(kept.Versions), isRefused)
		if len(kept.Versions) != keptVersions+keptRefused ||
			len(accepted) != keptVersions || accepted[keptVersions-1].Number != 6 {
			w.Errorf("%d versions are kept, %d of them accepted", len(kept.Versions), len(accepted))
		}
		w.want(0, []byte(strconv.Itoa(keptVersions+4)))
		w.wantNoLeak()
	})
}

func TestFullQuotaRefusesGrowthButNotWritesOrLocks(t *testing.T) {
	inWorld(t, Limits{Size: 1 << 20, Stored: 1 << 20, Name: 1 << 20, Total: 250 << 10}, func(w world) {
		for seed := range byte(5) {
			w.mustPut(noise(seed, 100<<10))
		}
		_, err := w.Write(context.Background(), "other", lease.Claim{}, bytes.NewReader(noise(9, 100<<10)))
		_, growErr := w.put(lease.Claim{}, noise(9, 300<<10))
		if !errors.Is(err, backend.ErrFull) || !errors.Is(growErr, backend.ErrFull) {
			w.Errorf("past the quota: %v, and %v", err, growErr)
		}
		w.want(0, noise(4, 100<<10))
		_, err = w.leases.Acquire(w.Context(), name, lease.Request{}, lease.Owner{})
		w.ok(err)
		w.wantNoLeak()
	})
}

func TestOldVersionsLeaveRoomForANewNamesState(t *testing.T) {
	const size = 10 << 10
	inWorld(t, Limits{Size: 1 << 20, Stored: 1 << 20, Name: 1 << 20, Total: 60 * size}, func(w world) {
		for seed := range byte(70) {
			w.mustPut(noise(seed, size))
		}
		write := func(claim lease.Claim, seed byte) error {
			_, err := w.Write(w.Context(), "new", claim, bytes.NewReader(noise(seed, size)))
			return err
		}
		w.ok(write(lease.Claim{}, 0))
		_, refused := errors.AsType[*lease.HeldError](write(lease.Claim{Lock: "unknown"}, 1))
		if !refused {
			w.Fatal("the fence did not refuse the write")
		}
		for seed := range byte(10) {
			w.ok(write(lease.Claim{}, 2+seed))
		}
		kept, err := w.Versions(w.Context(), "new", 0)
		w.ok(err)
		var numbers []uint64
		for _, v := range kept.Versions {
			numbers = append(numbers, v.Number)
		}
		want := []uint64{12, 11, 10, 2}
		if !slices.Equal(numbers, want) {
			w.Errorf("the new name keeps the versions %v, want %v", numbers, want)
		}
	})
}
