package stops

import (
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func TestExitCodes(t *testing.T) {
	w := newWorkspace(t, "")
	w.write("no-interpreter", "#!/missing\n")
	w.write("not-a-program", "\x00")
	w.sh("touch not-executable && lockd hold held --for 1h --reason freeze").Expect(0)
	for _, c := range []struct {
		args string
		code int
		says string
	}{
		{"a -- true", 0, ""},
		{"a -- sh -c 'exit 42'", 42, ""},
		{"a -- sh -c 'kill -USR1 $$'", 128 + int(syscall.SIGUSR1), ""},
		{"held --wait 0s -- touch ran", 75, "freeze"},
		{"held --wait 200ms -- touch ran", 75, "give a longer --wait"},
		{"held --soft-timeout 200ms -- touch ran", 75, "allow a longer timeout"},
		{"a -- sh -c 'lockd release a --force; exec sleep 600'", 123, "lost the lease"},
		{"a -- sh -c 'lockd release a --force'", 123, "lease"},
		{"a --soft-timeout 20m --timeout 20m -- touch ran", 125,
			"is not before the hard one of 20m0s, so the run would be killed"},
		{"a --soft-timeout 30m --timeout 20m -- touch ran", 125, "try a soft timeout of 15m"},
		{"a --timeout 20 -- touch ran", 125, "has no unit"},
		{"a touch ran", 125, "put the command after --"},
		{"a -- ./not-executable", 126, "permission denied"},
		{"a -- ./not-a-program", 126, "exec format error"},
		{"a -- no-such-program", 127, "not found"},
		{"a -- ./no-interpreter", 127, "no such file"},
	} {
		w.sh("exec lockd run "+c.args).Expect(c.code, c.says)
		if w.has("ran") || len(w.Status("a").Holders) > 0 {
			t.Fatalf("lockd run %s started its command, or kept its lease", c.args)
		}
	}
}

// idle says that it has reached the gate, and then waits in short sleeps, so that a shell's trap runs soon.
const idle = "touch gate.reached; while :; do sleep 0.1; done"

// gated is a script that waits at the gate, as the provider does.
const gated = "touch gate.reached; until test -e gate.open; do sleep 0.1; done"

func TestStoppedRunNeverGivesZero(t *testing.T) {
	t.Parallel()
	signal := func(sig syscall.Signal) func(*workspace, *rig.Process) {
		return func(_ *workspace, p *rig.Process) { p.Signal(sig) }
	}
	for _, c := range []struct {
		name, flags string
		stop        func(*workspace, *rig.Process)
		code        int
	}{
		{"SIGINT", "", signal(syscall.SIGINT), 130},
		{"SIGTERM", "", signal(syscall.SIGTERM), 143},
		{"SIGHUP", "", signal(syscall.SIGHUP), 129},
		{"cancel", "", func(w *workspace, _ *rig.Process) { w.cancel() }, 130},
		{"soft timeout", "--soft-timeout 4s", func(*workspace, *rig.Process) {}, 124},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t, "")
			p := w.applying(c.flags + ` -- sh -c 'trap "echo interrupted; exit 0" INT; ` + idle + `'`)
			c.stop(w, p)
			p.Expect(c.code, "interrupted")
		})
	}
}

func TestSignalWhileWaitingLeavesTheQueue(t *testing.T) {
	w := newWorkspace(t, "")
	w.Lockd("hold", name, "--for", "1h", "--reason", "freeze").Expect(0)
	for sig, code := range map[syscall.Signal]int{syscall.SIGTERM: 143, syscall.SIGKILL: -1} {
		p := w.run("-- true")
		w.AwaitWaiters(name, 1)
		p.Signal(sig)
		p.AwaitOutput("the command was not started")
		p.Expect(code)
		w.AwaitWaiters(name, 0)
	}
}

func TestSignalEndsTheWaitForADeadDaemon(t *testing.T) {
	w := newWorkspace(t, "")
	p := w.applying("-- sh -c '" + gated + "; exit 3'")
	w.KillTree()
	w.write("gate.open", "")
	p.AwaitOutput("trying for up to 30s to release the lease")
	p.Signal(syscall.SIGINT)
	p.Expect(3, "got SIGINT, so the lease was not released, and will expire")
}

func TestReleaseOutlastsARestart(t *testing.T) {
	w := newWorkspace(t, "")
	p := w.applying("-- sh -c '" + gated + "'")
	w.KillTree()
	w.write("gate.open", "")
	p.AwaitOutput("the daemon does not answer")
	w.Launch()
	p.Expect(0)
	expectEnd(t, w.AwaitFree(name), lease.EndReleased)
}

func TestKeeperKilledWhileReleasingLeavesTheExitCode(t *testing.T) {
	w := newWorkspace(t, "")
	p := w.applying("-- sh -c '" + gated + "; sleep 600 & exit 3'")
	w.Signal(syscall.SIGSTOP)
	w.write("gate.open", "")
	p.AwaitOutput("the daemon does not answer")
	keeper := keeperOf(t, p)
	send(t, keeper, syscall.SIGSTOP)
	w.Signal(syscall.SIGCONT)
	expectEnd(t, w.AwaitFree(name), lease.EndReleased)
	send(t, keeper, syscall.SIGKILL)
	p.Expect(3)
	p.Find("sleep")
}

func TestStalledOutputDoesNotDelayTheKill(t *testing.T) {
	w := newWorkspace(t, "")
	w.sh("lockd run " + name + ` --grace 200ms -- sh -c 'trap "" INT; yes & touch gate.reached; wait' 2>&1 | sleep 600`)
	w.await("gate.reached")
	w.cancel()
	expectEnd(t, w.AwaitFree(name), lease.EndCrashed)
}

func TestDeafTreeIsKilledWhole(t *testing.T) {
	t.Parallel()
	const deaf = ` -- sh -c 'trap "" INT TERM; (setsid sleep 600 &); ` +
		`setsid sh -c "while :; do sleep 600 & sleep 0.2; done" & ` + idle + `'`
	for _, c := range []struct {
		name, flags, says string
		end               lease.End
	}{
		{"hard timeout", "--timeout 5s", "the hard timeout has come", lease.EndTimedOut},
		{"grace", "--timeout 1h --grace 500ms", "the grace has ended", lease.EndCrashed},
	} {
		t.Run(c.name, func(t *testing.T) {
			programs.Find(t, "setsid")
			w := newWorkspace(t, "")
			p := w.applying(c.flags + deaf)
			if c.end == lease.EndCrashed {
				w.cancel()
			}
			expectEnd(t, w.AwaitFree(name), c.end)
			expectNothingLeft(t, p)
			p.Expect(137, c.says)
		})
	}
}

func TestCommandKeepsDescriptorsAndArguments(t *testing.T) {
	w := newWorkspace(t, "")
	w.write("show", `#!/bin/sh
cat; echo error >&2; echo three >&3; cat <&7; printf '[%s]' "$@"`)
	w.write("seven", "seven\n")
	w.sh(`echo input | lockd run a -- ./show '' 'a b' "$(printf '\377')" >out 2>err 3>three 7<seven`).Expect(0)
	outputs := map[string]string{"out": "input\nseven\n[][a b][\xff]", "err": "error\n", "three": "three\n"}
	for file, want := range outputs {
		got := w.read(file)
		if got != want {
			t.Errorf("%s holds %q, want %q", file, got, want)
		}
	}
	w.sh("ls /proc/self/fd >plain && lockd run a -- ls /proc/self/fd >wrapped && diff plain wrapped").Expect(0)
}

func TestHelpersAreLeftAloneAfterAnOrdinaryExit(t *testing.T) {
	w := newWorkspace(t, "")
	p := w.run("-- sh -c 'sleep 600 & exit 1'")
	p.Expect(1)
	expectEnd(t, w.AwaitFree(name), lease.EndReleased)
	stays(t, "the helper lives", p.Find("sleep").Alive)
}

func TestLeftoversOfACrashHoldTheLeaseUntilTheyEnd(t *testing.T) {
	w := newWorkspace(t, "")
	w.write("leftover", `#!/bin/sh
trap 'echo TERM >>signals' TERM
`+gated)
	p := w.run(`-- sh -c 'setsid ./leftover & until test -e gate.reached; do sleep 0.1; done; kill -KILL $$'`)
	w.await("signals")
	stays(t, "the lease is held", func() bool { return len(w.Status(name).Holders) == 1 })
	w.write("gate.open", "")
	p.Expect(137)
	expectEnd(t, w.AwaitFree(name), lease.EndCrashed)
	got := w.read("signals")
	if got != "TERM\n" {
		t.Errorf("the leftover got %q, want one SIGTERM", got)
	}
}

func TestNohupIsHonoured(t *testing.T) {
	w := newWorkspace(t, "")
	p := w.atGate(w.sh("exec nohup lockd run " + name + " -- sh -c '" + idle + "'"))
	p.SignalTree(syscall.SIGHUP)
	stays(t, "the run goes on", func() bool { return !strings.Contains(p.Output(), "stopping") && !p.Ended() })
}

func TestAnnotationKeepsAReasonAsText(t *testing.T) {
	w := newWorkspace(t, "")
	w.env = []string{"GITHUB_ACTIONS=true"}
	p := w.applying("-- sh -c 'trap exit INT; " + idle + "'")
	w.Lockd("cancel", name, "--who", "ops", "--reason", "100%0A::error::no").Expect(0)
	p.Expect(130, "::warning title=lockd::cancelled by ops (100%250A::error::no)")
}
