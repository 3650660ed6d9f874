package lease

import (
	"strings"
	"testing"
)

// crash leaves an unclean ending, and returns its lease's ID.
func (w *world) crash() string {
	g := w.acquire(Request{Operation: OperationApply})
	w.release(g, Outcome{End: EndCrashed})
	return g.ID
}

// wantPrevious takes "" for none.
func (w *world) wantPrevious(id string) {
	w.Helper()
	previous := w.status().Previous
	if (previous == nil) != (id == "") || previous != nil && previous.ID != id {
		w.Fatalf("previous is %+v, want the lease %q", previous, id)
	}
}

func (w *world) history() []Ended {
	w.Helper()
	history, err := w.m.History(w.Context(), name, Page{Limit: maxPage})
	w.ok(err)
	return history.Leases
}

func TestOutcomeDecidesTheWarning(t *testing.T) {
	const cleared, kept, replaced = "cleared", "kept", "replaced"
	for story, c := range map[string]struct {
		request Request
		outcome Outcome
		want    string
	}{
		"a script's clean apply": {Request{Operation: "make"}, Outcome{Applied: new(true), ExitCode: 2}, cleared},
		"a plan's clean apply":   {Request{Operation: "plan"}, Outcome{Applied: new(true)}, cleared},
		"a silent script":        {Request{Operation: "make"}, Outcome{}, kept},
		"a script that applied":  {Request{Operation: "make"}, Outcome{Operation: "apply"}, cleared},
		"an apply of nothing":    {Request{Operation: "apply"}, Outcome{Applied: new(false)}, kept},
		"a shared lease":         {Request{Shared: true}, Outcome{Applied: new(true)}, kept},
		"a crash after an apply": {Request{}, Outcome{End: EndCrashed, Applied: new(true)}, replaced},
		"a plan that applied":    {Request{Operation: "plan"}, Outcome{End: EndCrashed, Operation: "apply"}, replaced},
		"a script that planned":  {Request{Operation: "make"}, Outcome{End: EndCrashed, Operation: "plan"}, kept},
	} {
		t.Run(story, func(t *testing.T) {
			inWorld(t, func(w *world) {
				earlier := w.crash()
				g := w.acquire(c.request)
				w.release(g, c.outcome)
				w.wantPrevious(map[string]string{kept: earlier, replaced: g.ID}[c.want])
			})
		})
	}
}

func TestOutcomeCannotTurnADeadApplyIntoAPlan(t *testing.T) {
	inWorld(t, func(w *world) {
		run := w.acquire(Request{Operation: "make"})
		w.ok(w.lock(Claim{Run: run.Secret, Lock: lockID}, OperationApply, ""))
		w.release(run, Outcome{Operation: OperationPlan, Applied: new(true)})
		w.wantPrevious(run.ID)
	})
}

func TestOutcomeHasLimits(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, o := range []Outcome{{Detail: strings.Repeat("x", 1025)}, {Operation: strings.Repeat("x", 65)}} {
			_, err := w.m.Release(w.Context(), name, NewSecret(), o)
			_ = wantError[*InvalidError](w, err)
		}
	})
}

func TestLateReportCorrectsAnExpiry(t *testing.T) {
	const none, earlier, own = "none", "earlier", "own"
	for story, c := range map[string]struct {
		outcome  Outcome
		end      End
		previous string
	}{
		"a clean apply":          {Outcome{KeptLock: true}, EndReleased, none},
		"an apply that failed":   {Outcome{KeptLock: true, ExitCode: 1}, EndReleased, earlier},
		"only a plan, after all": {Outcome{KeptLock: true, Operation: "plan", End: EndCrashed}, EndCrashed, earlier},
		"a crash":                {Outcome{KeptLock: true, End: EndCrashed}, EndCrashed, own},
		"a run with no lock":     {Outcome{}, EndExpired, own},
	} {
		t.Run(story, func(t *testing.T) {
			inWorld(t, func(w *world) {
				before := w.crash()
				g := w.acquire(Request{Operation: OperationApply})
				pass(ttl)
				w.wantPrevious(g.ID)
				for range 2 {
					ended, err := w.m.Release(w.Context(), name, g.Secret, c.outcome)
					w.ok(err)
					history := w.history()
					if ended.End != c.end || len(history) != 2 || history[0].End != c.end {
						w.Errorf("the reply is %s and the history %+v, want %s", ended.End, history, c.end)
					}
					w.wantPrevious(map[string]string{earlier: before, own: g.ID}[c.previous])
				}
			})
		})
	}
}

func TestLateReportLeavesASuccessorsCrashAndARevokeAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		late := w.acquire(Request{Operation: OperationApply})
		pass(ttl)
		successor := w.crash()
		w.release(late, Outcome{KeptLock: true})
		w.wantPrevious(successor)

		revoked := w.acquire(Request{Operation: OperationApply})
		_, err := w.m.Revoke(w.Context(), name, Intervention{})
		w.ok(err)
		w.release(revoked, Outcome{KeptLock: true})
		w.wantPrevious(revoked.ID)
	})
}

func TestLateReportEndsTheReviewOfItsExpiry(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPolicy(func(p *Policy) { p.OnCrash.Value = CrashReview })
		for _, end := range []End{EndReleased, EndCrashed} {
			g := w.acquire(Request{Operation: OperationApply})
			pass(ttl)
			w.release(g, Outcome{KeptLock: true, End: end})
			held := len(w.status().Holders) > 0
			if held != (end == EndCrashed) {
				w.Errorf("after a report of %s, on hold: %v", end, held)
			}
		}
	})
}

func TestOneMethodForLockAndUnlock(t *testing.T) {
	for _, inRun := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			inWorld(t, func(w *world) {
				claim := Claim{Lock: lockID, Method: "POST"}
				if inRun {
					claim.Run = w.acquire(Request{}).Secret
				}
				want := func(call string, unlock bool) {
					got, err := w.m.MeansUnlock(w.Context(), name, claim)
					if err != nil || got != unlock {
						w.Errorf("%s is taken for an unlock: %v, %v", call, got, err)
					}
				}
				want("the lock", false)
				w.ok(w.lock(claim, OperationApply, ""))
				want("the lock's repeat", false)
				w.ok(w.m.NoteRead(w.Context(), name, Claim{Run: claim.Run}))
				want("the unlock", true)
				w.ok(w.unlock(claim))
				want("the unlock's repeat", true)
			})
		})
	}
}

func TestForceUnlockWithTheTrueIDIsNoRelease(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ok(w.lock(Claim{Lock: lockID}, OperationApply, ""))
		w.ok(w.unlock(Claim{Lock: lockID, Forced: true}))
		w.ok(w.lock(Claim{Lock: "live"}, OperationApply, w.machine.spawn("terraform")))
		_ = wantError[*HeldError](w, w.unlock(Claim{Lock: "live", Forced: true}))
		w.wantEndings(EndRevoked)
	})
}
