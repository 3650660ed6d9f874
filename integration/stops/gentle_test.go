package stops

import (
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise/launch"
	"github.com/lockd/lockd/pkg/lease"
)

// keeperOf returns the keeper of the outermost run.
func keeperOf(t *testing.T, p *rig.Process) process.ID {
	t.Helper()
	for _, id := range p.Tree() {
		if id.Title() == launch.KeeperName {
			return id
		}
	}
	t.Fatal("the run has no keeper")
	return process.ID{}
}

func send(t *testing.T, id process.ID, sig syscall.Signal) {
	t.Helper()
	err := id.Signal(sig)
	if err != nil {
		t.Fatal(err)
	}
}

func TestSoftTimeoutStopsGently(t *testing.T) {
	w := newWorkspace(t, "on_crash: review").with("terraform")
	p := w.applying("--soft-timeout " + startAllowance.String() + " --timeout 10m -- " + apply)
	expectEnd(t, w.expectGentleStop(), lease.EndTimedOut) // and it saved its state, so there is nothing to review
	expectOneSignal(t, p.Expect(124, "the soft timeout has come: stopping the command gently; "+
		"whatever is left will be killed in 9m"))
}

func TestCancelStopsGently(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"terraform", "tofu"} {
		t.Run(program, func(t *testing.T) {
			w := newWorkspace(t, "").with(program)
			p := w.applying("-- " + apply)
			w.cancel()
			w.await("gate.stopping")
			w.cancel()
			p.Signal(syscall.SIGTERM) // neither adds a signal
			expectEnd(t, w.expectGentleStop(), lease.EndReleased)
			expectOneSignal(t, p.Expect(1, "cancelled by ops (wrong branch)", "killed in 30m"))
		})
	}
}

// setupTerraformWrapper acts as hashicorp/setup-terraform's does: it passes no signal on, Terraform's output goes
// through it, and it has work to do afterwards.
const setupTerraformWrapper = `#!/usr/bin/env node
const child = require("child_process").spawn(__dirname + "/terraform-bin", process.argv.slice(2));
child.stdout.pipe(process.stdout);
child.stderr.pipe(process.stderr);
child.on("close", code => setTimeout(() => { console.log("outputs set"); process.exitCode = code; }, 100));
`

func TestStopReachesTerraformOnceThrough(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, needs, command string
		files                map[string]string
		prints               string
	}{
		{name: "sh script", command: "./deploy",
			files: map[string]string{"deploy": "#!/bin/sh\n" + apply + "\ntouch went-on\n"}},
		{name: "bash script with a trap", needs: "bash", command: "bash -e deploy", prints: "cleaned up",
			files: map[string]string{
				"deploy": "trap 'sleep 0.2 && echo cleaned up' EXIT\n" + apply + "\ntouch went-on\n",
			}},
		{name: "background job", command: `sh -c '` + apply + ` & wait; touch went-on'`},
		{name: "tee", needs: "bash",
			command: `bash -eo pipefail -c '` + apply + ` 2>&1 | tee log; touch went-on'`,
			prints:  "b: Creation complete"},
		{name: "timeout", needs: "timeout", command: "timeout 1h " + apply},
		{name: "terragrunt", needs: "terragrunt", files: map[string]string{"terragrunt.hcl": ""},
			command: `env TF_DATA_DIR="$PWD/.terraform" ` +
				`terragrunt run --tf-path "$TF" --no-auto-init --non-interactive -- apply -auto-approve`},
		{name: "setup-terraform wrapper", needs: "node",
			files: map[string]string{"bin/terraform": setupTerraformWrapper}, prints: "outputs set",
			command: `sh -c '{ ln "$TF" bin/terraform-bin || cp "$TF" bin/terraform-bin; } && ` +
				`exec bin/terraform apply -auto-approve'`},
		{name: "nested run", command: "lockd run " + name + " -- " + apply},
		{name: "nested run of another name",
			command: `sh -c 'lockd run other -- env TF_HTTP_ADDRESS="$TF_HTTP_ADDRESS" ` +
				`TF_HTTP_PASSWORD="$TF_HTTP_PASSWORD" ` +
				`TF_HTTP_LOCK_ADDRESS= TF_HTTP_UNLOCK_ADDRESS= ` + apply + `; touch went-on'`},
	} {
		t.Run(c.name, func(t *testing.T) {
			if c.needs != "" {
				programs.Find(t, c.needs)
			}
			w := newWorkspace(t, "").with("terraform")
			for file, content := range c.files {
				w.write(file, content)
			}
			p := w.applying("-- " + c.command)
			w.cancel()
			expectEnd(t, w.expectGentleStop(), lease.EndReleased)
			if p.ExitCode() == 0 || w.has("went-on") || !strings.Contains(p.Output(), c.prints) {
				t.Errorf("exit code %d, went on: %v; want a failure that prints %q",
					p.ExitCode(), w.has("went-on"), c.prints)
			}
			expectOneSignal(t, p.Output())
		})
	}
}

func TestKilledLockdStopsGently(t *testing.T) {
	t.Parallel()
	t.Run("lockd run", func(t *testing.T) {
		w := newWorkspace(t, "").with("terraform")
		p := w.applying("-- " + apply)
		p.Signal(syscall.SIGKILL)
		expectEnd(t, w.expectGentleStop(), lease.EndReleased)
		expectOneSignal(t, p.Expect(-1, "lockd run was killed"))
	})
	t.Run("keeper", func(t *testing.T) {
		w := newWorkspace(t, "").with("tofu")
		p := w.applying("-- " + apply)
		send(t, keeperOf(t, p), syscall.SIGKILL)
		expectEnd(t, w.expectGentleStop(), lease.EndReleased)
		expectOneSignal(t, p.Expect(125, "the process that kept the lease died"))
	})
	t.Run("keeper during a stop", func(t *testing.T) {
		w := newWorkspace(t, "").with("terraform")
		p := w.applying("-- " + apply)
		w.cancel()
		w.await("gate.stopping")
		send(t, keeperOf(t, p), syscall.SIGKILL)
		w.expectGentleStop()
		expectOneSignal(t, p.Expect(1))
	})
	t.Run("nested run", func(t *testing.T) {
		w := newWorkspace(t, "").with("terraform")
		p := w.applying("-- lockd run " + name + " -- " + apply)
		inner := rig.Must(process.List())(t).Descendants(keeperOf(t, p).PID)[0]
		send(t, inner.ID, syscall.SIGKILL)
		w.expectGentleStop()
		expectOneSignal(t, p.Expect(137))
	})
	t.Run("script", func(t *testing.T) {
		w := newWorkspace(t, "").with("terraform")
		p := w.applying(`-- sh -c 'echo $$ >pid; ` + apply + `; true'`)
		w.sh("kill -KILL $(cat pid)").Expect(0)
		expectEnd(t, w.expectGentleStop(), lease.EndCrashed)
		expectOneSignal(t, p.Expect(137))
	})
}

func TestLostLeaseStopsGently(t *testing.T) {
	t.Parallel()
	t.Run("cut off", func(t *testing.T) {
		w := newWorkspace(t, "").with("terraform")
		link := rig.NewLink(t, w.Addr)
		p := w.applying("--ttl 6s --addr " + link.Addr + " -- " + apply)
		link.SetDown(true)
		p.AwaitOutput("Interrupt received")
		expectEnd(t, w.AwaitFree(name), lease.EndExpired)
		link.SetDown(false)
		w.await("gate.stopping") // Terraform tells its providers only after it has saved its state
		stays(t, "Terraform has time to finish", func() bool { return !p.Ended() })
		w.write("gate.open", "")
		expectOneSignal(t, p.Expect(123, "lost the lease"))
		w.expectState(0, "a", "b") // nobody came in between, so its write is stored
	})
	t.Run("revoked", func(t *testing.T) {
		w := newWorkspace(t, "").with("tofu")
		p := w.applying("-- " + apply)
		w.Lockd("release", name, "--force").Expect(0)
		w.await("gate.stopping")
		stays(t, "Terraform has time to finish", func() bool { return !p.Ended() })
		w.write("gate.open", "")
		output := p.Expect(123, "lost the lease", "this run's state was refused, and is kept")
		expectOneSignal(t, output)
		_, advice, _ := strings.Cut(output, "is kept: ")
		kept := w.sh(advice).Expect(0)
		if !strings.Contains(kept, `"name":"b"`) && !strings.Contains(kept, `"name": "b"`) {
			t.Errorf("%s gives a state without the last resource:\n%s", advice, kept)
		}
	})
}
