package azurerm

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/marker"
	"github.com/lockd/lockd/pkg/lease"
)

var (
	applied = leaser.Ending{Applied: true}
	crashed = leaser.Ending{Unclean: true, End: lease.EndCrashed}
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onModel(t *testing.T, test func(*testing.T, *model)) {
	synctest.Test(t, func(t *testing.T) { test(t, newModel(t)) })
}

// start returns a run whose tool's lease lockd has had time to see.
func (m *model) start(name string) *run {
	m.t.Helper()
	r := m.newRun(name)
	must(m.t, r.take())
	must(m.t, r.tool.lock())
	time.Sleep(2 * startInterval)
	return r
}

func (m *model) expectBusy(words ...string) {
	m.t.Helper()
	before := m.properties()
	err := m.newRun("waiter").take()
	_, isBusy := errors.AsType[*leaser.Busy](err)
	if !isBusy || m.properties().etag != before.etag {
		m.t.Fatalf("got %v, want to be told to wait, with nothing written", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			m.t.Errorf("%q lacks %q", err, word)
		}
	}
}

// expectPrevious takes the lock and gives it back. want is "WHO END", or "" for no warning.
func (m *model) expectPrevious(want string) {
	m.t.Helper()
	next := m.newRun("next")
	must(m.t, next.take())
	got, previous := "", next.session.Grant().Previous
	if previous != nil {
		got = previous.Who + " " + string(previous.End)
	}
	if got != want {
		m.t.Errorf("the next run is told of %q, want %q", got, want)
	}
	must(m.t, next.release(leaser.Ending{}))
}

func (m *model) expectUntouched() {
	m.t.Helper()
	p := m.properties()
	if p.locked() || !maps.Equal(p.metadata, metadata{"team": "a"}) {
		m.t.Errorf("the blob is left %s, with %v", p.state, p.metadata)
	}
}

func TestLiveRunKeepsItsLeaseAndLeavesNothing(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.start("a")
		writes := m.properties().etag
		for range 3600 {
			time.Sleep(time.Second)
			if !m.properties().finite || time.Until(r.session.Status().SafeUntil) < minTTL/4 {
				t.Fatalf("the lease is %s, and the run %+v", m.properties().state, r.session.Status())
			}
		}
		if m.properties().etag != writes {
			t.Error("renewals wrote to the blob, and so made versions of the state")
		}
		m.expectBusy("a@ci", "renewed in time", "15s", "Do not force-unlock")
		must(t, r.tool.unlock())
		must(t, r.release(applied))
		m.expectUntouched()
	})
}

func TestDeadRunFreesItsLeaseWithinATTL(t *testing.T) {
	for _, plainFirst := range []bool{false, true} {
		onModel(t, func(t *testing.T, m *model) {
			m.start("a").die()
			time.Sleep(minTTL)
			if plainFirst {
				time.Sleep(2 * time.Second)
				plain := tool{m, "plain"}
				must(t, errors.Join(plain.lock(), plain.unlock()))
			}
			m.expectPrevious("a@ci expired")
			m.expectPrevious("a@ci expired")
			b := m.start("b")
			must(t, errors.Join(b.tool.unlock(), b.release(applied)))
			m.expectUntouched()
		})
	}
}

func TestDeadPlanWarnsNobody(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.newRun("a")
		r.holder.Operation = lease.OperationPlan
		must(t, errors.Join(r.take(), r.tool.lock()))
		time.Sleep(time.Second)
		r.die()
		time.Sleep(minTTL)
		m.expectPrevious("")
	})
}

func TestKilledToolsLeaseEndsAtOnce(t *testing.T) {
	for _, seenAfter := range []time.Duration{0, time.Minute} {
		onModel(t, func(t *testing.T, m *model) {
			r := m.newRun("a")
			must(t, errors.Join(r.take(), r.tool.lock()))
			time.Sleep(seenAfter)
			must(t, r.release(crashed))
			m.expectPrevious("a@ci crashed")
		})
	}
}

func TestToolKilledHalfwayThroughUnlocking(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.start("a")
		must(t, r.tool.rewrite(func(content metadata) { delete(content, lockKey) }))
		must(t, r.release(leaser.Ending{}))
		m.expectUntouched()
	})
}

func TestStrangersLeaseStaysEndless(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.newRun("a")
		must(t, errors.Join(r.take(), tool{m, "plain"}.lock()))
		time.Sleep(time.Hour)
		m.expectBusy("me@here", "cannot tell", "terraform force-unlock plain")
		must(t, r.release(crashed))
		p := m.properties()
		if p.state != leased || p.finite || p.metadata.lock().ID != "plain" || len(r.said) != 1 {
			t.Errorf("got %+v and %d warnings, want the plain run's lease and one warning", p, len(r.said))
		}
	})
}

func TestEachLockOfTheToolIsMadeFinite(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.start("a")
		must(t, r.tool.unlock())
		time.Sleep(time.Hour)
		if !r.session.Status().SafeUntil.IsZero() {
			t.Error("a tool that holds no lease would be paused")
		}
		m.expectBusy("a@ci", "starting or ending")
		must(t, r.tool.lock())
		time.Sleep(2 * searchInterval)
		if !m.properties().finite {
			t.Error("the second lease is endless")
		}
	})
}

func TestRunThatIsEndingIsNotTakenForDead(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.start("a")
		time.Sleep(time.Hour)
		must(t, r.tool.unlock())
		ended := make(chan error)
		time.AfterFunc(300*time.Millisecond, func() { ended <- r.release(applied) })
		m.expectPrevious("")
		must(t, <-ended)
	})
}

func TestOutage(t *testing.T) {
	for _, c := range []struct {
		name      string
		meanwhile func(*model) error
		lost      bool
	}{
		{"nobody came", func(*model) error { return nil }, false},
		{"a plain run holds it", func(m *model) error { return tool{m, "plain"}.lock() }, true},
		{"a plain run has just leased it", func(m *model) error {
			return m.change("", func() error { return m.acquire("plain", 0) })
		}, true},
		{"a plain run came and went", func(m *model) error {
			return errors.Join(tool{m, "plain"}.lock(), tool{m, "plain"}.unlock())
		}, true},
		{"a run has claimed it", func(m *model) error { return m.newRun("b").take() }, true},
		{"the lease was broken", func(m *model) error {
			return m.change("", func() error {
				m.broken = true
				return nil
			})
		}, true},
	} {
		t.Run(c.name, func(t *testing.T) {
			onModel(t, func(t *testing.T, m *model) {
				r := m.start("a")
				r.route.setDown(errNetwork)
				time.Sleep(time.Until(r.session.Status().SafeUntil))
				if m.properties().state != leased {
					t.Error("the tool is paused only after its lease has expired")
				}
				time.Sleep(time.Hour)
				must(t, c.meanwhile(m))
				r.route.setDown(nil)
				time.Sleep(time.Second)
				status := r.session.Status()
				safe, saved := status.SafeUntil.After(time.Now()), r.tool.save() == nil
				if errors.Is(status.Lost, leaser.ErrLost) != c.lost || safe == c.lost || saved == c.lost {
					t.Errorf("got %+v and saved=%t, want lost=%t", status, saved, c.lost)
				}
				err := r.release(crashed)
				if errors.Is(err, leaser.ErrLost) != c.lost {
					t.Errorf("Release: got %v, want lost=%t", err, c.lost)
				}
			})
		})
	}
}

func TestRefusedCredentials(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.start("a")
		r.route.setDown(cell.ErrRefused)
		time.Sleep(2 * holdInterval)
		if !r.session.Status().Refused {
			t.Errorf("got %+v, want a refusal", r.session.Status())
		}
		refused := m.newRun("b")
		refused.route.setDown(cell.ErrRefused)
		_, isUnsupported := errors.AsType[*leaser.Unsupported](refused.take())
		if !isUnsupported {
			t.Error("a run that lockd cannot help is not left to the tool's own lock")
		}
	})
}

func TestResumedSessionRenews(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		r := m.start("a")
		r.die()
		r.route.setDown(errNetwork)
		r.session = r.lock.Resume(r.holder, r.session.Status().Saved)
		safeUntil := r.session.Status().SafeUntil
		if safeUntil.IsZero() || safeUntil.After(time.Now()) {
			t.Errorf("before its first renewal, a resumed run is safe until %v", safeUntil)
		}
		r.route.setDown(nil)
		time.Sleep(time.Hour)
		must(t, errors.Join(r.tool.save(), r.tool.unlock(), r.release(applied)))
		m.expectUntouched()
	})
}

func TestTTLIsHeldToAzures(t *testing.T) {
	for asked, want := range map[time.Duration]time.Duration{
		time.Second: minTTL, minTTL: minTTL, 30 * time.Second: 30 * time.Second, time.Hour: maxTTL,
	} {
		onModel(t, func(t *testing.T, m *model) {
			r := m.newRun("a")
			r.holder.TTL = asked
			must(t, errors.Join(r.take(), r.tool.lock()))
			time.Sleep(time.Second)
			r.die()
			if m.ttl != want || (len(r.said) > 0) != (asked != want) {
				t.Errorf("for %s: got %s and %d notices, want %s", asked, m.ttl, len(r.said), want)
			}
		})
	}
}

func TestReapTakesOnlyTheDead(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		entry := m.newRun("reaper").lock
		expect := func(want string) {
			t.Helper()
			report, inspectErr := entry.Inspect(t.Context())
			reaped, reapErr := entry.Reap(t.Context())
			must(t, errors.Join(inspectErr, reapErr))
			got := fmt.Sprintf("%s %s %t", report.Verdict, report.Who, reaped)
			if got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		must(t, tool{m, "plain"}.lock())
		time.Sleep(time.Hour)
		expect("unknown me@here false")
		must(t, tool{m, "plain"}.unlock())
		r := m.start("a")
		time.Sleep(time.Hour)
		expect("alive a@ci false")
		r.die()
		time.Sleep(minTTL)
		expect("dead a@ci true")
		m.expectPrevious("a@ci expired")
		_, err := marker.Acknowledge(t.Context(), entry.Notes(), "me", "looked")
		must(t, err)
		m.expectPrevious("")
	})
}

func TestToolIsLeftRoomToLock(t *testing.T) {
	onModel(t, func(t *testing.T, m *model) {
		m.metadata["theirs"] = strings.Repeat("x", 5000)
		r := m.newRun("a")
		r.holder.Reason, r.holder.URL = strings.Repeat("<", 1000), strings.Repeat("&", 1000)
		must(t, errors.Join(r.take(), r.release(crashed)))
		size := 0
		for key, value := range m.properties().metadata {
			size += len(key) + len(value)
		}
		if size > maxMetadata || size < 5000 {
			t.Errorf("the metadata has %d bytes, want the user's 5000 and at most %d", size, maxMetadata)
		}
	})
}
