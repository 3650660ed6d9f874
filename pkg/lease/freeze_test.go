package lease

import (
	"fmt"
	"testing"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

var anApply = Request{Operation: OperationApply}

func (w *world) freeze(d *daemon, pattern string) {
	w.Helper()
	_, err := d.m.Freeze(w.Context(), FreezeRequest{Pattern: pattern, For: Duration(10 * time.Minute), Reason: "audit"})
	w.ok(err)
}

func (w *world) wantFrozen(err error) {
	w.Helper()
	held := wantError[*HeldError](w, err)
	if held.Freeze == nil || held.Freeze.Reason != "audit" {
		w.Fatalf("the refusal is %+v", held)
	}
}

func TestFreezeKeepsOutAllThatMayApplyUntilItsEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		w.freeze(w.daemon, "prod/**")
		for _, operation := range []string{"apply", "destroy", "make", "hold", ""} {
			_, err := w.m.Acquire(w.Context(), name, Request{Operation: operation}, Owner{})
			w.wantFrozen(err)
		}
		w.wantFrozen(w.lock(Claim{Lock: lockID}, OperationApply, ""))
		for _, r := range []Request{{Operation: "plan"}, {Operation: "init"}, {Shared: true}} {
			w.release(w.acquire(r), Outcome{})
		}
		held, err := w.m.Hold(w.Context(), name, HoldRequest{For: Duration(time.Hour)}, "")
		w.ok(err)
		w.release(held, Outcome{})
		_, err = w.m.Acquire(w.Context(), "production", anApply, Owner{})
		w.ok(err)

		w.restart(10*time.Minute-1, func() {})
		_, err = w.m.Acquire(w.Context(), name, anApply, Owner{})
		w.wantFrozen(err)
		pass(1)
		w.acquire(anApply)
	})
}

func TestNoGrantSlipsPastAFreeze(t *testing.T) {
	inWorld(t, func(w *world) {
		other := w.another(nil)
		w.release(w.acquire(anApply), Outcome{}) // so that the next grant is decided on the cached record
		overtake := func(_ backend.Txn, commit func() error) error {
			w.store.OnCommit.Store(nil)
			w.freeze(other, "**")
			return commit()
		}
		w.store.OnCommit.Store(&overtake)
		_, err := w.m.Acquire(w.Context(), name, anApply, Owner{})
		w.wantFrozen(err)
	})
}

func TestFrozenWaitersLetPlansPassAndKeepTheirOrder(t *testing.T) {
	inWorld(t, func(w *world) {
		other, running := w.another(nil), w.acquire(Request{Operation: OperationApply, TTL: Duration(time.Hour)})
		first, second := w.queue(w.daemon, anApply, ""), w.queue(other, anApply, "")
		plan := w.queue(other, Request{Operation: OperationPlan}, "")
		pass(time.Second)
		w.freeze(other, "prod/*")
		w.ok(w.lock(Claim{Run: running.Secret, Lock: lockID}, OperationApply, ""))
		w.release(running, Outcome{})
		w.wantGranted("..x", first, second, plan)
		w.release(plan.Grant, Outcome{})
		pass(time.Minute)
		w.wantGranted("..", first, second)

		_, err := other.m.Thaw(w.Context(), ThawRequest{Pattern: "prod/*"})
		w.ok(err)
		pass(thawPoll)
		w.wantGranted("x.", first, second)
		w.release(first.Grant, Outcome{})
		w.wantGranted("x", second)
	})
}

func TestOnlyARunFromBeforeAFreezeMayStartAnApply(t *testing.T) {
	inWorld(t, func(w *world) {
		before := w.acquire(Request{Operation: "make"})
		pass(time.Second)
		w.freeze(w.daemon, name)
		w.ok(w.lock(Claim{Run: before.Secret, Lock: lockID}, OperationApply, ""))
		w.release(before, Outcome{})
		after := w.acquire(Request{Operation: OperationPlan})
		w.wantFrozen(w.lock(Claim{Run: after.Secret, Lock: "apply"}, OperationApply, ""))
		w.ok(w.lock(Claim{Run: after.Secret, Lock: "plan"}, OperationPlan, ""))
	})
}

func TestFreezeRefusesBadRequests(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range maxFreezes - 1 {
			w.freeze(w.daemon, fmt.Sprint("n/", i))
		}
		hour := Duration(time.Hour)
		for _, r := range []FreezeRequest{
			{For: hour, Reason: "r"}, {Pattern: "prod/", For: hour, Reason: "r"},
			{Pattern: "prod**", For: hour, Reason: "r"},
			{Pattern: "{a,b}", For: hour, Reason: "r"}, {Pattern: "a/** ", For: hour, Reason: "r"},
			{Pattern: "a", Reason: "r"},
			{Pattern: "a", For: hour, Reason: " "}, {Pattern: "a", For: 9000 * hour, Reason: "r"},
		} {
			_, err := w.m.Freeze(w.Context(), r)
			_ = wantError[*InvalidError](w, err)
		}
		w.freeze(w.daemon, "last")
		w.freeze(w.daemon, "last")
		_, err := w.m.Freeze(w.Context(), FreezeRequest{Pattern: "more", For: hour, Reason: "r"})
		_ = wantError[*InvalidError](w, err)
	})
}
