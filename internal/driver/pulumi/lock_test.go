package pulumi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// deadPID is more than any system gives out.
	deadPID  = 1 << 30
	devLocks = "state/" + locksDir + "/shop/dev/"
	devFiles = "state/" + markersDir + "/shop/dev/"
)

func holder(id string) leaser.Holder {
	return leaser.Holder{ID: id, Who: id, Operation: lease.OperationApply, TTL: time.Hour, Say: func(string, ...any) {}}
}

func lockFor(t *testing.T, line string) leaser.Lock {
	t.Helper()
	target, err := Open(commandLine(t, line))
	if err != nil {
		t.Fatal(err)
	}
	return target.Lock
}

func take(t *testing.T, line string, h leaser.Holder) leaser.Session {
	t.Helper()
	s, err := lockFor(t, line).Take(t.Context(), h)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func release(t *testing.T, s leaser.Session, ending leaser.Ending) {
	t.Helper()
	err := s.Release(t.Context(), ending)
	if err != nil {
		t.Fatal(err)
	}
}

func expectBusy(t *testing.T, line string, h leaser.Holder, words string) {
	t.Helper()
	_, err := lockFor(t, line).Take(t.Context(), h)
	busy, isBusy := errors.AsType[*leaser.Busy](err)
	if !isBusy || !strings.Contains(busy.Message, words) {
		t.Fatalf("got %v, want a refusal with %q", err, words)
	}
}

// writeLock locks the stack dev as a Pulumi of this machine would.
func writeLock(t *testing.T, name string, pid int, at time.Time) {
	host, _ := os.Hostname()
	writeFile(t, devLocks+name, fmt.Sprintf(`{"pid":%d,"username":"me","hostname":%q,"timestamp":%q}`,
		pid, host, at.Format(time.RFC3339Nano)))
}

func expectFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, _ := os.ReadDir(dir)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", dir, got, want)
	}
}

// startBlind starts a run on the stack dev that never sees its Pulumi's file, like one whose machine is soon lost.
func startBlind(t *testing.T) *session {
	s := take(t, "up -s dev", holder("lost")).(*session)
	s.stopWatching()
	s.Started(deadPID)
	s.watcher.Wait()
	return s
}

func makeStale(t *testing.T) {
	err := os.Chtimes(devFiles+markerFile, time.Time{}, time.Now().Add(-2*time.Hour))
	if err != nil {
		t.Fatal(err)
	}
}

func TestLockOfARunThatNeverSawItIsCleared(t *testing.T) {
	inProject(t)
	startBlind(t)
	writeLock(t, "a.json", deadPID, time.Now())
	writeFile(t, devLocks+"a.json"+attributes, "{}")
	expectBusy(t, "up -s dev", holder("next"), "lost")
	makeStale(t)
	next := take(t, "up -s dev", holder("next"))
	if next.Grant().Previous == nil {
		t.Error("the next run is not warned")
	}
	expectFiles(t, devLocks)
	release(t, next, leaser.Ending{Applied: true})
	expectFiles(t, devFiles)
}

func TestLocksThatMayBeAnothersStay(t *testing.T) {
	for name, write := range map[string]func(*testing.T){
		"another pid":        func(t *testing.T) { writeLock(t, "a.json", deadPID+1, time.Now()) },
		"the pid, earlier":   func(t *testing.T) { writeLock(t, "a.json", deadPID, time.Now().Add(-time.Minute)) },
		"the pid, far later": func(t *testing.T) { writeLock(t, "a.json", deadPID, time.Now().Add(2*pidValidity)) },
		"another host": func(t *testing.T) {
			now := time.Now().Format(time.RFC3339Nano)
			writeFile(t, devLocks+"a.json", fmt.Sprintf(`{"pid":%d,"hostname":"?","timestamp":%q}`, deadPID, now))
		},
		"two that fit": func(t *testing.T) {
			writeLock(t, "a.json", deadPID, time.Now())
			writeLock(t, "b.json", deadPID, time.Now())
		},
		"an empty file": func(t *testing.T) { writeFile(t, devLocks+"a.json", "") },
	} {
		t.Run(name, func(t *testing.T) {
			inProject(t)
			startBlind(t)
			write(t)
			makeStale(t)
			expectBusy(t, "up -s dev", holder("next"), "a.json")
			expectFiles(t, devFiles, noteFile)
		})
	}
}

func TestOnceTheFileIsSeenItsTwinStays(t *testing.T) {
	inProject(t)
	s := take(t, "up -s dev", holder("lost")).(*session)
	s.Started(deadPID)
	writeLock(t, "b.json", deadPID, time.Now())
	s.watcher.Wait()
	writeLock(t, "a.json", deadPID, time.Now())
	makeStale(t)
	expectBusy(t, "up -s dev", holder("next"), "a.json")
	expectFiles(t, devLocks, "a.json")
}

func TestRemovingALiveRunsMarkerDoesNotUnlock(t *testing.T) {
	inProject(t)
	startBlind(t)
	writeLock(t, "a.json", deadPID, time.Now())
	_ = os.Remove(devFiles + markerFile)
	expectBusy(t, "up -s dev", holder("next"), "a.json")
}

func TestPulumiThatLeftItsLockDidNotFinish(t *testing.T) {
	inProject(t)
	saved := startBlind(t).Status().Saved
	writeLock(t, "a.json", deadPID, time.Now())
	resumed := lockFor(t, "up -s dev").Resume(holder("lost"), saved).(*session)
	if !resumed.Abandoned(t.Context()) {
		t.Error("the lock was not noticed")
	}
	release(t, resumed, leaser.Ending{Applied: true})
	expectFiles(t, devLocks)
	expectFiles(t, devFiles, noteFile)
}

func TestLivePulumiKeepsItsLockAfterItsWrapper(t *testing.T) {
	inProject(t)
	s := take(t, "up -s dev", holder("run"))
	s.Started(os.Getpid())
	writeLock(t, "a.json", os.Getpid(), time.Now())
	release(t, s, leaser.Ending{Unclean: true, End: lease.EndCrashed})
	expectBusy(t, "up -s dev", holder("next"), "a.json")
}

// readOnly is a store in which nothing can be deleted.
type readOnly struct{ store }

func (readOnly) Delete(context.Context, string) error { return fs.ErrPermission }

func TestLockThatItsRunCouldNotDeleteGoesWithTheNext(t *testing.T) {
	inProject(t)
	s := startBlind(t)
	writeLock(t, "a.json", deadPID, time.Now())
	s.lock.store = readOnly{s.lock.store}
	err := s.Release(t.Context(), leaser.Ending{})
	if !errors.Is(err, fs.ErrPermission) {
		t.Errorf("the release gave %v", err)
	}
	take(t, "up -s dev", holder("next"))
	expectFiles(t, devLocks)
}

// history is a daemon that remembers one ended lease.
type history struct{ ended lease.Ended }

func (history) Live(context.Context) ([]lease.Lease, error) { return nil, nil }

func (h history) Ended(_ context.Context, matches func(lease.Ended) bool) (*lease.Ended, error) {
	if !matches(h.ended) {
		return nil, nil
	}
	return &h.ended, nil
}

func TestLockThatAnEndedLeaseNotedIsCleared(t *testing.T) {
	inProject(t)
	writeLock(t, "a.json", 7, time.Now())
	writeLock(t, "b.json", 7, time.Now())
	h := holder("next")
	h.Daemon = history{lease.Ended{Lease: lease.Lease{Note: "pulumi lock: .pulumi/locks/organization/shop/dev/b.json"}}}
	expectBusy(t, "up -s dev", h, "a.json")
	expectFiles(t, devLocks, "a.json")
}

func TestLayoutFromBeforeProjects(t *testing.T) {
	inProject(t)
	writeFile(t, "state/.pulumi/locks/dev/a.json", "{}")
	release(t, take(t, "up -s dev", holder("run")), leaser.Ending{})
	_ = os.Remove("state/.pulumi/meta.yaml")
	expectBusy(t, "up -s dev", holder("run"), "locks/dev/a.json")
}

func TestMoveHoldsBothStacksOrNeither(t *testing.T) {
	inProject(t)
	const move = "state move --source prod --dest dev urn"
	prod := take(t, "up -s prod", holder("prod"))
	expectBusy(t, move, holder("move"), "prod")
	expectFiles(t, devFiles)
	release(t, prod, leaser.Ending{})

	moving := take(t, move, holder("move"))
	moving.Started(deadPID)
	expectBusy(t, "up -s dev", holder("up"), "move")
	expectBusy(t, "up -s prod", holder("up"), "move")
	writeLock(t, "a.json", deadPID, time.Now())
	release(t, moving, leaser.Ending{})
	expectFiles(t, devLocks)
	release(t, take(t, "state move --source dev --dest dev urn", holder("same")), leaser.Ending{})
}

func TestReapRemovesOnlyADeadRunsLock(t *testing.T) {
	dir := inProject(t)
	startBlind(t)
	writeLock(t, "a.json", deadPID, time.Now())
	makeStale(t)
	take(t, "up -s live", holder("live"))
	writeFile(t, "state/"+locksDir+"/shop/plain/a.json", "{}")
	var got []string
	where := Places[0].Holding("pulumi/file" + dir + "/state/shop/dev")
	for entry, err := range Places[0].List(t.Context(), where, func(int) {}) {
		if err != nil {
			t.Fatal(err)
		}
		report, inspectErr := entry.Inspect(t.Context())
		removed, reapErr := entry.Reap(t.Context())
		if inspectErr != nil || reapErr != nil || removed != (report.Verdict == marker.Dead) {
			t.Errorf("%s is %s, %v; removed: %t, %v", report.Name, report.Verdict, inspectErr, removed, reapErr)
		}
		got = append(got, filepath.Base(report.Name)+" "+string(report.Verdict))
	}
	if !slices.Equal(got, []string{"dev dead", "live alive", "plain unknown"}) {
		t.Errorf("got %q", got)
	}
	expectFiles(t, devLocks)
	expectFiles(t, "state/"+locksDir+"/shop/plain", "a.json")
}
