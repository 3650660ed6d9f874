package lease

import (
	"testing"
	"time"
)

func (w *world) lock(claim Claim, operation string, p Process) error {
	_, err := w.m.LockTerraform(w.Context(), name, claim, Request{Operation: operation}, p)
	return err
}

func (w *world) unlock(claim Claim) error { return w.m.UnlockTerraform(w.Context(), name, claim) }

// write returns the fence's verdict.
func (w *world) write(claim Claim) (accepted bool) {
	w.Helper()
	err := w.m.Fence(w.Context(), name, claim, func(v Verdict) (StateChange, error) {
		accepted = v.Refusal == ""
		return StateChange{}, nil
	})
	if accepted {
		w.ok(err)
	} else {
		_ = wantError[*HeldError](w, err)
	}
	return accepted
}

func TestUnwatchedLockLastsFromItsLastRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ok(w.lock(Claim{Lock: lockID}, OperationApply, ""))
		pass(5 * time.Hour)
		w.write(Claim{Lock: lockID})
		pass(6*time.Hour - 1)
		w.wantEndings()
		pass(1)
		w.wantEndings(EndExpired)
		w.ok(w.unlock(Claim{Lock: lockID}))
	})
}

func TestForceUnlockEndsOnlyWhatCannotBeWatched(t *testing.T) {
	for holder, c := range map[string]struct {
		take func(*world)
		ends bool
	}{
		"unwatched": {func(w *world) { w.ok(w.lock(Claim{Lock: lockID}, OperationApply, "")) }, true},
		"watched":   {func(w *world) { w.lockWatched() }, false},
		"heartbeat": {func(w *world) { w.acquire(Request{}) }, false},
		"hold": {func(w *world) {
			_, _ = w.m.Hold(w.Context(), name, HoldRequest{For: Duration(time.Hour)}, "")
		}, false},
	} {
		for _, byID := range []bool{false, true} {
			t.Run(holder, func(t *testing.T) {
				inWorld(t, func(w *world) {
					c.take(w)
					_ = wantError[*HeldError](w, w.unlock(Claim{Lock: "a mistyped id"}))
					var claim Claim
					if byID {
						claim.Lock = w.status().Holders[0].ID
					}
					err := w.unlock(claim)
					if c.ends {
						w.ok(err)
						w.wantEndings(EndRevoked)
					} else {
						_ = wantError[*HeldError](w, err)
						w.wantEndings()
					}
				})
			})
		}
	}
}

func TestLateUnlockLeavesTheSuccessorAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		run := w.acquire(Request{})
		pass(ttl)
		w.ok(w.lock(Claim{Lock: lockID}, OperationApply, ""))
		w.ok(w.unlock(Claim{Run: run.Secret}))
		_ = wantError[*GoneError](w, w.lock(Claim{Run: run.Secret, Lock: "late"}, OperationApply, ""))
		w.wantEndings(EndExpired)
	})
}

func TestRunAdmitsOneTerraformAtATime(t *testing.T) {
	inWorld(t, func(w *world) {
		run := w.acquire(Request{Operation: "deploy.sh"})
		first, second := Claim{Run: run.Secret, Lock: "first"}, Claim{Run: run.Secret, Lock: "second"}
		p := w.machine.spawn("terraform")
		w.ok(w.lock(first, OperationApply, p))
		w.ok(w.lock(first, OperationApply, p))
		_ = wantError[*HeldError](w, w.lock(second, OperationPlan, ""))
		_ = wantError[*HeldError](w, w.unlock(Claim{Run: run.Secret}))
		w.ok(w.unlock(second))
		secondWrites := w.write(second)
		firstWrites := w.write(first)
		if secondWrites || !firstWrites {
			w.Error("the fence does not follow the inner lock")
		}
		w.machine.die(p)
		w.ok(w.lock(second, OperationPlan, ""))
		w.ok(w.unlock(second))
		w.wantEndings()
		w.release(run, Outcome{})
		previous := w.status().Previous
		if previous == nil || previous.End != EndCrashed || previous.Operation != OperationApply {
			w.Fatalf("previous is %+v", previous)
		}

		run = w.acquire(Request{Operation: "deploy.sh"})
		w.ok(w.lock(Claim{Run: run.Secret, Lock: "dies"}, OperationApply, ""))
		w.ok(w.unlock(Claim{Run: run.Secret}))
		w.ok(w.lock(Claim{Run: run.Secret, Lock: "retry"}, OperationApply, ""))
		w.ok(w.unlock(Claim{Run: run.Secret, Lock: "retry"}))
		w.release(run, Outcome{})
		if w.status().Previous != nil {
			w.Error("a script's clean apply does not clear previous")
		}
	})
}

func TestScriptThatDiesInAPlanLeavesNoWarning(t *testing.T) {
	inWorld(t, func(w *world) {
		run := w.acquire(Request{Operation: "check.sh"})
		w.ok(w.lock(Claim{Run: run.Secret, Lock: lockID}, OperationPlan, ""))
		pass(ttl)
		if w.status().Previous != nil {
			w.Errorf("previous is %+v", w.status().Previous)
		}
	})
}

func TestSharedRunAdmitsOnlyPlans(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPolicy(func(p *Policy) { p.SharePlans.Value = true })
		claim := Claim{Run: w.acquire(Request{Operation: OperationPlan}).Secret, Lock: "inner"}
		_ = wantError[*HeldError](w, w.lock(claim, OperationApply, ""))
		w.ok(w.lock(claim, OperationPlan, ""))
		w.ok(w.lock(Claim{Run: "some other password", Lock: "plain"}, OperationPlan, ""))
		_ = wantError[*HeldError](w, w.lock(Claim{Lock: "apply"}, OperationApply, ""))
	})
}

func TestFence(t *testing.T) {
	run := func(w *world, r Request) Claim { return Claim{Run: w.acquire(r).Secret} }
	expired := func(w *world) Claim {
		c := run(w, Request{})
		pass(ttl)
		return c
	}
	for story, c := range map[string]struct {
		claim    func(*world) Claim
		accepted bool
	}{
		"the exclusive holder":             {func(w *world) Claim { return run(w, Request{}) }, true},
		"no lease, while nobody holds one": {func(*world) Claim { return Claim{} }, true},
		"an unrelated password":            {func(*world) Claim { return Claim{Run: "hunter2"} }, true},
		"an expired lease":                 {expired, true},
		"an expired lease, for a second time": {func(w *world) Claim {
			c := expired(w)
			w.write(c)
			return c
		}, true},
		"an expired lease under review": {func(w *world) Claim {
			w.setPolicy(func(p *Policy) { p.OnCrash.Value = CrashReview })
			return expired(w)
		}, true},

		"a shared holder":    {func(w *world) Claim { return run(w, Request{Shared: true}) }, false},
		"a public id":        {func(w *world) Claim { return Claim{Lock: w.acquire(Request{}).ID} }, false},
		"an unknown lock ID": {func(*world) Claim { return Claim{Lock: lockID} }, false},
		"a forgotten run":    {func(*world) Claim { return Claim{Run: NewSecret()} }, false},
		"an expired shared lease": {func(w *world) Claim {
			c := run(w, Request{Shared: true})
			pass(ttl)
			return c
		}, false},
		"no lease, while one is held": {func(w *world) Claim {
			w.acquire(Request{Shared: true})
			return Claim{}
		}, false},
		"a forgotten secret of the client's own": {func(*world) Claim {
			return Claim{Run: "hunter2", RunIsSecret: true}
		}, false},
		"a released lease": {func(w *world) Claim {
			g := w.acquire(Request{})
			w.release(g, Outcome{})
			return Claim{Run: g.Secret}
		}, false},
		"a revoked lease": {func(w *world) Claim {
			c := run(w, Request{})
			_, _ = w.m.Revoke(w.Context(), name, Intervention{})
			return c
		}, false},
		"an expired lease with a successor": {func(w *world) Claim {
			c := expired(w)
			w.acquire(Request{})
			return c
		}, false},
		"an expired lease after a plan": {func(w *world) Claim {
			c := expired(w)
			w.release(w.acquire(Request{Shared: true}), Outcome{})
			return c
		}, false},
		"an expired lease after another's write": {func(w *world) Claim {
			c := expired(w)
			w.write(Claim{})
			return c
		}, false},
	} {
		t.Run(story, func(t *testing.T) {
			inWorld(t, func(w *world) {
				got := w.write(c.claim(w))
				if got != c.accepted {
					w.Errorf("accepted: %v", got)
				}
			})
		})
	}
}

func TestVerdictThatIsOvertakenIsNotCommitted(t *testing.T) {
	inWorld(t, func(w *world) {
		other, g := w.another(nil), w.acquire(Request{})
		var verdicts []string
		err := w.m.Fence(w.Context(), name, Claim{Run: g.Secret}, func(v Verdict) (StateChange, error) {
			verdicts = append(verdicts, v.Refusal)
			_, err := other.m.Revoke(w.Context(), name, Intervention{})
			return StateChange{}, err
		})
		_ = wantError[*HeldError](w, err)
		if len(verdicts) != 2 || verdicts[0] != "" {
			w.Errorf("the verdicts were %q", verdicts)
		}
	})
}

func TestSuccessorsStateIsHiddenFromALeaseThatKnewOfNone(t *testing.T) {
	inWorld(t, func(w *world) {
		hides := func(g Grant) bool {
			hidden, err := w.m.HidesState(w.Context(), name, g.Secret)
			w.ok(err)
			return hidden
		}
		first := w.acquire(Request{})
		pass(ttl)
		second := w.acquire(Request{})
		w.write(Claim{Run: second.Secret})
		pass(ttl)
		third := w.acquire(Request{})
		if !hides(first) || hides(second) || hides(third) {
			w.Errorf("hidden from the three: %v %v %v", hides(first), hides(second), hides(third))
		}
	})
}

func TestLockWithNoOperationKeepsTheRunsUnlessThatIsAPlan(t *testing.T) {
	inWorld(t, func(w *world) {
		for declared, want := range map[string]string{"import": "import", OperationPlan: ""} {
			run := w.acquire(Request{Operation: declared})
			w.ok(w.lock(Claim{Run: run.Secret, Lock: lockID}, "", ""))
			pass(ttl)
			if w.status().Previous.ID != run.ID || w.status().Previous.Operation != want {
				w.Errorf("after a run for %s, previous is %+v", declared, w.status().Previous)
			}
		}
	})
}
