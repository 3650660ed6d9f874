package adapters

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	applyAll = "terragrunt run --all --non-interactive --no-color apply"

	// slowThings cannot be interrupted at the gate of b. An apply that had one signal there saves a and b, and makes no c.
	slowThings = `terraform {
  required_providers {
    slow = { source = "lockd.test/test/slow" }
  }
}
variable "gate" { type = string }
resource "slow_thing" "a" {}
resource "slow_thing" "b" {
  create_gate = var.gate
  depends_on  = [slow_thing.a]
}
resource "slow_thing" "c" { depends_on = [slow_thing.b] }
`
)

func TestTerragrunt(t *testing.T) {
	stories(t, map[string]func(*site){
		"each unit has a lease, and outlives a lost machine":    unitLeases,
		"a stop reaches each Terraform once":                    terragruntStop,
		"Terragrunt or a unit's keeper is killed":               terragruntKilled,
		"a kill at the end of the grace frees the units' locks": terragruntTimeout,
		"the user's choice of program":                          usersProgram,
		"a unit that is not granted fails a detailed plan":      detailedExitCode,
	})
}

// withUnits makes a unit of each name, with the key UNIT/state and the gate UNIT.
func (s *site) withUnits(configuration string, units ...string) {
	programs.Find(s.t, "terragrunt")
	programs.Find(s.t, "tofu")
	s.using("terraform").write("root.hcl", fmt.Sprintf(`generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = <<END
%sEND
}
inputs = { gate = "%s/${path_relative_to_include()}" }
`, s.backend("${path_relative_to_include()}/state", s.minio.URL, ""), s.dir))
	for _, unit := range units {
		s.write(unit+"/terragrunt.hcl", "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n")
		s.write(unit+"/main.tf", configuration)
	}
	mirror := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", rig.Plugins(s.t))
	s.env = append(s.env, "TF_CLI_CONFIG_FILE="+s.write("cli.tfrc", mirror), "TF_DISABLE_PLUGIN_TLS=1", "PLUGIN_UNIX_SOCKET_DIR=.")
}

func (s *site) unitName(unit string) string { return "s3/" + s.bucket + "/" + unit + "/state" }

// applying starts lockd run, and returns when some units are at their gates.
func (s *site) applying(rest string, units ...string) *rig.Process {
	s.t.Helper()
	p := s.run(rest)
	for _, unit := range units {
		s.await(p, unit+".reached")
	}
	return p
}

// expectGentleStop lets a unit that is stopping finish, and checks that it was locked until then and lost nothing.
func (s *site) expectGentleStop(p *rig.Process, unit string) {
	s.t.Helper()
	s.await(p, unit+".stopping")
	s.marker(unit + "/state.tflock")
	s.write(unit+".open", "")
	s.expectEnd(s.unitName(unit), lease.EndReleased)
	var state struct{ Resources []struct{ Name string } }
	if content, _ := s.object(unit + "/state"); json.Unmarshal([]byte(content), &state) != nil || fmt.Sprint(state.Resources) != "[{a} {b}]" {
		s.t.Errorf("the state of %s lists %v, want a and b", unit, state.Resources)
	}
	s.expectObject(unit+"/state.tflock", "")
}

func unitLeases(s *site) {
	s.withUnits(slowThings, "one", "two")
	p := s.applying("--ttl 2s --who ci -- "+applyAll, "one", "two")
	for _, unit := range []string{"one", "two"} {
		if held := s.AwaitHolder(s.unitName(unit)); held.Who != "ci" || held.Operation != "apply" {
			s.t.Errorf("%s is held as %+v", unit, held)
		}
	}
	s.sh("terragrunt --working-dir one --no-color plan").Expect(1, "Error acquiring the state lock")
	p.KillTree()
	s.write("one.open", "")
	s.write("two.open", "")
	s.run("-- "+applyAll).Expect(0, "replaced the lock that ci left", "Apply complete")
	s.expectObject("one/state.tflock", "")
	s.expectObject("two/state.tflock", "")
}

func terragruntStop(s *site) {
	s.withUnits(slowThings, "one", "two", "zero")
	s.write("zero/terragrunt.hcl", "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n"+
		"terraform {\n  before_hook \"late\" {\n    commands = [\"apply\"]\n"+
		"    execute  = [\"sh\", \"-c\", \"touch $SITE/hook.reached; until [ -e $SITE/two.stopping ]; do sleep 0.05; done\"]\n  }\n}\n")
	p := s.applying("-- "+applyAll+" --tf-path $TF", "one", "two", "hook")
	p.Signal(syscall.SIGTERM)
	// The late unit is turned away, unless an interrupt gets to it first. No interrupt reaches one from outside the run.
	s.await(p, "two.stopping")
	s.sh("$TMPDIR/lockd-*/terraform apply").Expect(125, "the run is stopping")
	s.expectGentleStop(p, "one")
	s.expectGentleStop(p, "two")
	if output := p.Output(); p.ExitCode() == 0 || strings.Count(output, "Interrupt received") != 2 || strings.Contains(output, "Two interrupts") || len(s.History(s.unitName("zero"))) > 0 {
		s.t.Errorf("want a failure, one signal for each of two units, and no third unit; got %d", p.ExitCode())
	}
	if left := s.sh("ls $TMPDIR").Expect(0); strings.Contains(left, "lockd-") {
		s.t.Errorf("the run has left %q", left)
	}
}

// This waits out Terragrunt's own timers: it repeats a signal after 15 s, and after 30 s kills its child and closes
// its output. It stands alone so that it starts early.
func TestCtrlCOutlastsTerragruntsOwnKill(t *testing.T) {
	t.Parallel()
	s := newSite(t, cluster.StartMinIO(t))
	s.withUnits(slowThings, "one")
	p := s.applying("-- "+applyAll, "one")
	terragrunt := p.Find("terragrunt")
	if err := syscall.Kill(-p.Process.Pid, syscall.SIGINT); err != nil {
		s.t.Fatal(err)
	}
	rig.Eventually(s.t, "Terragrunt to give up", func() bool { return !terragrunt.Alive() })
	if p.Ended() {
		s.t.Error("lockd run has ended before its unit")
	}
	s.expectGentleStop(p, "one")
	if p.ExitCode() == 0 {
		s.t.Error("a stopped run gave 0")
	}
}

func terragruntKilled(s *site) {
	s.withUnits(slowThings, "one", "two")
	for unit, victim := range map[string]string{"one": "tool", "two": "keeper"} {
		p := s.applying("--ttl 1h -- terragrunt --working-dir "+unit+" apply -auto-approve", unit)
		s.kill(deaths[victim](p, "terragrunt"))
		s.expectGentleStop(p, unit)
		s.awaitGone(p)
	}
}

// pretendTerraform returns a program that Terragrunt takes for Terraform.
func (s *site) pretendTerraform(file, script string) string {
	return s.write(file, fmt.Sprintf(`#!/bin/sh
case $1 in
-version) echo Terraform v1.15.5 ;;
init) mkdir -p .terraform; echo '{"backend": {"type": "s3", "config": {"bucket": %q, "key": "one/state", "use_lockfile": true}}}' >.terraform/terraform.tfstate ;;
*) %s ;;
esac
`, s.bucket, script))
}

func terragruntTimeout(s *site) {
	s.withUnits(gated, "one")
	s.env = append(s.env, "TG_TF_PATH="+s.pretendTerraform("bin/deaf", `trap "" INT; touch $SITE/one.reached; sleep 600`))
	p := s.applying("--ttl 1h --grace 1s -- "+applyAll, "one")
	p.Signal(syscall.SIGTERM)
	p.Expect(137)
	if holders := s.Status(s.unitName("one")).Holders; len(holders) > 0 {
		s.t.Errorf("the unit's lease is still held: %+v", holders)
	}
	s.expectObject("one/state.tflock", "")
}

func usersProgram(s *site) {
	s.withUnits(gated, "one")
	for _, name := range []string{"variable", "flag", "setting"} {
		s.pretendTerraform("bin/"+name, `echo "`+name+` ran $*"`)
	}
	const command = "lockd run -- terragrunt --working-dir one --no-color plan"
	s.sh("TG_TF_PATH=../bin/variable "+command).Expect(0, "variable ran plan -lock=false")
	s.sh("TG_TF_PATH=../bin/variable "+command+" --tf-path=$SITE/bin/flag").Expect(0, "flag ran plan -lock=false")
	root := string(rig.Must(os.ReadFile(s.path("root.hcl")))(s.t))
	s.write("root.hcl", root+fmt.Sprintf("terraform_binary = %q\n", s.path("bin/setting")))
	s.sh(command).Expect(0, "setting ran plan -lock=false")
	s.write("root.hcl", root+"terraform_binary = get_env(\"TF\")\n")
	s.sh(command).Expect(125, "is an expression", "set TG_TF_PATH")
}

func detailedExitCode(s *site) {
	s.withUnits(gated, "one")
	s.env = append(s.env, "TG_TF_PATH="+s.pretendTerraform("bin/tf", "exit 2"))
	const command = "--wait 0s -- terragrunt --working-dir one --no-color plan -detailed-exitcode"
	s.run(command).Expect(2)
	s.Lockd("hold", s.unitName("one"), "--for", "1h", "--reason", "freeze").Expect(0)
	s.run(command).Expect(1, "freeze")
}
