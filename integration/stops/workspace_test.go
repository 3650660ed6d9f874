// Package stops tests how runs are stopped, with the real lockd, Terraform, shells and terminals.
package stops

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	name = "prod/network"
	// apply is for scripts, in which $TF is Terraform or OpenTofu.
	apply = `"$TF" apply -auto-approve`

	backend = "terraform {\n  backend \"http\" {}\n}\n"
	// things are created in order, and the second waits at a gate. So the state tells how the apply ended:
	// with nothing if it was killed, the first if it was aborted, two if it stopped gently, three if it never stopped.
	things = `terraform {
  required_providers {
    slow = { source = "lockd.test/test/slow" }
  }
}
variable "plan_gate" {
  type    = string
  default = null
}
variable "folder" { type = string }
resource "slow_thing" "a" { plan_gate = var.plan_gate }
resource "slow_thing" "b" {
  create_gate = "${var.folder}/gate"
  depends_on  = [slow_thing.a]
}
resource "slow_thing" "c" { depends_on = [slow_thing.b] }
`
)

// workspace is a folder to run commands in, and the daemon that they call.
type workspace struct {
	*rig.Daemon
	t   *testing.T
	dir string
	env []string
}

// newWorkspace makes the test parallel. policy is the keys of name's policy, as in "ttl: 5s, on_loss: kill".
func newWorkspace(t *testing.T, policy string) *workspace {
	t.Parallel()
	return workspaceOn(t, rig.StartDaemon(t, rig.DaemonOptions{Config: configWith(policy)}))
}

func configWith(policy string) string {
	if policy == "" {
		return ""
	}
	return "policies:\n  - {match: \"prod/**\", " + policy + "}\n"
}

func workspaceOn(t *testing.T, d *rig.Daemon) *workspace {
	dir := t.TempDir()
	variables := []string{"TF_VAR_folder=" + dir, "TF_DISABLE_PLUGIN_TLS=1", "PLUGIN_UNIX_SOCKET_DIR=."}
	return &workspace{Daemon: d, t: t, dir: dir, env: variables}
}

// initialised holds, by program, what init leaves for an empty http backend. It is the same in every folder.
var initialised sync.Map

// with sets the folder up for "terraform" or "tofu". The provider is a development override, so no registry is asked.
func (w *workspace) with(program string) *workspace {
	w.t.Helper()
	provider := filepath.Join(rig.Plugins(w.t), rig.ProviderFolder)
	overrides := fmt.Sprintf("provider_installation {\n  dev_overrides {\n"+
		"    \"lockd.test/test/slow\" = %q\n  }\n}\n", provider)
	w.env = append(w.env, "TF="+programs.Find(w.t, program), "TF_CLI_CONFIG_FILE="+w.write("cli.tfrc", overrides))
	w.write("backend.tf", backend)
	const cache = ".terraform/terraform.tfstate"
	content, ok := initialised.Load(program)
	if ok {
		w.write(cache, content.(string))
	} else {
		w.sh(`eval "$(lockd env ` + name + `)" && "$TF" init`).Expect(0)
		initialised.Store(program, w.read(cache))
	}
	w.write("things.tf", things)
	return w
}

func (w *workspace) path(file string) string { return filepath.Join(w.dir, file) }

func (w *workspace) write(file, content string) string {
	w.t.Helper()
	err := os.MkdirAll(filepath.Dir(w.path(file)), 0o700)
	if err != nil {
		w.t.Fatal(err)
	}
	return rig.WriteFile(w.t, w.dir, file, content)
}

func (w *workspace) read(file string) string {
	w.t.Helper()
	return string(rig.Must(os.ReadFile(w.path(file)))(w.t))
}

func (w *workspace) has(file string) bool { return rig.Exists(w.path(file)) }

func (w *workspace) await(file string) {
	w.t.Helper()
	rig.Eventually(w.t, "the file "+file, func() bool { return w.has(file) })
}

func (w *workspace) command(program string, args ...string) *exec.Cmd {
	cmd := w.Command(program, args...)
	cmd.Dir, cmd.Env = w.dir, append(cmd.Env, w.env...)
	return cmd
}

func (w *workspace) sh(script string) *rig.Process {
	w.t.Helper()
	return rig.Start(w.t, w.command("sh", "-c", script))
}

// run starts lockd run on name. The rest of its command line is read by a shell, which then makes way for it.
func (w *workspace) run(rest string) *rig.Process {
	w.t.Helper()
	return w.sh("exec lockd run " + name + " " + rest)
}

// applying is run for a command that applies, and returns when that is at the gate.
func (w *workspace) applying(rest string) *rig.Process {
	w.t.Helper()
	return w.atGate(w.run(rest))
}

func (w *workspace) atGate(p *rig.Process) *rig.Process {
	w.t.Helper()
	rig.Eventually(w.t, "the gate to be reached", func() bool {
		if p.Ended() {
			w.t.Fatal("the run ended before it reached the gate")
		}
		return w.has("gate.reached")
	})
	return p
}

func (w *workspace) cancel() {
	w.t.Helper()
	w.Lockd("cancel", name, "--who", "ops", "--reason", "wrong branch").Expect(0)
}

// startAllowance is a soft timeout within which Terraform reaches the gate, even on a busy machine.
const startAllowance = 12 * time.Second

// observation outlasts every delay after which lockd might send another signal.
const observation = 2500 * time.Millisecond

// stays fails if a condition stops being true within the observation.
func stays(t *testing.T, what string, holds func() bool) {
	t.Helper()
	until := time.Now().Add(observation)
	rig.Eventually(t, "the observation to end", func() bool {
		if !holds() {
			t.Fatalf("it did not stay true that %s", what)
		}
		return time.Now().After(until)
	})
}

// expectGentleStop sees an apply that has been asked to stop through to its end, which it returns.
// It checks that the lease is held until then, and that the state is that of an apply which had one signal.
func (w *workspace) expectGentleStop() lease.Ended {
	w.t.Helper()
	w.await("gate.stopping")
	held := w.AwaitHolder(name)
	successor := w.run("-- test -e gate.open")
	w.AwaitWaiters(name, 1)
	stays(w.t, "the successor waits", func() bool { return !successor.Ended() })
	w.write("gate.open", "")
	successor.Expect(0)
	w.expectState(0, "a", "b")
	history := w.History(name)
	return history[slices.IndexFunc(history, func(e lease.Ended) bool { return e.ID == held.ID })]
}

func (w *workspace) expectState(version uint64, want ...string) {
	w.t.Helper()
	var state struct{ Resources []struct{ Name string } }
	err := json.Unmarshal([]byte(w.State(name, version)), &state)
	if err != nil {
		w.t.Fatal(err)
	}
	var got []string
	for _, r := range state.Resources {
		got = append(got, r.Name)
	}
	if !slices.Equal(got, want) {
		w.t.Errorf("the state lists %q, want %q", got, want)
	}
}

func expectOneSignal(t *testing.T, output string) {
	t.Helper()
	if strings.Count(output, "Interrupt received") != 1 || strings.Contains(output, "Two interrupts received") {
		t.Errorf("Terraform does not report exactly one signal:\n%s", output)
	}
}

func expectEnd(t *testing.T, got lease.Ended, want lease.End) {
	t.Helper()
	if got.End != want {
		t.Errorf("the lease ended as %s, want %s", got.End, want)
	}
}

func expectNothingLeft(t *testing.T, p *rig.Process) {
	t.Helper()
	for _, id := range p.Tree() {
		program := id.Program()
		if program != "lockd" && program != "exe" && id.Alive() { // the keeper may be on its way out
			t.Errorf("%s (pid %d) is still running", program, id.PID)
		}
	}
}
