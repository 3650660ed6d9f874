package state

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/backup"
	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// elsewhere is a daemon on a new store.
func (w world) elsewhere(limits Limits) world {
	w.store = faulty.Open(w, w.TempDir())
	w.Store = w.daemon(w.store, limits)
	go w.Collect(w.Context())
	return w
}

func (w world) backUp() []byte {
	w.Helper()
	var file bytes.Buffer
	w.ok(w.Backup(w.Context(), &file, false))
	return file.Bytes()
}

func (w world) restore(file []byte) error { return w.Restore(w.Context(), bytes.NewReader(file)) }

func (w world) acquire(name string, r lease.Request) lease.Grant {
	w.Helper()
	g, err := w.leases.Acquire(w.Context(), name, r, lease.Owner{})
	w.ok(err)
	return g
}

func (w world) release(g lease.Grant) {
	w.Helper()
	_, err := w.leases.Release(w.Context(), g.Name, g.Secret, lease.Outcome{})
	w.ok(err)
}

// fillUp gives the name more versions than one commit restores, of every kind, and history.
func (w world) fillUp() {
	w.mustPut(noise(1, chunkBytes+1))
	w.ok(w.Delete(w.Context(), name, lease.Claim{}))
	w.ok(w.tryKeys(oldKey))
	for i := range versionsPerCommit {
		g := w.acquire(name, lease.Request{Who: fmt.Sprint("run ", i)})
		_, err := w.put(lease.Claim{Run: g.Secret}, noise(byte(i), 100))
		w.ok(err)
		w.release(g)
	}
	_, _ = w.put(lease.Claim{Lock: "unknown"}, []byte("refused"))
	w.release(w.acquire("only/a/lock", lease.Request{}))
}

// everything is all that a daemon shows of the name.
type everything struct {
	Versions lease.Versions
	Contents []string
	History  lease.History
	Refused  uint64
}

func (w world) everything() (e everything) {
	w.Helper()
	var err error
	e.Versions, err = w.Versions(w.Context(), name, 0)
	w.ok(err)
	for _, v := range e.Versions.Versions {
		var content strings.Builder
		err := w.send(v.Number, &content)
		if !v.Deleted {
			w.ok(err)
		}
		e.Contents = append(e.Contents, content.String())
	}
	e.History, err = w.leases.History(w.Context(), name, lease.Page{Limit: 1000})
	w.ok(err)
	status, err := w.leases.Status(w.Context(), name)
	w.ok(err)
	e.Refused = status.RefusedVersion
	return e
}

func (w world) wantSameAs(source world) {
	w.Helper()
	reader := w.peer(oldKey)
	defer reader.leases.Close()
	got, want := reader.everything(), source.everything()
	if !reflect.DeepEqual(got, want) {
		w.Errorf("restored\n%.2000q\nfrom\n%.2000q", fmt.Sprint(got), fmt.Sprint(want))
	}
}

func (w world) wantNothingServed() {
	w.Helper()
	for _, name := range []string{name, "never/used"} {
		_, findErr := w.Find(w.Context(), name, 0)
		_, statusErr := w.leases.Status(w.Context(), name)
		_, acquireErr := w.leases.Acquire(w.Context(), name, lease.Request{}, lease.Owner{})
		_, writeErr := w.Write(w.Context(), name, lease.Claim{}, strings.NewReader("x"))
		_, listErr := w.List(w.Context(), "", "", 1, func(string) bool { return true })
		backupErr := w.Backup(w.Context(), io.Discard, false)
		for call, err := range []error{findErr, statusErr, acquireErr, writeErr, listErr, backupErr} {
			if err == nil || !strings.Contains(err.Error(), "lockd restore") {
				w.Fatalf("on a half-restored store, call %d on %s gave %v", call, name, err)
			}
		}
	}
}

func TestRestoreBringsBackEverythingWithNoKey(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.fillUp()
		target := w.elsewhere(LocalLimits)
		w.ok(target.restore(w.backUp()))
		target.wantSameAs(w)
		target.wantNoLeak()
		_, err := target.Find(w.Context(), "unused", 0)
		if !errors.Is(err, ErrSettings) {
			w.Errorf("a daemon with no key finds %v", err)
		}
		again := w.elsewhere(LocalLimits)
		w.ok(again.restore(target.backUp()))
		again.wantSameAs(w)
	})
}

func TestRestoreEndsEveryLeaseAndLiftsEveryToken(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		for generation := range 2 {
			held := w.acquire(name, lease.Request{Operation: lease.OperationApply})
			file := w.backUp()
			w.release(held)
			later := map[string]lease.Grant{}
			for _, name := range []string{name, "new", "written/first"} {
				later[name] = w.acquire(name, lease.Request{})
			}
			time.Sleep(time.Millisecond)
			w = w.elsewhere(LocalLimits)
			w.ok(w.restore(file))

			_, err := w.leases.Renew(w.Context(), name, held.Secret)
			gone, ok := errors.AsType[*lease.GoneError](err)
			if !ok || gone.Lease.End != lease.EndRevoked {
				w.Errorf("renewing gave %v", err)
			}
			for _, secret := range []string{held.Secret, later[name].Secret} {
				_, err := w.put(lease.Claim{Run: secret}, []byte("stale"))
				if err == nil {
					w.Error("a lease of the old store has written")
				}
			}
			_, err = w.Write(w.Context(), "written/first", lease.Claim{}, strings.NewReader("with no lease"))
			w.ok(err)
			for name, old := range later {
				g := w.acquire(name, lease.Request{})
				w.release(g)
				if g.Token <= old.Token || g.Token >= 1<<53 || (g.Previous != nil) != (name == held.Name) {
					w.Errorf("generation %d: %s gave %+v after token %d", generation, name, g, old.Token)
				}
			}
		}
	})
}

func TestStoreThatIsLostAndRestoredUnderARunningDaemon(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.fillUp()
		file, want := w.backUp(), w.everything()
		later := w.acquire("new", lease.Request{})
		for _, item := range w.keys("") {
			_, err := w.store.Commit(w.Context(), backend.Txn{Deletes: []string{item.Key}})
			w.ok(err)
		}
		if w.restore(file[:len(file)-1]) == nil {
			w.Fatal("a truncated backup was restored")
		}
		w.wantNothingServed()
		w.ok(w.restore(file))
		g := w.acquire("new", lease.Request{})
		if g.Token <= later.Token || !reflect.DeepEqual(w.everything(), want) {
			w.Errorf("token %d follows %d, or the state has changed", g.Token, later.Token)
		}
	})
}

func TestStoreInUseRefusesARestoreUntouched(t *testing.T) {
	for use, do := range map[string]func(world){
		"a lease":         func(w world) { w.acquire("x", lease.Request{}) },
		"an ended lease":  func(w world) { w.release(w.acquire("x", lease.Request{})) },
		"a write":         func(w world) { w.mustPut([]byte("x")) },
		"a refused write": func(w world) { _, _ = w.put(lease.Claim{Lock: "unknown"}, []byte("x")) },
	} {
		t.Run(use, func(t *testing.T) {
			inWorld(t, LocalLimits, func(w world) {
				w.fillUp()
				target := w.elsewhere(LocalLimits)
				do(target)
				before := target.keys("")
				err := target.restore(w.backUp())
				untouched := reflect.DeepEqual(target.keys(""), before)
				if err == nil || !strings.Contains(err.Error(), "in use") || !untouched {
					w.Errorf("got %v, or the store has changed", err)
				}
			})
		})
	}
}

// before runs meanwhile just ahead of the store's nth commit from now, and fails that commit with its error.
func (w world) before(nth int, meanwhile func() error) {
	hook := func(_ backend.Txn, commit func() error) error {
		nth--
		if nth >= 0 {
			return commit()
		}
		w.store.OnCommit.Store(nil)
		err := meanwhile()
		if err != nil {
			return err
		}
		return commit()
	}
	w.store.OnCommit.Store(&hook)
}

func TestFirstLeaseAndRestoreNeverBothSucceed(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.fillUp()
		file := w.backUp()
		target := w.elsewhere(LocalLimits)
		var g lease.Grant
		target.before(0, func() error { g = target.acquire(name, lease.Request{}); return nil })
		err := target.restore(file)
		if err == nil || !strings.Contains(err.Error(), "in use") {
			w.Errorf("the restore gave %v", err)
		}
		target.release(g)
		target.acquire("other", lease.Request{})

		target = w.elsewhere(LocalLimits)
		target.before(0, func() error { return target.restore(file) })
		floor := uint64(time.Now().UnixMicro())
		g = target.acquire("new", lease.Request{})
		if g.Token <= floor {
			w.Errorf("a grant that a restore overtook has token %d", g.Token)
		}
	})
}

func TestRestoreInterruptedAtAnyCommitServesNothingAndCanBeRunAgain(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.fillUp()
		file, cut := w.backUp(), func() error { return faulty.ErrDown }
		for nth := 1; ; nth++ {
			target := w.elsewhere(LocalLimits)
			target.before(nth, cut)
			if target.restore(file) == nil {
				if nth < 20 {
					w.Errorf("a restore took only %d commits", nth)
				}
				return
			}
			target.wantNothingServed()
			// The second try is cut off too, at some point of clearing the first away.
			target.before(nth/3, cut)
			if !errors.Is(target.restore(file), faulty.ErrDown) {
				w.Fatal("the second try was not cut off")
			}
			target.wantNothingServed()
			w.ok(target.restore(file))
			target.wantSameAs(w)
			target.wantNoLeak()
			target.leases.Close()
		}
	})
}

func TestLaterRestoreTakesOverAndLeavesNothingOfTheFirst(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.fillUp()
		other := w.elsewhere(LocalLimits)
		other.mustPut([]byte("of another backup"))
		for nth := 1; ; nth++ {
			target := w.elsewhere(LocalLimits)
			target.before(nth, func() error { return target.restore(other.backUp()) })
			err := target.restore(w.backUp())
			if target.store.OnCommit.Load() != nil {
				return
			} else if err == nil || !strings.Contains(err.Error(), "another restore") {
				w.Fatalf("overtaken at commit %d, it gave %v", nth, err)
			}
			target.wantSameAs(other)
			target.wantNoLeak()
			target.leases.Close()
			records := target.keys("idle/")
			if len(records) != 1 {
				w.Errorf("overtaken at commit %d, it left %d names", nth, len(records))
			}
		}
	})
}

func TestRestoreThatCannotFinishSaysWhy(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		w.fillUp()
		file := w.backUp()
		for want, try := range map[string]struct {
			limits Limits
			file   []byte
		}{
			"truncated":                  {LocalLimits, file[:len(file)/2]},
			"checksum":                   {LocalLimits, bytes.Replace(file, []byte("run 3"), []byte("run 4"), 1)},
			"--state-quota":              {Limits{Stored: 1 << 20, Total: 1000}, file},
			"version 1 of prod/network:": {Limits{Stored: 1000}, file},
		} {
			target := w.elsewhere(try.limits)
			err := target.restore(try.file)
			if err == nil || !strings.Contains(err.Error(), want) {
				w.Errorf("got %v, want %q", err, want)
			}
			target.wantNothingServed()
		}
	})
}

func TestSlowBackupHasEachNameAsOfOneMoment(t *testing.T) {
	inWorld(t, Limits{Size: 8 << 20, Stored: 8 << 20, Name: 1 << 20}, func(w world) {
		w.mustPut([]byte("first"))
		w.mustPut(noise(1, 3*chunkBytes))
		var file bytes.Buffer
		pruneAll := func() {
			g := w.acquire(name, lease.Request{})
			_, err := w.put(lease.Claim{Run: g.Secret}, noise(2, 4*chunkBytes))
			w.ok(err)
			w.release(g)
		}
		w.ok(w.Backup(w.Context(), &slow{&file, 4, pruneAll}, false))
		if !errors.Is(w.send(2, io.Discard), ErrNone) {
			w.Fatal("nothing was pruned")
		}
		w.wantNoLeak()
		target := w.elsewhere(LocalLimits)
		w.ok(target.restore(file.Bytes()))
		target.want(0, noise(1, 3*chunkBytes))
		if len(target.everything().History.Leases) > 0 {
			w.Error("the history is newer than the state")
		}
	})
}

func TestDamagedVersionFailsABackupUnlessItIsSkipped(t *testing.T) {
	for damage, spoil := range damages {
		t.Run(damage, func(t *testing.T) {
			inWorld(t, LocalLimits, func(w world) {
				w.ok(w.tryKeys(oldKey))
				w.mustPut(noise(1, 3*chunkBytes))
				_, err := w.store.Commit(w.Context(), spoil(w.keys("blob/")))
				w.ok(err)
				_, _ = w.put(lease.Claim{Lock: "unknown"}, []byte("sound"))
				var failed, file bytes.Buffer
				err = w.Backup(w.Context(), &failed, false)
				_, told := backup.Verify(&failed)
				if !errors.Is(err, ErrDamaged) || told == nil || !strings.Contains(told.Error(), "version 1 of "+name) {
					w.Errorf("the backup gave %v, and its reader %v", err, told)
				}

				w.ok(w.Backup(w.Context(), &file, true))
				summary, err := backup.Verify(bytes.NewReader(file.Bytes()))
				w.ok(err)
				if len(summary.Damaged) != 1 || summary.Damaged[0].Version != 1 {
					w.Errorf("the summary is %+v", summary)
				}
				target := w.elsewhere(LocalLimits).peer(oldKey)
				w.ok(target.restore(file.Bytes()))
				target.want(2, []byte("sound"))
				if !errors.Is(target.send(0, io.Discard), ErrDamaged) {
					w.Errorf("the damaged state reads as %v", target.send(0, io.Discard))
				}
			})
		})
	}
}

func TestLongestHistoryOfTheLongestTextsIsRestored(t *testing.T) {
	inWorld(t, LocalLimits, func(w world) {
		wordy := lease.Request{
			Who:    strings.Repeat("\x01", lease.MaxWho),
			Reason: strings.Repeat("\x01", lease.MaxReason),
			URL:    strings.Repeat("\x01", lease.MaxURL),
		}
		for i := range 1001 {
			if i == 60 {
				wordy = lease.Request{}
			}
			w.release(w.acquire(name, wordy))
		}
		target := w.elsewhere(LocalLimits)
		w.ok(target.restore(w.backUp()))
		target.wantSameAs(w)
	})
}
