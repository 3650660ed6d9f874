package lease

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

func (w *world) run(name string, r Request, o Outcome) {
	w.Helper()
	g, err := w.m.Acquire(w.Context(), name, r, Owner{})
	w.ok(err)
	_, err = w.m.Release(w.Context(), name, g.Secret, o)
	w.ok(err)
}

// wantListed reads all endings, two to a page.
func (w *world) wantListed(f Filter, want string) {
	w.Helper()
	var got []string
	for page := (Page{Limit: 2}); ; {
		history, err := w.m.Endings(w.Context(), f, page)
		w.ok(err)
		for _, e := range history.Leases {
			got = append(got, e.Name+":"+string(e.End))
		}
		if history.Next == "" {
			break
		}
		page.After = history.Next
	}
	if strings.Join(got, " ") != want {
		w.Errorf("the endings for %+v are %q, want %q", f, got, want)
	}
}

func (w *world) wantUnclean(want string) {
	w.Helper()
	locks, err := w.m.Unclean(w.Context(), "", Page{})
	w.ok(err)
	var got []string
	for _, s := range locks.Locks {
		got = append(got, s.Name)
	}
	if strings.Join(got, " ") != want {
		w.Errorf("the unclean names are %q, want %q", got, want)
	}
}

func (w *world) keys(prefix string) []backend.Item {
	items, err := w.store.List(w.Context(), prefix, "", 10_000)
	w.ok(err)
	return items
}

func TestEndingsOfAllNames(t *testing.T) {
	inWorld(t, func(w *world) {
		crashed := Outcome{End: EndCrashed}
		w.run("b/old", anApply, crashed)
		pass(48 * time.Hour)
		since := time.Now()
		w.run("a/plan", Request{Operation: OperationPlan}, crashed)
		pass(time.Second)
		w.run("b/mended", anApply, crashed)
		pass(time.Second)
		w.run("b/mended", anApply, Outcome{})
		lost := w.acquire(anApply)
		pass(ttl)

		w.wantListed(Filter{}, name+":expired b/mended:released b/mended:crashed a/plan:crashed b/old:crashed")
		w.wantListed(Filter{Since: since, Unclean: true}, name+":expired b/mended:crashed")
		w.wantListed(Filter{Since: since, Prefix: "a/"}, "a/plan:crashed")
		w.wantListed(Filter{Allow: func(name string) bool { return name == "b/old" }}, "b/old:crashed")
		w.wantListed(Filter{Since: since.Add(1000 * time.Hour)}, "")
		w.wantUnclean("b/old " + name)

		pass(time.Second)
		w.release(lost, Outcome{KeptLock: true})
		w.wantListed(Filter{Prefix: name}, name+":released")
		w.wantUnclean("b/old")
		if len(w.keys(storekey.UncleanPrefix)) != 1 || len(w.keys(storekey.TimelinePrefix)) != 5 {
			w.Error("the indexes keep what is over")
		}
	})
}

func TestIndexesAreBuiltAndThenBuiltOnceMore(t *testing.T) {
	inWorld(t, func(w *world) {
		asAnEarlierDaemon := func(name string) {
			w.run(name, anApply, Outcome{End: EndCrashed})
			indexed := []string{storekey.Unclean(name), w.keys(storekey.TimelinePrefix)[0].Key}
			_, err := w.store.Commit(w.Context(), backend.Txn{Deletes: indexed})
			w.ok(err)
			pass(time.Second)
		}
		asAnEarlierDaemon("before")
		w.wantUnclean("before")
		asAnEarlierDaemon("during")
		pass(upgradeWindow)
		_, err := w.m.Unclean(w.Context(), "", Page{})
		w.ok(err)
		pass(time.Second)
		w.wantUnclean("before during")
		w.wantListed(Filter{}, "during:crashed before:crashed")
	})
}

func TestTimelineIsTrimmedWithHistoryAndAnOldEndingCanStillBeAcknowledged(t *testing.T) {
	inWorld(t, func(w *world) {
		dead := w.crash()
		for range historyLength + 3*trimEvery {
			w.run(name, Request{Operation: OperationPlan}, Outcome{})
		}
		pass(time.Second)
		kept, entered := len(w.keys(storekey.HistoryPrefix)), len(w.keys(storekey.TimelinePrefix))
		if kept >= historyLength+trimEvery || entered != kept || len(w.history()) != historyLength {
			w.Errorf("history has %d keys and shows %d, and the timeline has %d", kept, len(w.history()), entered)
		}
		_, err := w.m.Acknowledge(w.Context(), name, Intervention{Reason: "checked"})
		w.ok(err)
		newest := w.history()[0]
		if newest.ID != dead || newest.Acknowledged == nil {
			w.Errorf("history starts with %+v", newest)
		}
	})
}

func TestAcknowledgementClearsOnlyWhatWasSeen(t *testing.T) {
	inWorld(t, func(w *world) {
		ack := func(id, reason string) (History, error) {
			return w.m.Acknowledge(w.Context(), name, Intervention{ID: id, Who: "on-call", Reason: reason})
		}
		unseen, seen := w.crash(), w.crash()
		_, err := ack(seen, " ")
		_ = wantError[*InvalidError](w, err)
		_, err = ack(unseen, "checked")
		_ = wantError[*HeldError](w, err)

		var later string
		other := w.another(nil)
		w.store.LoseAnswer(func(backend.Txn) bool { return true }, func() {
			g, err := other.m.Acquire(w.Context(), name, anApply, Owner{})
			w.ok(err)
			_, err = other.m.Release(w.Context(), name, g.Secret, Outcome{End: EndCrashed})
			w.ok(err)
			later = g.ID
		})
		done, err := ack("", "checked")
		w.ok(err)
		w.wantPrevious(later)
		a := w.history()[1].Acknowledged
		if len(done.Leases) != 1 || a == nil || a.Who != "on-call" || a.Reason != "checked" {
			w.Errorf("the answer is %+v, and history has %+v", done, a)
		}
		_, err = ack(later, "checked")
		w.ok(err)
		w.wantUnclean("")
		w.wantPrevious("")
	})
}

func TestManySharersEndWithTheirEventsInCommitsThatFit(t *testing.T) {
	inWorld(t, func(w *world) {
		w.m.queue.committer.outbox = func(e Event) (backend.Put, bool) {
			return backend.Put{Key: fmt.Sprint("told/", e.Ended.ID), Value: make([]byte, 8<<10)}, true
		}
		long := strings.Repeat("x", MaxReason)
		for range 60 {
			w.acquire(Request{Shared: true, Reason: long, URL: long})
		}
		pass(ttl + time.Second)
		told := len(w.keys("told/"))
		if told != 60 {
			w.Errorf("%d expiries were told, want 60", told)
		}
	})
}
