package backends

import (
	"cmp"
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

var shortTTL = flag.Duration("ttl", 3*time.Second, "the TTL of runs that must outlive it; raise it on a slow machine")

// backend is a running service under test. Stories share it, each with a state of its own.
type backend struct {
	// newState makes room for a state that does not exist yet.
	newState func(t testing.TB) backendState
	// ttl is the shortest that the backend allows, if that is more than -ttl.
	ttl time.Duration
	// needsDeadline is set if, with no daemon, a lost machine's lock lapses only at its run's hard timeout.
	needsDeadline bool
	// forgetsEndings is set if only a daemon can tell the next run that an apply did not finish.
	forgetsEndings bool
}

// backendState is one state in a backend.
type backendState struct {
	// block is `backend "TYPE" {…}`, and env what it needs in the environment.
	block string
	env   []string
	// name is that of its lease.
	name string
	// lock returns the lock as the service has it, or "" if plain Terraform could take it.
	lock func() string
	// freesItself is set where lockd adopts the tool's lock, which takes a moment, and reports whether it has.
	freesItself func() bool
	// content returns the stored state.
	content func() string
}

func (b backend) shortestTTL() time.Duration { return max(b.ttl, *shortTTL) }

// shortLeaseFlags are those of a run whose machine will be lost.
func (b backend) shortLeaseFlags(s *site, ttl time.Duration) string {
	flags := fmt.Sprintf("--ttl %s", ttl)
	if b.needsDeadline && s.daemon == nil {
		flags += fmt.Sprintf(" --soft-timeout %s --timeout %s", 4*ttl, 4*ttl+time.Second)
	}
	return flags
}

// newSiteIn returns a site for a mode: "daemon" or "no-daemon".
func newSiteIn(t testing.TB, tool, mode string) *site {
	s := newSite(t).using(tool)
	if mode == "daemon" {
		s.withDaemon()
	}
	return s
}

// testPromises checks what lockd promises on every backend: under Terraform and OpenTofu, with and without a daemon.
func testPromises(t *testing.T, b backend) {
	for _, tool := range []string{"terraform", "tofu"} {
		for _, mode := range []string{"daemon", "no-daemon"} {
			t.Run(tool+"/"+mode, func(t *testing.T) {
				t.Parallel()
				st := story{newSiteIn(t, tool, mode), b, b.newState(t)}
				st.initialise(st.state)
				live := st.plainLockIsRespected()
				st.liveRunKeepsItsLock(live)
				st.lostMachineIsFollowed()
				st.killedToolUnlocks()
			})
		}
	}
}

type story struct {
	*site
	backend backend
	state   backendState
}

// plainLockIsRespected returns a run that has waited for a plain one, and is now at the gate "live".
func (st story) plainLockIsRespected() *rig.Process {
	plain := st.atGate("plain", apply)
	theirs := st.state.lock()
	if theirs == "" {
		st.t.Fatal("a plain apply holds no lock")
	}
	ttl := st.backend.shortestTTL()
	// Where the TTL is short, the wait outlasts it: a lock that lockd did not write never goes stale.
	wait := min(ttl, *shortTTL) + 1500*time.Millisecond
	st.run(fmt.Sprintf("--ttl %s --wait %s -- %s", ttl, wait, plan)).Expect(75)

	live := st.towardGate("live", fmt.Sprintf("exec lockd run --ttl %s --who ci@runner-7 -- %s", ttl, apply))
	live.AwaitOutput("waiting")
	now := st.state.lock()
	if now != theirs {
		st.t.Errorf("a plain run's lock has changed from %s to %s", theirs, now)
	}
	st.OpenGate("plain")
	plain.Expect(0)
	st.AwaitGate(live, "live")
	return live
}

func (st story) liveRunKeepsItsLock(live *rig.Process) {
	ttl := st.backend.shortestTTL()
	// With no daemon of its own, the waiter looks at the backend's lock in both modes.
	waiter := st.sh(fmt.Sprintf("unset LOCKD_ADDR; exec lockd run --no-daemon --ttl %s --wait %s -- %s",
		ttl, 2*ttl+2*time.Second, plan))
	if st.daemon != nil {
		st.daemon.AwaitHolder(st.state.name)
		st.run("--wait 0s -- "+plan).Expect(75, "ci@runner-7")
	}
	waiter.Expect(75)
	st.sh(plan).Expect(1, "Error acquiring the state lock")
	st.OpenGate("live")
	output := live.Expect(0, "1 destroyed") // what the plain run made
	if strings.Contains(output, "did not finish") {
		st.t.Error("a run was warned though every apply before it had finished")
	}
	st.expectAppliedAndFree()
}

func (st story) lostMachineIsFollowed() {
	flags := st.backend.shortLeaseFlags(st.site, st.backend.shortestTTL())
	doomed := st.atGate("lost", "exec lockd run "+flags+" -- "+apply)
	if st.state.freesItself != nil {
		rig.Eventually(st.t, "a lock that frees itself", st.state.freesItself)
	}
	doomed.KillTree()
	next := st.run("-- " + apply)
	next.Expect(0)
	if st.daemon != nil || !st.backend.forgetsEndings {
		next.Expect(0, "did not finish")
	}
	st.expectAppliedAndFree()
}

func (st story) killedToolUnlocks() {
	p := st.atGate("killed", "exec lockd run --ttl 1m -- "+apply)
	if strings.Contains(p.Output(), "did not finish") {
		st.t.Error("a clean apply did not clear the warning")
	}
	rig.Kill(st.t, p.Find(st.tool))
	if p.ExitCode() == 0 {
		st.t.Error("a run whose tool was killed exited with 0")
	}
	st.sh(plan).Expect(0)
}

func (st story) expectAppliedAndFree() {
	st.t.Helper()
	content := st.state.content()
	if !strings.Contains(content, `"gated"`) {
		st.t.Errorf("the state is %q, want that of an apply", content)
	}
	lock := st.state.lock()
	if lock != "" {
		st.t.Errorf("a lock is left: %s", lock)
	}
}

// measureRecovery measures from the loss of a run's machine until the next run, which waits already, starts its tool
// under the lock. The loss comes just after the lock was written, which is the worst time. The goal is a TTL and 2 s.
func measureRecovery(b *testing.B, service backend) {
	ttl := cmp.Or(service.ttl, 4*time.Second)
	for _, mode := range []string{"daemon", "no-daemon"} {
		if mode == "no-daemon" && service.needsDeadline {
			continue // the TTL plays no part
		}
		b.Run(mode, func(b *testing.B) {
			s, state := newSiteIn(b, "terraform", mode), service.newState(b)
			s.initialise(state)
			s.env = append(s.env, "REAL="+programs.Find(b, "terraform"))
			s.standIn(`touch "$GATE.started"; exec "$REAL" "$@"`)
			var pastTTL []time.Duration
			for b.Loop() {
				s.sh("rm -f a.* b.*").Expect(0)
				victim := s.atGate("a", fmt.Sprintf("exec lockd run --ttl %s -- %s", ttl, apply))
				next := s.towardGate("b", fmt.Sprintf("exec lockd run --ttl %s -- %s", ttl, apply))
				next.AwaitOutput("waiting")
				awaitRenewal(b, state, ttl)
				lost := time.Now()
				victim.KillTree()
				s.AwaitFile(next, "b.started")
				pastTTL = append(pastTTL, time.Since(lost)-ttl)
				s.OpenGate("b")
				next.Expect(0)
			}
			rig.ReportDelays(b, "ms-past-ttl", pastTTL)
		})
	}
}

// awaitRenewal returns when the lock changes, or after a TTL where renewals do not show.
func awaitRenewal(t testing.TB, state backendState, ttl time.Duration) {
	before, began := state.lock(), time.Now()
	rig.Eventually(t, "a renewal", func() bool { return state.lock() != before || time.Since(began) > ttl })
}
