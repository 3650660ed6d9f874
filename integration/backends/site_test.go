// Package backends tests lockd run on the backends that teams have, with the real Terraform and OpenTofu, on emulators.
package backends

import (
	"os"
	"os/exec"
	"path/filepath"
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
    command = "` + rig.GateCommand + `"
  }
}
`
)

// site is a folder to run commands in, with no route out.
type site struct {
	rig.Folder
	t testing.TB
	// env is added to every command's environment. Of two values for a name, the later one counts.
	env []string
	// daemon is nil until withDaemon, and runs have LOCKD_NO_DAEMON until then.
	daemon *rig.Daemon
	// tool is the name of the process that $TF starts.
	tool string
}

func newSite(t testing.TB) *site {
	folder := rig.NewFolder(t)
	env := append(offline.Env(t), "SITE="+folder.Dir, "TMPDIR="+t.TempDir())
	return &site{Folder: folder, t: t, env: env}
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
	s.env = append(s.env, "TF="+s.Write("bin/terraform", "#!/bin/sh\n"+script+"\n"))
}

// configure writes a root module with the gated resource, on the backend of a `backend "TYPE" {…}` block.
func (s *site) configure(block string) {
	s.Write("backend.tf", "terraform {\n"+block+"\n}\n")
	s.Write("main.tf", gated)
}

// initialise configures the folder for a state, and runs init under lockd.
func (s *site) initialise(state backendState) {
	s.t.Helper()
	s.env = append(s.env, state.env...)
	s.configure(state.block)
	s.run(`-- "$TF" init`).Expect(0)
}

func (s *site) command(script string) *exec.Cmd {
	mode := "LOCKD_NO_DAEMON=true"
	if s.daemon != nil {
		mode = "LOCKD_ADDR=" + s.daemon.Addr
	}
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.Dir, append(rig.Env(s.t, mode), s.env...)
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

// towardGate starts a script with GATE set, and does not wait for it.
func (s *site) towardGate(gate, script string) *rig.Process {
	s.t.Helper()
	return s.sh(s.WithGate(gate, script))
}

// atGate starts a script with GATE set, and returns when its tool waits for [rig.Folder.OpenGate].
func (s *site) atGate(gate, script string) *rig.Process {
	s.t.Helper()
	p := s.towardGate(gate, script)
	s.AwaitGate(p, gate)
	return p
}

func (s *site) expectEnd(name string, want lease.End) {
	s.t.Helper()
	got := s.daemon.AwaitFree(name).End
	if got != want {
		s.t.Errorf("the lease on %s ended as %s, want %s", name, got, want)
	}
}

// frontOf returns the process of lockd run that the user started.
func frontOf(p *rig.Process) process.ID { return p.Tree()[0] }
