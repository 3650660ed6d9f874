package scripts

import (
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

func TestTerraformGetsOneInterrupt(t *testing.T) {
	all := map[string]func(*site){"the calling shell is killed": callerKilled, "one deadline over all": oneDeadline}
	for manager, script := range map[string]string{
		"swallows it":  `trap : INT; $REAL "$@" & until wait $!; do kill -0 $! || exit 1; done`,
		"passes it on": `trap 'kill -INT $!' INT; $REAL "$@" & until wait $!; do kill -0 $! || exit 1; done`,
	} {
		commands := map[string]string{"directly": apply, "from a script": "sh -c '" + apply + "; exit 1'"}
		for how, command := range commands {
			all["a version manager that "+manager+", "+how] = func(s *site) { throughManager(s, script, command) }
		}
	}
	stories(t, all)
}

func (s *site) withSlowThings(folders ...string) {
	s.withProvider()
	s.env = append(s.env, "TF_VAR_gate="+s.Path(folders[0]))
	s.onS3(slowThings, folders...)
}

func (s *site) expectOneInterrupt(p *rig.Process) {
	s.t.Helper()
	p.AwaitGone()
	if strings.Count(p.Output(), "Interrupt received") != 1 || strings.Contains(p.Output(), "Two interrupts") {
		s.t.Error("Terraform does not report exactly one interrupt")
	}
}

// throughManager has a program in between that is named terraform, as tenv's is.
func throughManager(s *site, script, command string) {
	s.withSlowThings("net")
	s.Write("manager/script", script)
	s.sh(`mkdir manager/lib; cp "$(command -v sh)" manager/lib/terraform`).Expect(0)
	s.Write("manager/terraform", "#!/bin/sh\nexec $SITE/manager/lib/terraform $SITE/manager/script \"$@\"\n")
	s.env = append(s.env, "REAL="+programs.Find(s.t, "terraform"))
	p := s.sh("cd net; PATH=$SITE/manager:$PATH exec lockd run -- " + command)
	s.AwaitGate(p, "net")
	p.Signal(syscall.SIGTERM)
	s.expectGentleStop(p, "net")
	s.expectOneInterrupt(p)
}

// callerKilled is a GitHub step, whose shell is all that the runner signals, and whose output it then closes.
func callerKilled(s *site) {
	programs.Find(s.t, "make")
	s.withSlowThings("net")
	s.Write("Makefile", "deploy:\n\tcd net && "+apply+"\n")
	s.Write("step", `eval "$(lockd shim shims)"; echo $$ >pid; make deploy; true`)
	p := s.sh("GITHUB_ACTIONS=true sh -e step 2>&1 | cat")
	s.AwaitGate(p, "net")
	s.sh("kill -TERM $(cat pid)").Expect(0)
	s.AwaitFile(p, "net.stopping")
	rig.Kill(s.t, p.Find("cat"))
	s.expectGentleStop(p, "net")
}

func oneDeadline(s *site) {
	s.onS3(gated, "net", "app")
	const both = "GATE=$SITE/never terraform -chdir=net apply -auto-approve; terraform -chdir=app apply -auto-approve"
	s.run("job --soft-timeout 6s -- bash -c '"+both+"'").Expect(124, "the soft timeout has come")
	s.sh(`set +e; eval "$(lockd shim shims --soft-timeout 3s --timeout 1h)"; `+both).
		Expect(75, "the soft deadline passed")
	if s.s3State("app") != "" {
		s.t.Error("an apply began after the soft timeout")
	}
	s.expectLocked("net", false)
}
