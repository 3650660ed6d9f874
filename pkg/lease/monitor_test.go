package lease

import (
	"testing"
	"time"
)

const lockID = "terraform's own lock ID"

func (w *world) lockWatched() Process {
	w.Helper()
	p := w.machine.spawn("terraform")
	l, err := w.m.LockTerraform(w.Context(), name, Claim{Lock: lockID}, Request{Operation: OperationApply}, p)
	w.ok(err)
	if l.Witness != WitnessProcess {
		w.Fatalf("the witness is %s", l.Witness)
	}
	return p
}

func (w *world) setTimeouts(soft, hard time.Duration) {
	w.setPolicy(func(p *Policy) { p.SoftTimeout.Value, p.Timeout.Value = Duration(soft), Duration(hard) })
}

func TestWatchedProcessIsRenewedEveryHalfTTLAndFreedAtItsDeath(t *testing.T) {
	inWorld(t, func(w *world) {
		w.another(nil)
		start, p := time.Now(), w.lockWatched()
		for i := range 20 {
			renewed := w.status().Holders[0].RenewedAt
			if !renewed.Equal(start.Add(time.Duration(i) * ttl / 2)) {
				w.Fatalf("at %v the last renewal was at %v", time.Since(start), renewed.Sub(start))
			}
			pass(ttl / 2)
		}
		w.machine.die(p)
		w.wantEndings(EndCrashed)
		w.wantSignals(p, 0, 0)
	})
}

func TestRestartedSidecarAdoptsTheLivingAndFreesTheDead(t *testing.T) {
	inWorld(t, func(w *world) {
		p := w.lockWatched()
		w.restart(10*ttl, func() {})
		pass(10 * ttl)
		w.wantEndings()
		w.wantSignals(p, 0, 0)
		w.restart(time.Second, func() { w.machine.die(p) })
		w.wantEndings(EndCrashed)
	})
}

func TestLeaseOfADeadSidecarExpires(t *testing.T) {
	inWorld(t, func(w *world) {
		w.another(nil)
		w.lockWatched()
		w.m.Close()
		pass(ttl - 1)
		w.wantEndings()
		pass(1)
		w.wantEndings(EndExpired)
	})
}

func TestShortOutageCostsAWatchedProcessNothing(t *testing.T) {
	for _, hang := range []bool{false, true} {
		t.Run(map[bool]string{false: "down", true: "hung"}[hang], func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.another(nil)
				p, fault := w.lockWatched(), &w.store.Down
				if hang {
					fault = &w.store.Hung
				}
				// Each outage starts a little later in the cycle of renewals.
				for offset := time.Duration(0); offset <= ttl/2; offset += ttl / 48 {
					pass(time.Until(w.status().Holders[0].RenewedAt.Add(ttl/2 + offset - 1)))
					fault.Store(true)
					pass(ttl / 3)
					fault.Store(false)
					pass(ttl / 4)
				}
				w.wantEndings()
				w.wantSignals(p, 0, 0)
			})
		})
	}
}

func TestSidecarThatIsCutOffStopsItsRunBeforeTheLeasePassesOn(t *testing.T) {
	for action, want := range map[LossAction][2]int{LossInterrupt: {1, 0}, LossKill: {0, 1}} {
		t.Run(string(action), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.setPolicy(func(p *Policy) { p.OnLoss.Value = action })
				w.another(nil)
				p := w.lockWatched()
				pass(0)
				w.store.Hung.Store(true)
				pass(ttl/10*9 - 1)
				w.wantSignals(p, 0, 0)
				pass(ttl / 20)
				w.wantSignals(p, want[0], want[1])
				w.wantEndings()
				pass(ttl)
				w.store.Hung.Store(false)
				pass(ttl)
				w.wantEndings(EndExpired)
				w.wantSignals(p, want[0], want[1])
			})
		})
	}
}

func TestLiveProcessWhoseLeaseNobodyTookKeepsIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.lockWatched()
		w.store.Down.Store(true)
		pass(3 * ttl)
		w.store.Down.Store(false)
		pass(3 * ttl)
		w.wantEndings()
	})
}

func TestPolicyTimeoutsInterruptOnceAndThenKill(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setTimeouts(15*time.Minute, 20*time.Minute)
		beside := w.another(w.machine)
		p := w.lockWatched()
		pass(15*time.Minute - 1)
		w.wantSignals(p, 0, 0)
		pass(1)
		w.wantSignals(p, 1, 0)
		beside.m.Close()
		w.restart(time.Minute, func() {})
		pass(4*time.Minute - 1)
		w.wantSignals(p, 1, 0)
		w.wantEndings()
		pass(1)
		w.wantSignals(p, 1, 1)
		w.wantEndings(EndTimedOut)
	})
}

func TestCancelAndRevokeReachAWatchedProcessFromAnyDaemon(t *testing.T) {
	inWorld(t, func(w *world) {
		remote, p := w.another(nil), w.lockWatched()
		_, err := remote.m.Cancel(w.Context(), name, Intervention{})
		w.ok(err)
		w.wantSignals(p, 1, 0)
		pass(5 * ttl)
		w.wantEndings()
		_, err = remote.m.Revoke(w.Context(), name, Intervention{})
		w.ok(err)
		w.wantSignals(p, 1, 0)

		second := w.machine.spawn("second")
		_, err = w.m.Acquire(w.Context(), name, Request{}, Owner{Process: second})
		w.ok(err)
		_, err = remote.m.Revoke(w.Context(), name, Intervention{})
		w.ok(err)
		w.wantSignals(second, 1, 0)
	})
}

func TestHungHolderIsNotRenewedPastItsDeadline(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setTimeouts(0, 4*time.Minute)
		g := w.acquire(Request{})
		for minute := 1; minute < 4; minute++ {
			pass(time.Minute)
			l, err := w.m.Renew(w.Context(), name, g.Secret)
			w.ok(err)
			if (l.Stop != nil) != (minute == 3) {
				w.Fatalf("at minute %d the stop is %+v", minute, l.Stop)
			}
		}
		pass(time.Minute)
		_, err := w.m.Renew(w.Context(), name, g.Secret)
		if wantError[*GoneError](w, err).Lease.End != EndTimedOut {
			w.Errorf("got %v", err)
		}
		w.wantEndings()
		pass(time.Minute)
		w.wantEndings(EndTimedOut)
	})
}

func TestReviewHoldsOnlyAfterAnApplyThatDied(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setPolicy(func(p *Policy) { p.OnCrash.Value = CrashReview })
		for _, c := range []struct {
			operation string
			outcome   Outcome
			holds     bool
		}{
			{OperationPlan, Outcome{End: EndCrashed}, false},
			{OperationApply, Outcome{ExitCode: 1}, false},
			{OperationApply, Outcome{End: EndTimedOut, ExitCode: 124}, false},
			{OperationApply, Outcome{End: EndTimedOut, ExitCode: 137}, true},
			{OperationApply, Outcome{End: EndCrashed}, true},
		} {
			g := w.acquire(Request{Operation: c.operation})
			next := w.queue(w.daemon, Request{}, "")
			w.release(g, c.outcome)
			if next.granted() == c.holds {
				w.Fatalf("%+v: the holders are %+v", c, w.status().Holders)
			}
			if c.holds {
				_, err := w.m.Unhold(w.Context(), name, Intervention{})
				w.ok(err)
				w.wantGranted("x", next)
			}
			w.release(next.Grant, Outcome{})
		}
	})
}
