// Package backends tests lockd run on the backends that teams have, with the real Terraform and OpenTofu, on emulators.
package backends

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/offline"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

func TestMain(m *testing.M) { os.Exit(offline.Main(m)) }

const (
	// apply and plan are for scripts, in which $TF is Terraform or OpenTofu.
	apply = `"$TF" apply -auto-approve`
	plan  = `"$TF" plan`

	// gated is replaced by every apply, which waits if GATE is set.
	gated = `resource "terraform_data" "gated" {
  triggers_replace = timestamp()
  provisioner "local-exec" {
    command = "[ -z \"$GATE\" ] || { touch $GATE.reached; until [ -e $GATE.open ]; do sleep 0.1; done; }"
  }
}
`
)

// site is a folder to run commands in, with no route out.
type site struct {
	t   testing.TB
	dir string
	// env is added to every command's environment. Of two values for a name, the later one counts.
	env []string
	// daemon is nil until withDaemon, and runs have LOCKD_NO_DAEMON until then.
	daemon *rig.Daemon
	// tool is the name of the process that $TF starts.
	tool string
}

func newSite(t testing.TB) *site {
	dir := t.TempDir()
	env := append(offline.Env(t), "SITE="+dir, "TMPDIR="+t.TempDir())
	return &site{t: t, dir: dir, env: env}
}

// withDaemon starts a daemon for this site alone.
func (s *site) withDaemon() *site {
	s.daemon = rig.StartDaemon(s.t, rig.DaemonOptions{})
	return s
}

// using makes $TF "terraform" or "tofu".
func (s *site) using(tool string) *site {
	path := programs.Find(s.t, tool)
	s.tool = filepath.Base(rig.Must(filepath.EvalSymlinks(path))(s.t))
	s.env = append(s.env, "TF="+path)
	return s
}

// standIn makes $TF a script, for what does not depend on how Terraform behaves.
func (s *site) standIn(script string) {
	s.env = append(s.env, "TF="+s.write("bin/terraform", "#!/bin/sh\n"+script+"\n"))
}

// configure writes a root module with the gated resource, on the backend of a `backend "TYPE" {…}` block.
func (s *site) configure(block string) {
	s.write("backend.tf", "terraform {\n"+block+"\n}\n")
	s.write("main.tf", gated)
}

// initialise configures the folder for a state, and runs init under lockd.
func (s *site) initialise(state backendState) {
	s.t.Helper()
	s.env = append(s.env, state.env...)
	s.configure(state.block)
	s.run(`-- "$TF" init`).Expect(0)
}

func (s *site) path(file string) string { return filepath.Join(s.dir, file) }

func (s *site) write(file, content string) string {
	s.t.Helper()
	err := os.MkdirAll(filepath.Dir(s.path(file)), 0o700)
	if err != nil {
		s.t.Fatal(err)
	}
	return rig.WriteFile(s.t, s.dir, file, content)
}

func (s *site) has(file string) bool { return rig.Exists(s.path(file)) }

func (s *site) command(script string) *exec.Cmd {
	mode := "LOCKD_NO_DAEMON=true"
	if s.daemon != nil {
		mode = "LOCKD_ADDR=" + s.daemon.Addr
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.dir, append(rig.Env(s.t, mode), s.env...)
	return cmd
}

func (s *site) sh(script string) *rig.Process {
	s.t.Helper()
	return rig.Start(s.t, s.command(script))
}

// run starts lockd run. The rest of its command line is read by a shell, which then makes way for it.
func (s *site) run(rest string) *rig.Process {
	s.t.Helper()
	return s.sh("exec lockd run " + rest)
}

// towardGate starts a script with GATE set.
func (s *site) towardGate(gate, script string) *rig.Process {
	s.t.Helper()
	return s.sh("export GATE=$SITE/" + gate + "; " + script)
}

// atGate starts a script with GATE set, and returns when its tool waits for [site.open].
func (s *site) atGate(gate, script string) *rig.Process {
	s.t.Helper()
	p := s.towardGate(gate, script)
	s.await(p, gate+".reached")
	return p
}

func (s *site) open(gate string) { s.write(gate+".open", "") }

func (s *site) await(p *rig.Process, file string) {
	s.t.Helper()
	rig.Eventually(s.t, "the file "+file, func() bool {
		ended := p.Ended() && len(p.Tree()) == 0
		if ended && !s.has(file) {
			s.t.Fatalf("the run ended without making %s", file)
		}
		return s.has(file)
	})
}

func (s *site) awaitGone(p *rig.Process) {
	s.t.Helper()
	what := fmt.Sprintf("all of %q to end", p.Args)
	rig.Eventually(s.t, what, func() bool { return p.Ended() && len(p.Tree()) == 0 })
}

func (s *site) expectEnd(name string, want lease.End) {
	s.t.Helper()
	got := s.daemon.AwaitFree(name).End
	if got != want {
		s.t.Errorf("the lease on %s ended as %s, want %s", name, got, want)
	}
}

func frontOf(p *rig.Process) process.ID { return p.Tree()[0] }

// keeperOf returns the youngest keeper of a run.
func keeperOf(p *rig.Process) (keeper process.ID) {
	for _, id := range p.Tree() {
		if id.Title() == "lease-keeper" {
			keeper = id
		}
	}
	return keeper
}

func (s *site) signal(id process.ID, sig syscall.Signal) {
	s.t.Helper()
	if !id.Alive() {
		s.t.Fatalf("there is no process %d to signal", id.PID)
	}
	err := id.Signal(sig)
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) kill(id process.ID) {
	s.t.Helper()
	s.signal(id, syscall.SIGKILL)
}
