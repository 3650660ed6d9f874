package stops

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// watched starts a command with no lockd run around it, so that only the daemon can stop it.
func (w *workspace) watched(command string) *rig.Process {
	w.t.Helper()
	return w.atGate(w.sh(`eval "$(lockd env ` + name + `)" && exec ` + command))
}

func TestDaemonEnforcesSoftTimeout(t *testing.T) {
	w := newWorkspace(t, fmt.Sprintf("soft_timeout: %v, timeout: 10m", startAllowance)).with("terraform")
	p := w.watched(apply)
	w.await("gate.stopping")
	w.reload("", reloaded) // or the successor would time out too
	expectEnd(t, w.expectGentleStop(), lease.EndTimedOut)
	expectOneSignal(t, p.Expect(1))
}

func TestDaemonEnforcesHardTimeout(t *testing.T) {
	timeouts := fmt.Sprintf("soft_timeout: %v, timeout: %v", startAllowance, startAllowance+observation)
	w := newWorkspace(t, timeouts).with("tofu")
	p := w.watched(apply)
	ended := w.AwaitFree(name)
	expectEnd(t, ended, lease.EndTimedOut)
	if ended.EndedAt.Before(ended.Deadline) {
		t.Errorf("it was killed at %v, before its deadline of %v", ended.EndedAt, ended.Deadline)
	}
	expectOneSignal(t, p.Expect(-1))
	rig.Eventually(t, "the provider to die too", func() bool { return len(p.Tree()) == 0 })
}

func TestCancelledWatchedRunIsNotInterruptedAgainAfterARestart(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	p := w.watched(apply)
	w.cancel()
	w.await("gate.stopping")
	w.Crash()
	expectEnd(t, w.expectGentleStop(), lease.EndReleased)
	expectOneSignal(t, p.Expect(1))
}

func TestCancelThroughAnotherDaemon(t *testing.T) {
	t.Parallel()
	etcd := cluster.Start(t, cluster.Etcd, cluster.Options{})
	for title, start := range map[string]func(*workspace) *rig.Process{
		"watched": func(w *workspace) *rig.Process { return w.watched(apply) },
		"wrapped": func(w *workspace) *rig.Process { return w.applying("-- " + apply) },
	} {
		t.Run(title, func(t *testing.T) {
			t.Parallel()
			options := rig.DaemonOptions{Store: etcd.Spec(title)}
			w, other := workspaceOn(t, rig.StartDaemon(t, options)).with("terraform"), rig.StartDaemon(t, options)
			p := start(w)
			other.Lockd("cancel", name).Expect(0)
			expectEnd(t, w.expectGentleStop(), lease.EndReleased)
			expectOneSignal(t, p.Expect(1))
		})
	}
}

func TestRevokedWatchedRun(t *testing.T) {
	t.Parallel()
	t.Run("is interrupted", func(t *testing.T) {
		w := newWorkspace(t, "").with("terraform")
		p := w.watched(apply)
		w.Lockd("release", name, "--force").Expect(0)
		w.await("gate.stopping")
		stays(t, "Terraform has time to finish", func() bool { return !p.Ended() })
		w.write("gate.open", "")
		expectOneSignal(t, p.Expect(1))
		newest := rig.Must(w.Client.Versions(t.Context(), name, 0))(t).Versions[0]
		w.expectState(newest.Number, "a", "b")
		if newest.Refused == "" {
			t.Error("the revoked run's write was not refused")
		}
	})
	t.Run("is killed under on_loss: kill", func(t *testing.T) {
		w := newWorkspace(t, "on_loss: kill").with("terraform")
		p := w.watched(apply)
		w.Lockd("release", name, "--force").Expect(0)
		p.Expect(-1)
		rig.Eventually(t, "the provider to die too", func() bool { return len(p.Tree()) == 0 })
	})
}

func TestHungHolderLosesItsLeaseAfterItsDeadline(t *testing.T) {
	w := newWorkspace(t, "ttl: 4s, timeout: 5s")
	// pkg/client heartbeats for as long as it may, whatever its caller does.
	hung := rig.Must(w.Client.Acquire(t.Context(), name, client.Request{}))(t)
	defer hung.Detach()
	ended := w.AwaitFree(name)
	expectEnd(t, ended, lease.EndTimedOut)
	if ended.EndedAt.Before(hung.Deadline) {
		t.Errorf("the lease ended at %v, before its deadline of %v", ended.EndedAt, hung.Deadline)
	}
	_, err := w.Client.Resume(t.Context(), name, hung.Secret)
	_, gone := errors.AsType[*lease.GoneError](err)
	if !gone || hung.Held().Err() == nil {
		t.Errorf("a renewal gives %v, and the holder knows %v; want both to say that it is gone",
			err, hung.Held().Err())
	}
}

func TestOnLossKillEndsTheTreeBeforeASuccessorStarts(t *testing.T) {
	w := newWorkspace(t, "ttl: 10s, on_loss: kill").with("terraform")
	link := rig.NewLink(t, w.Addr)
	p := w.applying("--addr " + link.Addr + ` -- sh -c '(setsid sleep 600 &); ` + apply + `'`)
	link.SetDown(true)
	successor := rig.Must(w.Client.Acquire(t.Context(), name, client.Request{Wait: rig.Patience}))(t)
	defer successor.Detach()
	expectNothingLeft(t, p)
	p.Expect(123, "the policy says on_loss: kill")
}

func TestOnCrashReviewHoldsAfterADeadApplyOnly(t *testing.T) {
	t.Parallel()
	const plan = `"$TF" plan -var plan_gate=gate`
	for _, c := range []struct {
		name, command string
		wrapped, held bool
	}{
		{"watched apply", apply, false, true},
		{"watched plan", plan, false, false},
		{"wrapped apply", apply, true, true},
		{"wrapped plan", plan, true, false},
		{"apply in a script that hides its death", `sh -c '` + apply + `; true'`, true, true},
		{"plan in a script", `sh -ec '` + plan + `; true'`, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t, "on_crash: review").with("terraform")
			start := w.watched
			if c.wrapped {
				start = func(command string) *rig.Process { return w.applying("-- " + command) }
			}
			send(t, start(c.command).Find("terraform"), syscall.SIGKILL)
			rig.Eventually(t, "the lease to end", func() bool { return len(w.History(name)) > 0 })
			expectEnd(t, w.History(name)[0], lease.EndCrashed)
			if c.held {
				w.run("--wait 0s -- true").Expect(75, "on_crash: review", "lockd release "+name)
				w.Lockd("release", name).Expect(0)
			}
			warned := strings.Contains(w.run("--wait 0s -- true").Expect(0), "did not finish")
			if warned != c.held {
				t.Errorf("the next run is warned: %v, want %v", warned, c.held)
			}
		})
	}
}
