package integration

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestKilledRunBesideTheSidecarFreesItsLock(t *testing.T) {
	onEveryStore(t, func(s scene) {
		c := s.checkout("first")
		err := syscall.Mkfifo(c.path("never"), 0o600)
		if err != nil {
			s.Fatal(err)
		}
		plan := c.start(c.plain("plan", "-var", "read=never"))
		held := s.daemon.AwaitHolder(name)
		if held.Witness != lease.WitnessProcess {
			s.Fatalf("the plan's lease is %+v", held)
		}
		plan.Signal(syscall.SIGKILL)
		s.wantEnd(lease.EndCrashed, "plan")
		if s.daemon.Status(name).Previous != nil {
			s.Error("a dead plan left a warning")
		}

		killed := c.startSlow(c.plain(apply...))
		next := c.twin("next")
		next.start(next.plain("plan")).
			Expect(1, "its process is alive and watched; the lock frees itself as soon as it ends")
		killed.Signal(syscall.SIGKILL)
		killed.ExitCode()
		next.start(next.plain(apply...)).Expect(0)
		history := s.daemon.History(name)
		if history[0].End != lease.EndReleased || history[1].End != lease.EndCrashed {
			s.Errorf("the history is %+v", history)
		}
		s.wantStateBy("next")
	})
}

func TestRunThatVanishesPassesItsLeaseOnAtTheTTL(t *testing.T) {
	onEveryStore(t, func(s scene) {
		first := s.checkout("first")
		doomed, next := first.startSlow(first.wrapped(apply...)), first.twin("next")
		waiter := next.start(next.wrapped(apply...))
		waiter.AwaitOutput("waiting at place 1 in the queue; " + name + " is held by first (apply)")
		doomed.KillTree()
		dead := s.daemon.AwaitHolder(name)

		waiter.Expect(0, "the last apply on "+name+" did not finish: the lease of first (apply) ended as expired")
		// etcd tells a pulse's time only in whole seconds.
		granted := s.wantEnd(lease.EndReleased, "apply").AcquiredAt
		if granted.Before(dead.ExpiresAt.Add(-time.Second)) {
			s.Errorf("granted at %v, before the dead run's TTL ended at %v", granted, dead.ExpiresAt)
		}
		s.wantStateBy("next")
		if s.daemon.Status(name).Previous != nil {
			s.Error("the warning outlives a clean apply")
		}
	})
}

func TestLongRunKeepsItsLeaseThroughCutsAndRestarts(t *testing.T) {
	onEveryStore(t, func(s scene) {
		link, c := rig.NewLink(s, s.daemon.Addr), s.checkout("long")
		wrapped := c.startSlow(c.wrapped(apply...), "LOCKD_ADDR="+link.Addr)
		beside := c.twin("beside")
		watched := beside.startSlow(beside.plainAt(s.daemon.Addr+"/tf/beside", apply...))
		first := s.daemon.AwaitHolder(name)

		for round := 1; round <= 3; round++ {
			link.SetDown(false)
			s.daemon.Crash()
			rig.Eventually(s, "a TTL to pass", func() bool {
				held := s.daemon.Status(name).Holders
				if len(held) != 1 || held[0].ID != first.ID {
					s.Fatalf("in round %d the holders are %+v", round, held)
				}
				return held[0].RenewedAt.Sub(first.AcquiredAt) > time.Duration(round)*s.ttl
			})
		}
		beside.finish()
		watched.Expect(0)
		// The state is saved even if no daemon answers when Terraform first tries.
		link.SetDown(true)
		c.finish()
		wrapped.AwaitOutput("Creation complete")
		s.daemon.Crash()
		link.SetDown(false)
		wrapped.Expect(0)
		s.wantStateBy("long")
		for _, n := range []string{name, "beside"} {
			history := s.daemon.History(n)
			if len(history) != 1 || history[0].End != lease.EndReleased {
				s.Errorf("the history of %s is %+v", n, history)
			}
		}
	})
}

func TestPausedRunCannotOverwriteItsSuccessor(t *testing.T) {
	onEveryStore(t, func(s scene) {
		stale := s.checkout("stale")
		paused, next := stale.startSlow(stale.wrapped(apply...)), stale.twin("next")
		paused.SignalTree(syscall.SIGSTOP)
		next.start(next.wrapped(apply...)).Expect(0)
		stale.finish()
		paused.SignalTree(syscall.SIGCONT)

		output := paused.Expect(123, "lost the lease")
		s.wantStateBy("next")
		kept := rig.Must(s.daemon.Client.Versions(s.Context(), name, 1))(s).Versions[0]
		advice := fmt.Sprintf("lockd state get '%s' --version %d", name, kept.Number)
		if kept.Refused == "" || kept.Who != "stale" || !strings.Contains(output, advice) {
			s.Fatalf("the newest version is %+v", kept)
		}
		s.daemon.Lockd("state", "get", name, "--version", fmt.Sprint(kept.Number)).Expect(0, "made by stale")
	})
}

func TestContendingRunsTakeTurnsInOrder(t *testing.T) {
	onEveryStore(t, func(s scene) {
		base := s.checkout("base")
		// mkdir fails if another run is inside.
		turn := fmt.Sprintf(`mkdir %[1]s/inside && echo $N $LOCKD_FENCING_TOKEN >> %[1]s/turns && `+
			`sleep 0.05 && rmdir %[1]s/inside || exit 1`, base.dir)
		s.daemon.Lockd("hold", name, "--for", "1h", "--reason", "queueing").Expect(0)
		var runs []*rig.Process
		for n := range 12 {
			c := base.twin(fmt.Sprint("run", n))
			cmd := c.script(turn)
			if n%4 == 3 {
				cmd = c.wrapped(append(apply, "-var", "script="+turn)...)
			}
			runs = append(runs, c.start(cmd, fmt.Sprint("N=", n)))
			s.daemon.AwaitWaiters(name, n+1)
		}
		s.daemon.Lockd("release", name).Expect(0)
		for _, run := range runs {
			run.Expect(0)
		}
		turns := string(rig.Must(os.ReadFile(base.path("turns")))(s))
		var last uint64
		reader := strings.NewReader(turns)
		for want := range runs {
			var n int
			var token uint64
			_, err := fmt.Fscanln(reader, &n, &token)
			if err != nil || n != want || token <= last {
				s.Fatalf("runs and their tokens came as\n%s", turns)
			}
			last = token
		}
		s.wantStateBy("run11")
	})
}
