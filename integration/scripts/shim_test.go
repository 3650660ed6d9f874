package scripts

import (
	"crypto/sha256"
	"fmt"
	"net"
	"os/exec"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

func TestOneLineCoversAJob(t *testing.T) {
	all := map[string]func(*site){
		"stacks side by side":                    parallelStacks,
		"a script that calls lockd run itself":   nestedRuns,
		"a token with no right to the state":     narrowToken,
		"what takes no lock goes straight":       straightThrough,
		"a version manager that looks on PATH":   managerOnPath,
		"only what is installed gets a shim":     onlyInstalled,
		"a folder of shims that is not lockd's":  foreignFolder,
		"what lockd does not cover is passed on": passThrough,
		"a plan that declines its lock":          declinedLock,
		"the choice of mode":                     modes,
	}
	for how, start := range map[string]string{
		"lockd run":      "exec lockd run --no-daemon -- ",
		"lockd run NAME": "exec lockd run job -- ",
		"the shim alone": `export LOCKD_NO_DAEMON=true; eval "$(lockd shim shims)"; `,
	} {
		all["Terraform is killed under make, by "+how] = func(s *site) { killedUnderMake(s, start) }
	}
	stories(t, all)
}

const makefile = `deploy: net app
net app:
	terraform -chdir=$@ init
	GATE=$(GATE_$@) terraform -chdir=$@ apply -auto-approve
.PHONY: deploy net app
`

func (s *site) withMakefile() {
	programs.Find(s.t, "make")
	s.Write("Makefile", makefile)
	for _, stack := range []string{"net", "app"} {
		s.Write(stack+"/main.tf", s.s3Backend(stack+"/state")+gated)
	}
}

func killedUnderMake(s *site, start string) {
	s.withMakefile()
	p := s.sh(start + "make deploy GATE_app=$SITE/app")
	s.AwaitGate(p, "app")
	s.expectLocked("net", false)
	s.expectLocked("app", true)
	rig.Kill(s.t, p.Terraform())
	p.Expect(2)
	s.sh("terraform -chdir=app plan").Expect(0)
	output := s.sh(start+"make deploy").Expect(0, "the last apply on "+s.s3Name("app")+" "+unfinished)
	s.expectSilentOn(output, "the last apply on "+s.s3Name("net"))
	s.expectSilentOn(s.sh(start+"make deploy").Expect(0), "lockd:")
	s.expectSilentOn(s.sh("ls -A $TMPDIR").Expect(0), "lockd")
}

func parallelStacks(s *site) {
	s.withMakefile()
	p := s.applying("--who ci --ttl 30s -- make -j2 deploy GATE_net=$SITE/net GATE_app=$SITE/app", "net", "app")
	for _, stack := range []string{"net", "app"} {
		s.expectLocked(stack, true)
		held := s.AwaitHolder(s.s3Name(stack))
		if held.Who != "ci" || held.Operation != lease.OperationApply || held.TTL.String() != "30s" {
			s.t.Errorf("%s is held as %+v", stack, held)
		}
		s.Write(stack+".open", "")
	}
	p.Expect(0)
}

func nestedRuns(s *site) {
	s.onS3(gated, "net")
	s.sh(`cd net; eval "$(lockd shim ../shims)"; ` +
		`lockd run job -- sh -ec 'lockd run -- ` + apply + `; lockd run -- sh -c "` + apply + `"'`).Expect(0)
	leases := s.History(s.s3Name("net"))
	if len(leases) != 2 {
		s.t.Errorf("got the leases %+v, want one for each apply", leases)
	}
	s.Write("bin/terraform", "#!/bin/sh\nexec lockd run -- "+programs.Find(s.t, "terraform")+` "$@"`)
	s.sh("cd net; PATH=$SITE/bin:$PATH LOCKD_NO_DAEMON=true lockd run -- sh -c '" + apply + "'").Expect(0)
	// What Terraform starts has the NAME's fencing token, whatever other lease its state has.
	telling := strings.Replace(gated, "[ -z", "echo under $LOCKD_LEASE_NAME; [ -z", 1)
	s.Write("net/main.tf", s.s3Backend("net/state")+telling)
	s.sh("cd net; lockd run job -- "+apply).Expect(0, "under job")
}

func narrowToken(s *site) {
	const token = "a-token-for-this-test-only"
	s.Daemon = rig.StartDaemon(s.t, rig.DaemonOptions{Config: fmt.Sprintf(
		"access:\n  - {name: ci, token_sha256: %x, write: [\"jobs/**\"]}\n", sha256.Sum256([]byte(token)))})
	s.onS3(gated, "net")
	p := s.atGate("a", "cd net; LOCKD_TOKEN="+token+" exec lockd run jobs/deploy -- sh -c '"+apply+"'")
	s.expectLocked("net", true)
	s.sh("grep -qs -- " + token + " $TMPDIR/lockd-run-*/.settings").Expect(1)
	s.OpenGate("a")
	p.Expect(0, "holds only the backend's own lock")
	s.sh("cd net; lockd run --token "+token+" -- sh -c 'terraform plan'").Expect(125, "ci")
}

func straightThrough(s *site) {
	s.Write("bin/terraform", "#!/bin/sh\necho \"parent $PPID: $*\"; env | grep -c '^TF_VAR_my-name=' || true\n")
	for _, command := range []string{"fmt", "output -json", "init", "state list", "-version"} {
		p := s.sh(`PATH=$SITE/bin:$PATH; eval "$(lockd shim shims)"; ` +
			`LOCKD_TTL=nonsense terraform ` + command + "; true")
		p.Expect(0, fmt.Sprintf("parent %d: %s", p.Process.Pid, command))
	}
	s.Write("net/main.tf", "variable \"my-name\" {}\noutput \"got\" { value = var.my-name }\n")
	s.run("-- env TF_VAR_my-name=kept terraform -chdir=net apply -auto-approve").Expect(0, `got = "kept"`)
}

// managerOnPath falls back on the system's Terraform as asdf and mise do: the first on PATH that is not its own.
func managerOnPath(s *site) {
	s.onS3(gated, "net")
	s.Write("manager/terraform", "#!/bin/sh\necho managed\n"+
		"PATH=$(echo $PATH | sed \"s|$SITE/manager:||\") exec terraform \"$@\"\n")
	output := s.sh(`cd net; PATH=$SITE/manager:$PATH; eval "$(lockd shim ../shims)"; ` +
		`lockd run -- sh -c '` + apply + "'").Expect(0)
	if strings.Count(output, "managed\n") != 1 || len(s.History(s.s3Name("net"))) != 1 {
		s.t.Error("want the version manager once, under one lease")
	}
}

func onlyInstalled(s *site) {
	s.sh(`mkdir bin; for program in terraform lockd sh; do ln -s "$(command -v $program)" bin; done`).Expect(0)
	const look = `command -v terraform; command -v tofu || echo no tofu`
	s.sh(`PATH=$SITE/bin; lockd run -- sh -c '`+look+`'`).Expect(0, "lockd-run-", "no tofu")
	s.sh(`PATH=$SITE/bin; eval "$(lockd shim "it's here")"; eval "$(lockd shim "it's here")"; echo "$PATH."; `+look).
		Expect(0, s.Path("it's here")+":"+s.Path("bin")+".", "it's here/terraform", "no tofu")
	s.sh(`PATH=$SITE/bin; eval "$(lockd shim shims --all)"; tofu version`).Expect(127, "cannot run tofu")
}

func foreignFolder(s *site) {
	const theirs = "#!/bin/sh\n"
	s.Write("bin/terraform", theirs)
	s.sh("lockd shim bin").Expect(1, "already holds the program terraform")
	s.sh("lockd shim a:b").Expect(1, "cannot be on PATH")
	s.sh("lockd shim").Expect(1, "give one DIR")
	if s.Read("bin/terraform") != theirs {
		s.t.Error("the user's program was replaced")
	}
	s.Write("net/main.tf", thing("a"))
	s.sh("TMPDIR=/missing lockd run -- sh -c 'terraform -chdir=net plan'").Expect(0, "the shims cannot be written")
}

func passThrough(s *site) {
	s.Write("local/main.tf", thing("a"))
	s.Write("fresh/main.tf", s.s3Backend("fresh/state")+thing("a"))
	s.Write("web/main.tf", s.otherServer().backend()+thing("a"))
	s.sh("terraform -chdir=web init").Expect(0)
	s.expectSilentOn(s.sh("cd local; lockd run --strict -- "+apply).Expect(0, "1 added"), "lockd:")
	s.expectSilentOn(s.sh("cd fresh; lockd run --strict -- "+apply).Expect(1, "initialization required"), "lockd:")
	output := s.sh("cd web; lockd run -- sh -ec 'terraform plan; " + apply + "'").Expect(0)
	if strings.Count(output, "may be left behind") != 1 {
		s.t.Error("want one warning for two commands")
	}
	for _, command := range []string{apply, "sh -c '" + apply + "'"} {
		s.sh("cd web; lockd run --strict -- "+command).Expect(125, "--strict refuses")
	}
	s.Write("local/main.tf", gated)
	s.sh("cd local; GATE=$SITE/never lockd run --soft-timeout 3s -- "+apply).Expect(124, "the soft timeout has come")
}

func declinedLock(s *site) {
	s.onS3(gated, "net")
	s.atGate("a", "cd net; exec lockd run -- "+apply)
	s.sh("cd net; lockd run --wait 0s -- terraform plan -lock=false; " +
		"TF_CLI_ARGS_plan=-lock=false lockd run --wait 0s -- terraform plan").Expect(0)
	s.sh("cd net; lockd run --wait 0s -- terraform plan -lock=false -lock=true").Expect(75)
}

func modes(s *site) {
	s.onS3(thing("a"), "net")
	down := "cd net; export LOCKD_ADDR=http://" + cluster.FreeAddress() + "; "
	for _, command := range []string{"terraform plan", "sh -c 'touch started'"} {
		s.sh(down + "lockd run -- " + command).Expect(125)
	}
	s.expectSilentOn(s.sh(down+"lockd run --no-daemon -- terraform plan; "+
		"LOCKD_NO_DAEMON=yes lockd run -- sh -c 'terraform plan'").Expect(0), "lockd:")
	s.sh("lockd run job --no-daemon -- touch started").Expect(125, "leave the NAME out")
	s.sh("cd net; lockd run --no-daemon --ttl 10ms -- terraform plan").Expect(125, "must be between 1s")
	if s.Has("started") || s.Has("net/started") {
		s.t.Error("a command was started")
	}
}

func TestDaemonAtTheDefaultAddressIsUsedIfItListens(t *testing.T) {
	address := strings.TrimPrefix(client.DefaultAddr, "http://")
	listener, err := net.Listen("tcp", address)
	if err != nil {
		t.Fatalf("this test needs the default address; stop any daemon there: %v", err)
	}
	listener.Close()
	s := newSite(t, cluster.StartMinIO(t))
	s.onS3(thing("a"), "net")
	const start = "cd net; unset LOCKD_ADDR; "
	output := s.sh(start + "lockd run -- sh -ec 'terraform plan; terraform plan'").Expect(0)
	if strings.Count(output, "no daemon listens") != 1 {
		t.Error("want one line that says that there is no daemon")
	}
	s.sh(start + "lockd run --no-daemon=false -- terraform plan").Expect(125)

	serve := exec.Command(rig.Binary(t), "serve", "--store", t.TempDir())
	serve.Env = rig.Env(t)
	rig.Start(t, serve)
	rig.Eventually(t, "the daemon", func() bool { return s.sh(start+"lockd status").ExitCode() == 0 })
	markerOnly := s.sh(start+"lockd run -- terraform plan; lockd history "+s.s3Name("net")).Expect(0, "released")
	s.expectSilentOn(markerOnly, "no daemon")
}
