package marker

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

func TestLiveRunKeepsItsLock(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		live, waiter := applier(t, "live"), applier(t, "waiter")
		session, lock := live.take(s), New(waiter.to(s))
		for range 100 {
			time.Sleep(ttl / 10)
			_, err := lock.Take(t.Context(), waiter.holder)
			expectBusy(t, err, "live@host (apply)", "the lock frees itself", "Do not force-unlock")
			if !isSafe(session) {
				t.Fatalf("a live run is not safe: %+v", session.Status())
			}
		}
		renewals := live.count(replace)
		if renewals < 20 || renewals > 21 {
			t.Errorf("got %d renewals in ten TTLs, want one each half", renewals)
		}
		check(t, release(t, session, leaser.Ending{}))
		expectHolder(t, s, "")
	})
}

func TestLostMachineIsFollowedWithinATTLAndTwoSeconds(t *testing.T) {
	onEach(t, everyService, func(t *testing.T, s *service) {
		began := time.Now()
		die(applier(t, "dead").take(s))
		next := applier(t, "next")
		session := next.wait(New(next.to(s)))
		took := time.Since(began)
		if took < ttl || took > ttl+2*time.Second {
			t.Errorf("it got in %v after the last write", took)
		}
		expectEnding(t, session.Grant().Previous, "dead", lease.EndExpired)
		expectText(t, next.output(), "replaced the lock that dead@host (apply) left")
		check(t, release(t, session, leaser.Ending{Applied: true}))
		expectHolder(t, s, "")
		expectNote(t, s, "", "")
	})
}

// Plain Terraform pays three: a write, and then a read and a delete.
func TestRoundTripsOfAnUncontendedRun(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	t.Setenv("HOME", t.TempDir())
	trips := func(t *testing.T, s *service) time.Duration {
		began := time.Now()
		session := applier(t, "run").take(s)
		time.Sleep(2 * time.Second)
		check(t, release(t, session, leaser.Ending{Applied: true}))
		return (time.Since(began) - 2*time.Second) / roundTrip
	}
	onEach(t, everyService, func(t *testing.T, s *service) {
		if s.untested {
			s.server = "server"
			first := trips(t, s)
			if first != 5 {
				t.Errorf("the run that tests the service takes %d round trips, want 5", first)
			}
			agePass(t, s.server, 0)
		}
		got := trips(t, s)
		if got != 3 {
			t.Errorf("got %d round trips, want 3", got)
		}
	})
}

func TestOthersLocksAreNeverTouched(t *testing.T) {
	const info = `"ID":"theirs","Who":"ann@laptop\u001b[2J","Operation":"OperationTypeApply"`
	for name, c := range map[string]struct{ body, says string }{
		"plain":          {`{` + info + `}`, "lockd did not write it"},
		"newer":          {`{` + info + `,"Lockd":{"format":3,"id":"theirs","ttl":{"s":1}}}`, "a newer lockd wrote it"},
		"older":          {`{` + info + `,"Lockd":{"format":1,"lease":"l","token":1}}`, "an older lockd wrote it"},
		"another's mark": {`{` + info + `,"Lockd":{"format":2,"id":"gone","ttl":"1s"}}`, "lockd did not write it"},
		"no TTL":         {`{` + info + `,"Lockd":{"format":2,"id":"theirs"}}`, "force-unlock theirs"},
		"endless TTL":    {`{` + info + `,"Lockd":{"format":2,"id":"theirs","ttl":"2562047h47m16s"}}`, "never removes"},
		"no ID":          {`{"Lockd":{"format":2,"ttl":"1s"}}`, "not a lock that lockd can read"},
		"cut short":      {`{` + info, "not a lock that lockd can read"},
		"empty":          {``, "not a lock that lockd can read"},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, []quirks{minio, dynamodb}, func(t *testing.T, s *service) {
				s.set(cell.Split([]byte(c.body)))
				time.Sleep(48 * time.Hour)
				err := applier(t, "run").try(s)
				expectBusy(t, err, c.says)
				if strings.Contains(err.Error(), "\x1b") {
					t.Errorf("%q would command a terminal", err)
				}
				lock := &Marker{Cell: s}
				verdict, removed := must(lock.Inspect(t.Context()))(t).Verdict, must(lock.Reap(t.Context()))(t)
				if verdict != Unknown || removed || s.updates != 1 || s.lock.Version == "" {
					t.Errorf("got the verdict %s, removed %v, and %d writes", verdict, removed, s.updates-1)
				}
			})
		})
	}
}

func TestDaemonIsBelievedOnlyAboutWhatItKnows(t *testing.T) {
	for name, c := range map[string]struct {
		end          lease.End
		store, lease string
		getsIn       bool
		noted        lease.End
	}{
		"crashed":       {lease.EndCrashed, "store", "test/state", true, lease.EndCrashed},
		"released":      {lease.EndReleased, "store", "test/state", true, ""},
		"expired":       {lease.EndExpired, "store", "test/state", false, ""},
		"revoked":       {lease.EndRevoked, "store", "test/state", false, ""},
		"timed out":     {lease.EndTimedOut, "store", "test/state", false, ""},
		"another store": {lease.EndCrashed, "other", "test/state", false, ""},
		"another name":  {lease.EndCrashed, "store", "other", false, ""},
	} {
		t.Run(name, func(t *testing.T) {
			onEach(t, []quirks{minio, dynamodb}, func(t *testing.T, s *service) {
				d := &daemon{}
				die(applier(t, "first").under(d, "store", "lease-1", 1).take(s))
				d.end("lease-1", c.end)
				next := applier(t, "next").under(d, c.store, "lease-2", 2)
				next.holder.Lease.Name = c.lease
				if !c.getsIn {
					expectBusy(t, next.try(s), "first@host")
					return
				}
				began := time.Now()
				check(t, release(t, next.take(s), leaser.Ending{}))
				if time.Since(began) > requestWindow+2*time.Second {
					t.Errorf("it took %v", time.Since(began))
				}
				if c.noted == "" {
					expectNote(t, s, "", "")
				} else {
					expectNote(t, s, "first", c.noted)
				}
			})
		})
	}
}

func TestSecondCommandUnderOneLeaseFailsAtOnce(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		d := &daemon{}
		die(applier(t, "first").under(d, "store", "lease", 1).take(s))
		second := applier(t, "second").under(d, "store", "lease", 1)
		err := second.try(s)
		_, busy := errors.AsType[*leaser.Busy](err)
		if err == nil || busy {
			t.Fatalf("got %v, want an error that ends the wait", err)
		}
		expectText(t, err.Error(), "this same run")
		time.Sleep(ttl + time.Second)
		check(t, release(t, second.take(s), leaser.Ending{}))
	})
}

func TestFormat1IsJudgedByItsLease(t *testing.T) {
	const old = `{"ID":"lockd-old","Operation":"apply","Info":"","Who":"old@host","Version":"lockd",` +
		`"Created":"2026-01-02T03:04:05Z","Path":"b/k",` +
		`"Lockd":{"format":1,"store":"store","name":"test/state","lease":"old","token":5}}`
	theirs := lease.Lease{ID: "old", Who: "old@host"}
	for name, c := range map[string]struct {
		daemon *daemon
		store  string
		token  uint64
		busy   string
	}{
		"earlier lease":     {&daemon{}, "store", 6, ""},
		"later, ended":      {&daemon{ended: []lease.Ended{{Lease: theirs, End: lease.EndCrashed}}}, "store", 4, ""},
		"later, unheard of": {&daemon{}, "store", 4, "a later lease"},
		"shared and live":   {&daemon{live: []lease.Lease{theirs}}, "store", 6, "one run at a time"},
		"another store":     {&daemon{}, "other", 6, "did not grant"},
	} {
		t.Run(name, func(t *testing.T) {
			on(t, minio, func(t *testing.T, s *service) {
				s.set(cell.Split([]byte(old)))
				next := applier(t, "next").under(c.daemon, c.store, "new", c.token)
				if c.busy != "" {
					time.Sleep(48 * time.Hour)
					expectBusy(t, next.try(s), c.busy)
					return
				}
				check(t, release(t, next.take(s), leaser.Ending{}))
				expectHolder(t, s, "")
			})
		})
	}
}

func TestWriteWhoseAnswerIsLostIsReadBack(t *testing.T) {
	onEach(t, []quirks{aws, dynamodb, kubernetes}, func(t *testing.T, s *service) {
		c := applier(t, "run")
		c.setFault(loseAnswer, create, replace, remove)
		session := c.take(s)
		for range 30 {
			time.Sleep(ttl / 10)
			if !isSafe(session) {
				t.Fatalf("it is not safe: %+v", session.Status())
			}
		}
		check(t, release(t, session, leaser.Ending{}))
		expectHolder(t, s, "")
	})
}

func TestFailedTakeLeavesNothing(t *testing.T) {
	on(t, minio, func(t *testing.T, s *service) {
		c := applier(t, "run")
		c.setFault(failing(errUnavailable), replace)
		expectError(t, c.try(s), errUnavailable)
		expectHolder(t, s, "")
		c.setFault(failing(cell.ErrRefused))
		expectError(t, c.try(s), cell.ErrRefused)
	})
}

func TestMarkerTellsPlainTerraformWhatToDo(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		c := applier(t, "run")
		c.holder.URL = "https://ci.example/7"
		session := c.take(s)
		time.Sleep(ttl/2 + time.Second)
		r := parse(must(s.Read(t.Context()))(t))
		lapses := r.Written.Add(ttl + time.Second).UTC().Format(time.DateTime)
		expectText(t, r.info.Info, "run@host (apply, https://ci.example/7)", "every 30s", lapses, "lockd run --")
		check(t, release(t, session, leaser.Ending{}))
	})
}

func TestBothCellsOrNeither(t *testing.T) {
	on(t, minio, func(t *testing.T, file *service) {
		item, c := newService(dynamodb), applier(t, "both")
		lock := New(c.to(file), c.to(item))
		die(applier(t, "item only").take(item))
		_, err := lock.Take(t.Context(), c.holder)
		expectBusy(t, err, "dynamodb://", "item only@host")
		expectHolder(t, file, "")

		session := c.wait(lock)
		expectHolder(t, file, "both")
		expectHolder(t, item, "both")
		expectEnding(t, session.Grant().Previous, "item only", lease.EndExpired)

		item.unlock()
		time.Sleep(ttl)
		expectError(t, session.Status().Lost, leaser.ErrLost)
		expectError(t, release(t, session, leaser.Ending{Applied: true}), leaser.ErrLost)
		expectHolder(t, file, "")
		expectNote(t, item, "item only", lease.EndExpired)
	})
}

func TestTakeOutlivesItsOwnDelete(t *testing.T) {
	on(t, aws, func(t *testing.T, s *service) {
		c := applier(t, "run")
		lock := New(c.to(s))
		ctx, giveUp := context.WithCancel(t.Context())
		c.setFault(func(land func() error) error {
			time.AfterFunc(time.Second, func() { _ = land() })
			giveUp()
			return errUnavailable
		}, remove)
		expectError(t, c.wait(lock).Release(ctx, leaser.Ending{}), errUnavailable)
		c.setFault(nil)
		session := c.wait(lock)
		time.Sleep(requestWindow)
		expectHolder(t, s, "run")
		check(t, release(t, session, leaser.Ending{}))
	})
}
