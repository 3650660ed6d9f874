package lease

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/faulty"
	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

func TestLeaseExpiresExactlyAtItsTTLAndIsCountedOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.another(nil)
		w.another(nil)
		g := w.acquire(Request{Operation: OperationApply})
		pass(ttl / 2)
		_, err := w.m.Renew(w.Context(), name, g.Secret)
		w.ok(err)
		pass(ttl - 1)
		h := w.status().Holders
		renewedAt := g.AcquiredAt.Add(ttl / 2)
		if len(h) != 1 || !h[0].ExpiresAt.Equal(renewedAt.Add(ttl)) || !h[0].RenewedAt.Equal(renewedAt) {
			w.Fatalf("just before its end the lease shows as %+v", h)
		}
		pass(1)
		w.wantEndings(EndExpired)

		_, err = w.m.Renew(w.Context(), name, g.Secret)
		gone := wantError[*GoneError](w, err)
		if gone.Lease.End != EndExpired || !gone.Lease.RenewedAt.Equal(renewedAt) {
			w.Errorf("the renewal was told %+v", gone.Lease)
		}
		next := w.acquire(Request{})
		if next.Token <= g.Token || next.Previous.ID != g.ID {
			w.Errorf("the next grant is %+v", next)
		}
	})
}

func TestSecretMakesAcquireSafeToRepeatUntilItIsSpent(t *testing.T) {
	inWorld(t, func(w *world) {
		owner := Owner{Secret: "a secret of my own"}
		first, err := w.m.Acquire(w.Context(), name, Request{}, owner)
		w.ok(err)
		pass(ttl - time.Second)
		again, err := w.m.Acquire(w.Context(), name, Request{}, owner)
		w.ok(err)
		if again.ID != first.ID || !again.ExpiresAt.Equal(time.Now().Add(ttl)) {
			w.Fatalf("the repeat gave %+v", again)
		}
		pass(ttl - time.Second)
		w.release(first, Outcome{})
		w.release(first, Outcome{})
		w.wantEndings(EndReleased)
		_, err = w.m.Acquire(w.Context(), name, Request{}, owner)
		_ = wantError[*GoneError](w, err)

		items, err := w.store.List(w.Context(), "", "", 100)
		w.ok(err)
		for _, item := range items {
			if strings.Contains(item.Key+string(item.Value), owner.Secret) {
				w.Errorf("the secret is stored in %s", item.Key)
			}
		}
	})
}

func TestPublicIDAuthorisesNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		g := w.acquire(Request{})
		for _, guess := range []string{g.ID, WaiterID(g.Secret), ""} {
			_, err := w.m.Renew(w.Context(), name, guess)
			_ = wantError[*GoneError](w, err)
			w.release(Grant{Secret: guess}, Outcome{})
		}
		w.wantEndings()
	})
}

func TestCommitWhoseAnswerWasLostIsRecognised(t *testing.T) {
	inWorld(t, func(w *world) {
		w.store.LoseAnswer(func(backend.Txn) bool { return true }, func() {})
		g := w.acquire(Request{})
		h := w.status().Holders
		if g.Token != 1 || len(h) != 1 || h[0].ID != g.ID {
			w.Fatalf("granted %+v, and the holders are %+v", g, h)
		}
		w.store.LoseAnswer(func(backend.Txn) bool { return true }, func() {})
		ended, err := w.m.Release(w.Context(), name, g.Secret, Outcome{})
		if err != nil || ended.End != EndReleased {
			w.Fatalf("the release gave %+v, %v", ended, err)
		}
		w.wantEndings(EndReleased)
	})
}

func TestStoreThatFailsNeverReadsAsFree(t *testing.T) {
	inWorld(t, func(w *world) {
		g := w.acquire(Request{})
		w.store.Down.Store(true)
		_, statusErr := w.m.Status(w.Context(), name)
		_, renewErr := w.m.Renew(w.Context(), name, g.Secret)
		_, acquireErr := w.m.Acquire(w.Context(), name, Request{}, Owner{})
		_, listErr := w.m.List(w.Context(), "", Page{})
		for _, err := range []error{statusErr, renewErr, acquireErr, listErr, w.m.Ready(w.Context())} {
			if !errors.Is(err, faulty.ErrDown) {
				w.Errorf("got %v", err)
			}
		}
		pass(ttl)
		w.wantEndings()
		w.store.Down.Store(false)
		pass(time.Second)
		w.wantEndings(EndExpired)
	})
}

func TestCallsBehindAStoreThatHangsFailTogether(t *testing.T) {
	inWorld(t, func(w *world) {
		w.store.Hung.Store(true)
		var calls []*pending
		for range 3 {
			calls = append(calls, w.queue(w.daemon, Request{}, ""))
		}
		pass(storeTimeout)
		w.store.Hung.Store(false)
		for _, p := range calls {
			<-p.done
			if !errors.Is(p.err, context.DeadlineExceeded) {
				w.Errorf("got %v", p.err)
			}
		}
		w.acquire(Request{})
	})
}

func TestRestartCostsAHolderNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		g := w.acquire(Request{})
		id := w.m.StoreID()
		w.restart(time.Hour, func() {})
		pass(ttl - 1)
		l, err := w.m.Renew(w.Context(), name, g.Secret)
		if err != nil || l.ID != g.ID || w.m.StoreID() != id {
			w.Fatalf("after a restart: %+v, %v", l, err)
		}
		pass(ttl)
		w.wantEndings(EndExpired)
	})
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	inWorld(t, func(w *world) {
		newer := backend.Put{Key: storekey.Meta, Value: encode(meta{Format: format + 1})}
		revision, err := w.store.Commit(w.Context(), backend.Txn{Puts: []backend.Put{newer}})
		w.ok(err)
		_, err = Open(w.Context(), w.store, Options{})
		items, _ := w.store.Get(w.Context(), storekey.Meta)
		refusal := wantError[*InvalidError](w, err)
		if !strings.Contains(refusal.Reason, "upgrade lockd") || items[0].Revision != revision {
			w.Errorf("got %v, and the key is %+v", err, items[0])
		}
	})
}

func TestPreviousShowsUntilAnApplyEndsCleanly(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, step := range []struct {
			request Request
			outcome Outcome
			shows   End
		}{
			{Request{Operation: "plan"}, Outcome{End: EndCrashed}, ""},
			{Request{Operation: "apply", Shared: true}, Outcome{End: EndCrashed}, ""},
			{Request{Operation: "apply"}, Outcome{End: EndCrashed}, EndCrashed},
			{Request{Operation: "init"}, Outcome{}, EndCrashed},
			{Request{Operation: "plan"}, Outcome{}, EndCrashed},
			{Request{Operation: "plan"}, Outcome{End: EndTimedOut}, EndCrashed},
			{Request{Operation: "apply"}, Outcome{ExitCode: 1}, EndCrashed},
			{Request{Operation: "apply"}, Outcome{}, ""},
			{Request{Operation: "deploy.sh"}, Outcome{End: EndTimedOut}, EndTimedOut},
			{Request{Operation: "destroy"}, Outcome{}, ""},
		} {
			w.release(w.acquire(step.request), step.outcome)
			var shows End
			previous := w.status().Previous
			if previous != nil {
				shows = previous.End
			}
			if shows != step.shows {
				w.Fatalf("after %+v, previous shows %q", step, shows)
			}
		}
	})
}

func TestHoldLastsItsTimeWhateverIsRenewed(t *testing.T) {
	inWorld(t, func(w *world) {
		hold, err := w.m.Hold(w.Context(), name, HoldRequest{For: Duration(30 * time.Minute), Reason: "freeze"}, "")
		w.ok(err)
		next := w.queue(w.daemon, Request{}, "")
		pass(29 * time.Minute)
		_, err = w.m.Renew(w.Context(), name, hold.Secret)
		w.ok(err)
		_, err = w.m.Cancel(w.Context(), name, Intervention{})
		_ = wantError[*HeldError](w, err)
		w.wantGranted(".", next)
		pass(time.Minute)
		w.wantGranted("x", next)
		if next.Previous != nil {
			w.Errorf("a hold is shown as an unclean end: %+v", next.Previous)
		}
	})
}

func TestUnholdSparesARunAndRevokeDoesNot(t *testing.T) {
	inWorld(t, func(w *world) {
		g := w.acquire(Request{Operation: OperationApply})
		_, err := w.m.Unhold(w.Context(), name, Intervention{})
		_ = wantError[*HeldError](w, err)
		others, err := w.m.Revoke(w.Context(), name, Intervention{ID: "another"})
		if err != nil || len(others) != 0 {
			w.Fatalf("revoking another id gave %v, %v", others, err)
		}
		next := w.queue(w.daemon, Request{}, "")
		revoked, err := w.m.Revoke(w.Context(), name, Intervention{Who: "ops", Identity: "admin", Reason: "stuck"})
		w.ok(err)
		if len(revoked) != 1 || revoked[0].ID != g.ID {
			w.Fatalf("revoked %+v", revoked)
		}
		w.wantGranted("x", next)
		_, err = w.m.Renew(w.Context(), name, g.Secret)
		got := wantError[*GoneError](w, err).Error()
		if !strings.Contains(got, "revoked (by ops as admin: stuck)") {
			w.Errorf("the holder is told %q", got)
		}
	})
}

func TestHistoryIsPagedBoundedAndPerName(t *testing.T) {
	inWorld(t, func(w *world) {
		below, err := w.m.Acquire(w.Context(), name+"/below", Request{}, Owner{})
		w.ok(err)
		_, err = w.m.Release(w.Context(), name+"/below", below.Secret, Outcome{})
		w.ok(err)
		var grants []Grant
		for range historyLength + 3 {
			grants = append(grants, w.acquire(Request{}))
			w.release(grants[len(grants)-1], Outcome{})
		}
		want := uint64(len(grants))
		for page := (Page{Limit: 300}); ; {
			history, err := w.m.History(w.Context(), name, page)
			w.ok(err)
			for _, e := range history.Leases {
				if e.Token != want || e.Name != name {
					w.Fatalf("got token %d of %s, want %d", e.Token, e.Name, want)
				}
				want--
			}
			page.After = history.Next
			if page.After == "" {
				break
			}
		}
		if want != 3 {
			w.Errorf("history goes back to token %d", want+1)
		}
		for age, known := range map[int]bool{1: true, rememberedSecrets: true, rememberedSecrets + 1: false} {
			_, err := w.m.Renew(w.Context(), name, grants[len(grants)-age].Secret)
			if (wantError[*GoneError](w, err).Lease != nil) != known {
				w.Errorf("the secret of %d leases ago gives %v", age, err)
			}
		}
	})
}

func TestListShowsOnlyWhatIsHeld(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, n := range []string{"b/2", "a/1", "b/é 3", "b/1", "c"} {
			_, err := w.m.Acquire(w.Context(), n, Request{TTL: Duration(time.Duration(len(n)) * time.Minute)}, Owner{})
			w.ok(err)
		}
		pass(time.Minute)
		first, err := w.m.List(w.Context(), "b/", Page{Limit: 2})
		w.ok(err)
		rest, err := w.m.List(w.Context(), "b/", Page{After: first.Next})
		w.ok(err)
		var got []string
		for _, s := range append(first.Locks, rest.Locks...) {
			got = append(got, s.Name)
		}
		held, _ := w.m.Load()
		if fmt.Sprint(got) != "[b/1 b/2 b/é 3]" || rest.Next != "" || held != 4 {
			w.Errorf("listed %q, with %d held", got, held)
		}
	})
}

func TestAwaitChangeReturnsOnAChangeButNotOnARenewal(t *testing.T) {
	inWorld(t, func(w *world) {
		g, other, start := w.acquire(Request{}), w.another(nil), time.Now()
		time.AfterFunc(time.Second, func() { _, _ = w.m.Renew(w.Context(), name, g.Secret) })
		time.AfterFunc(2*time.Second, func() { _, _ = w.m.Cancel(w.Context(), name, Intervention{Who: "ops"}) })
		s, err := other.m.AwaitChange(w.Context(), name, w.status().Revision, time.Minute)
		w.ok(err)
		if time.Since(start) != 2*time.Second || s.Holders[0].Stop.Who != "ops" {
			w.Errorf("after %v: %+v", time.Since(start), s)
		}
	})
}

func TestAwaitChangeReadsOnlyForItsAnswer(t *testing.T) {
	inWorld(t, func(w *world) {
		w.acquire(Request{})
		pass(0)
		before := w.store.Gets.Load()
		revision := w.status().Revision
		forStatus := w.store.Gets.Swap(0) - before
		s, err := w.m.AwaitChange(w.Context(), name, revision, time.Minute)
		w.ok(err)
		if s.Revision != revision || w.store.Gets.Load() != forStatus {
			w.Errorf("%d reads, where a status takes %d, gave %+v", w.store.Gets.Load(), forStatus, s)
		}
		start := time.Now()
		s, err = w.m.AwaitChange(w.Context(), name, revision-1, time.Minute)
		if err != nil || s.Revision != revision || time.Since(start) != 0 {
			w.Errorf("a caller who is behind got %+v, %v after %v", s, err, time.Since(start))
		}
	})
}

func TestAwaitChangeFailsAtOnceWhenTheStoreIsLost(t *testing.T) {
	inWorld(t, func(w *world) {
		w.acquire(Request{})
		pass(0)
		revision := w.status().Revision
		w.ok(w.store.Close())
		pass(0)
		start := time.Now()
		_, err := w.m.AwaitChange(w.Context(), name, revision, time.Minute)
		if err == nil || time.Since(start) != 0 {
			w.Errorf("got %v after %v", err, time.Since(start))
		}
	})
}

func TestListReadsPulsesInBatchesAndLeavesOutTheDead(t *testing.T) {
	inWorld(t, func(w *world) {
		const names = 2 * backend.MaxOperations
		for i := range names {
			r := Request{TTL: Duration(time.Duration(i+1) * time.Minute)}
			_, err := w.m.Acquire(w.Context(), fmt.Sprintf("n/%03d", i), r, Owner{})
			w.ok(err)
		}
		pass(0)
		w.m.Close() // nobody sweeps now, so only the list can find the first one dead
		w.store.Gets.Store(0)
		locks, err := w.m.List(w.Context(), "", Page{})
		if err != nil || len(locks.Locks) != names || w.store.Gets.Load() != 3 { // one is of the freezes
			w.Errorf("%d reads listed %d: %v", w.store.Gets.Load(), len(locks.Locks), err)
		}
		pass(time.Minute)
		locks, err = w.m.List(w.Context(), "", Page{})
		if err != nil || len(locks.Locks) != names-1 || locks.Locks[0].Name != "n/001" {
			w.Errorf("listed %d: %v", len(locks.Locks), err)
		}
		w.wantEndings(EndExpired)
	})
}

func TestSecretIsRecognisedAsACredential(t *testing.T) {
	inWorld(t, func(w *world) {
		g := w.acquire(Request{Identity: "ci"})
		check := func(on string, known, live bool) {
			w.Helper()
			pass(0)
			l, isLive, err := w.m.Recognise(w.Context(), on, g.Secret)
			w.ok(err)
			if (l != nil) != known || isLive != live || (known && l.Identity != "ci") {
				w.Errorf("on %q: %+v, live %v", on, l, isLive)
			}
		}
		check(name, true, true)
		check("other", true, true)
		w.release(g, Outcome{})
		check(name, true, false)
		check("other", false, false)
	})
}

func TestBadRequestsNameTheirCause(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPolicy(func(p *Policy) {
			p.TTL = Setting[Duration]{Duration(5 * time.Minute), "lockd.yaml:3"}
			p.Timeout = Setting[Duration]{Duration(20 * time.Minute), "lockd.yaml:4"}
		})
		for want, r := range map[string]Request{
			"ceiling of 5m0s set at lockd.yaml:3":  {TTL: Duration(time.Hour)},
			"ceiling of 20m0s set at lockd.yaml:4": {Timeout: Duration(time.Hour)},
			"try a soft timeout of 15m0s":          {SoftTimeout: Duration(20 * time.Minute)},
			"wait is 25h":                          {Wait: Duration(25 * time.Hour)},
			"negative":                             {TTL: -1},
			"who is 257 bytes":                     {Who: strings.Repeat("x", 257)},
		} {
			_, err := w.m.Acquire(w.Context(), name, r, Owner{})
			got := wantError[*InvalidError](w, err).Reason
			if !strings.Contains(got, want) {
				w.Errorf("got %q, want %q", got, want)
			}
		}
		g := w.acquire(Request{TTL: 1})
		if g.TTL != Duration(time.Second) {
			w.Errorf("a TTL below the store's least was granted as %v", g.TTL)
		}
	})
}

func TestCheckName(t *testing.T) {
	for name, want := range map[string]string{
		"prod/réseau é.v2/..x":   "",
		strings.Repeat("x", 256): "",
		" ":                      "",
		"":                       "empty",
		strings.Repeat("é", 129): "258 bytes",
		"a\xff":                  "not UTF-8",
		"a\n":                    "control",
		"a\u0085":                "control",
		"/a":                     "empty segment",
		"a/":                     "empty segment",
		"a//b":                   "empty segment",
		"a/./b":                  `"." segment`,
		"..":                     `".." segment`,
	} {
		err := CheckName(name)
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("CheckName(%q) = %v, want %q", name, err, want)
		}
	}
}

func TestIDIsAULID(t *testing.T) {
	// The time of the example in the ULID specification.
	id := newID(time.UnixMilli(1469918176385))
	if len(id) != 26 || !strings.HasPrefix(id, "01ARYZ6S41") {
		t.Errorf("got %s", id)
	}
}
