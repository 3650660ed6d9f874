package state

import (
	"errors"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

func (w world) keeping(versions int) world {
	policy := lease.DefaultPolicy()
	policy.KeepVersions.Value = versions
	leases, err := lease.Open(w.Context(), w.store, lease.Options{Policy: func(string) lease.Policy { return policy }})
	w.ok(err)
	w.Cleanup(leases.Close)
	w.Store = w.Fenced(leases)
	return w
}

func TestPolicySetsRetentionAndNeverDropsTheState(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		for i := range 5 {
			w.keeping(3).mustPut([]byte(strconv.Itoa(i)))
		}
		w.wantKept(3, 4, 5)
		w = w.keeping(1)
		_, _ = w.put(lease.Claim{Lock: "unknown"}, []byte("refused"))
		w.wantKept(5, 6)
		w.ok(w.Delete(w.Context(), name, lease.Claim{}))
		w.wantKept(5, 6, 7)
		w.want(5, []byte("4"))
		w.wantNoLeak()
	})
}

func TestLastRefusedWriteOutlastsNewerVersionsWhenRoomIsShort(t *testing.T) {
	inWorld(t, Limits{Size: 1 << 20, Stored: 1 << 20, Name: 350 << 10}, func(w world) {
		_, _ = w.put(lease.Claim{Lock: "unknown"}, noise(9, 100<<10))
		for seed := range byte(5) {
			w.mustPut(noise(seed, 100<<10))
		}
		w.wantKept(1, 5, 6)
		w.mustPut(noise(7, 300<<10))
		w.wantKept(7)
	})
}

func TestLongestListOfVersionsFitsTheFencesShareOfACommit(t *testing.T) {
	widest := entry{
		Number: math.MaxUint32, blob: blob{strings.Repeat("x", 20), LocalLimits.Stored, true},
		Refused: true, Key: idOf(oldKey), Fingerprint: fingerprint(nil, "", ""), At: time.Now().UnixMicro(),
	}
	long := strings.Repeat("<", 256)
	puts := append(slices.Repeat([]backend.Put{widest.putTombstone(long)}, prunesPerWrite),
		put(manifestKey(long), manifest{Entries: slices.Repeat([]entry{widest}, config.MaxKeptVersions+keptRefused+2)}),
		put(widest.metadataKey(), metadata{Name: long, Version: lease.Version{Who: long, Identity: long}}))
	size := 1 << 10
	for _, p := range puts {
		size += len(p.Key) + len(p.Value)
	}
	if size > 64<<10 {
		t.Errorf("a write can take %d bytes", size)
	}
}

func TestRestoredVersionIsANewOneThroughTheFence(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.mustPut(noise(1, 2*chunkBytes))
		w.mustPut([]byte("bad"))
		g := w.acquire(name, lease.Request{})
		_, err := w.RestoreVersion(w.Context(), name, lease.Claim{}, 1)
		if err == nil {
			w.Error("it went past the holder")
		}
		_, err = w.RestoreVersion(w.Context(), name, lease.Claim{Run: g.Secret}, 9)
		if !errors.Is(err, ErrNone) {
			w.Errorf("a version that never was gave %v", err)
		}
		for range 2 {
			number, err := w.RestoreVersion(w.Context(), name, lease.Claim{Run: g.Secret}, 1)
			if number != 4 || err != nil {
				w.Fatalf("got version %d, %v", number, err)
			}
		}
		w.want(0, noise(1, 2*chunkBytes))
		w.want(2, []byte("bad"))
		v := w.everything().Versions.Versions[0]
		if v.RestoredFrom != 1 || v.LeaseID != g.ID {
			w.Errorf("the copy is %+v", v)
		}
	})
}

func TestDamagedVersionIsNeverRestored(t *testing.T) {
	for damage, spoil := range damages {
		t.Run(damage, func(t *testing.T) {
			inWorld(t, LocalLimits, func(w world) {
				w.mustPut(noise(1, 3*chunkBytes))
				spoilt := spoil(w.keys("blob/"))
				w.mustPut([]byte("good"))
				_, err := w.store.Commit(w.Context(), spoilt)
				w.ok(err)
				_, err = w.RestoreVersion(w.Context(), name, lease.Claim{}, 1)
				if !errors.Is(err, ErrDamaged) {
					w.Errorf("got %v", err)
				}
				w.want(0, []byte("good"))
			})
		})
	}
}

// failingWriter takes the store down once it has been given something.
type failingWriter struct{ world }

func (f failingWriter) Write(p []byte) (int, error) { f.store.Down.Store(true); return len(p), nil }

func TestOutageDuringAReadIsNotCalledDamage(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.ok(w.tryKeys(oldKey))
		w.mustPut(noise(1, 4*chunkBytes))
		err := w.send(0, failingWriter{w})
		if !errors.Is(err, faulty.ErrDown) || errors.Is(err, ErrDamaged) {
			w.Errorf("midway, got %v", err)
		}
		w.store.Down.Store(false)
		content, err := w.Find(w.Context(), name, 0)
		w.ok(err)
		w.store.Down.Store(true)
		err = content.Send(w.Context(), io.Discard)
		if !errors.Is(err, faulty.ErrDown) || errors.Is(err, ErrDamaged) {
			w.Errorf("at the start, got %v", err)
		}
	})
}

func TestRefusedWriteIsPointedToUntilALaterApplyEndsCleanly(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		apply, plan := lease.Request{Operation: lease.OperationApply}, lease.Request{Operation: lease.OperationPlan}
		untold := w.acquire(name, apply)
		_, _ = w.put(lease.Claim{Lock: "unknown"}, []byte("refused"))
		w.release(untold)
		for i, next := range []struct {
			lease.Request
			want uint64
		}{{plan, 1}, {apply, 1}, {apply, 0}} {
			shown, g := w.everything().Refused, w.acquire(name, next.Request)
			w.release(g)
			if shown != next.want || g.RefusedVersion != next.want {
				w.Errorf("run %d: status points to %d and the grant to %d, want %d",
					i, shown, g.RefusedVersion, next.want)
			}
		}
	})
}

func TestPruningInterruptedAtAnyCommitLosesAndLeaksNothing(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w = w.keeping(1)
		// The last takes more than one commit to delete.
		for nth, size := range []int{1, 1, backend.MaxOperations * chunkBytes} {
			w.mustPut(noise(9, size))
			w.mustPut(noise(byte(nth), 10))
			w.before(nth, func() error { return faulty.ErrDown })
			w.wantNoLeak()
			if w.store.OnCommit.Load() != nil {
				w.Fatalf("collecting took only %d commits", nth)
			}
			w.want(0, noise(byte(nth), 10))
		}
	})
}
