package scripts

import (
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	applyAll = "terragrunt run --all --non-interactive --no-color apply"

	// slowThings cannot be interrupted at the gate of b.
	// An apply that had one signal there saves a and b, and makes no c.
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
		"two units with one key":                                sameKey,
		"units under one NAME":                                  unitsUnderOneName,
		"terraform_binary in an included file":                  includedBinary,
		"a unit on a backend that lockd does not cover":         uncoveredUnit,
		"the user's choice of program":                          usersProgram,
		"a unit that is not granted fails a detailed plan":      detailedExitCode,
	})
}

// withUnits makes a unit of each name, with the key UNIT/state and the gate UNIT.
func (s *site) withUnits(configuration string, units ...string) {
	programs.Find(s.t, "terragrunt")
	programs.Find(s.t, "tofu")
	s.Write("root.hcl", fmt.Sprintf(`generate "backend" {
  path      = "backend.tf"
  if_exists = "overwrite"
  contents  = <<END
%sEND
}
inputs = { gate = "%s/${path_relative_to_include()}" }
`, s.s3Backend("${path_relative_to_include()}/state"), s.Dir))
	for _, unit := range units {
		s.Write(unit+"/terragrunt.hcl", "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n")
		s.Write(unit+"/main.tf", configuration)
	}
	s.withProvider()
}

// applying starts lockd run, and returns when some units are at their gates.
func (s *site) applying(rest string, units ...string) *rig.Process {
	s.t.Helper()
	p := s.run(rest)
	for _, unit := range units {
		s.AwaitFile(p, unit+".reached")
	}
	return p
}

// expectGentleStop lets a unit that is stopping finish, and checks that it was locked until then and lost nothing.
func (s *site) expectGentleStop(p *rig.Process, unit string) {
	s.t.Helper()
	s.AwaitFile(p, unit+".stopping")
	s.expectLocked(unit, true)
	s.Write(unit+".open", "")
	s.expectEnd(s.s3Name(unit), lease.EndReleased)
	var state struct{ Resources []struct{ Name string } }
	content, _ := s.object(unit + "/state")
	if json.Unmarshal([]byte(content), &state) != nil || fmt.Sprint(state.Resources) != "[{a} {b}]" {
		s.t.Errorf("the state of %s lists %v, want a and b", unit, state.Resources)
	}
	s.expectLocked(unit, false)
}

func unitLeases(s *site) {
	s.withUnits(slowThings, "one", "two")
	p := s.applying("--ttl 2s --who ci -- "+applyAll, "one", "two")
	for _, unit := range []string{"one", "two"} {
		held := s.AwaitHolder(s.s3Name(unit))
		if held.Who != "ci" || held.Operation != "apply" {
			s.t.Errorf("%s is held as %+v", unit, held)
		}
	}
	s.sh("terragrunt --working-dir one --no-color plan").Expect(1, "Error acquiring the state lock")
	p.KillTree()
	s.OpenGate("one")
	s.OpenGate("two")
	s.run("-- "+applyAll).Expect(0, "did not finish", "Apply complete")
	s.expectLocked("one", false)
	s.expectLocked("two", false)
}

func terragruntStop(s *site) {
	s.withUnits(slowThings, "one", "two", "zero")
	s.Write("zero/terragrunt.hcl", "include \"root\" {\n  path = find_in_parent_folders(\"root.hcl\")\n}\n"+
		"terraform {\n  before_hook \"late\" {\n    commands = [\"apply\"]\n"+
		"    execute  = [\"sh\", \"-c\", "+
		"\"touch $SITE/hook.reached; until [ -e $SITE/two.stopping ]; do sleep 0.05; done\"]\n"+
		"  }\n}\n")
	p := s.applying("-- "+applyAll+" --tf-path $(command -v terraform)", "one", "two", "hook")
	p.Signal(syscall.SIGTERM)
	// The late unit is turned away, unless an interrupt gets to it first.
	// No interrupt reaches one from outside the run.
	s.AwaitFile(p, "two.stopping")
	s.sh("$TMPDIR/lockd-*/terraform apply").Expect(125, "the run is stopping")
	s.expectGentleStop(p, "one")
	s.expectGentleStop(p, "two")
	output := p.Output()
	if p.ExitCode() == 0 || strings.Count(output, "Interrupt received") != 2 ||
		strings.Contains(output, "Two interrupts") || len(s.History(s.s3Name("zero"))) > 0 {
		s.t.Errorf("want a failure, one signal for each of two units, and no third unit; got %d", p.ExitCode())
	}
	left := s.sh("ls $TMPDIR").Expect(0)
	if strings.Contains(left, "lockd-") {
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
	err := syscall.Kill(-p.Process.Pid, syscall.SIGINT)
	if err != nil {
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
	victims := map[string]func(*rig.Process) process.ID{
		"one": func(p *rig.Process) process.ID { return p.Find("terragrunt") }, "two": (*rig.Process).Keeper,
	}
	for unit, victim := range victims {
		p := s.applying("--ttl 1h -- terragrunt --working-dir "+unit+" apply -auto-approve", unit)
		rig.Kill(s.t, victim(p))
		s.expectGentleStop(p, unit)
		p.AwaitGone()
	}
}

// pretendTerraform returns a program that Terragrunt takes for Terraform.
func (s *site) pretendTerraform(file, script string) string {
	return s.Write(file, fmt.Sprintf(`#!/bin/sh
case $1 in
-version) echo Terraform v1.15.5 ;;
init)
  mkdir -p .terraform
  echo '{"backend": {"type": "s3", "config": {"bucket": %q, "key": "one/state", "use_lockfile": true}}}' \
    >.terraform/terraform.tfstate ;;
*) %s ;;
esac
`, s.bucket, script))
}

func terragruntTimeout(s *site) {
	s.withUnits(gated, "one")
	ignoresInterrupts := s.pretendTerraform("bin/deaf", `trap "" INT; touch $SITE/one.reached; sleep 600`)
	s.env = append(s.env, "TG_TF_PATH="+ignoresInterrupts)
	p := s.applying("--ttl 1h --grace 1s -- "+applyAll, "one")
	p.Signal(syscall.SIGTERM)
	p.Expect(137)
	holders := s.Status(s.s3Name("one")).Holders
	if len(holders) > 0 {
		s.t.Errorf("the unit's lease is still held: %+v", holders)
	}
	s.expectLocked("one", false)
}

func usersProgram(s *site) {
	s.withUnits(gated, "one")
	for _, name := range []string{"variable", "flag"} {
		s.pretendTerraform("bin/"+name, `echo "`+name+` ran $*"`)
	}
	const command = "lockd run -- terragrunt --working-dir one --no-color plan"
	s.sh("TG_TF_PATH=../bin/variable "+command).Expect(0, "variable ran plan -lock=false")
	s.sh("TG_TF_PATH=../bin/variable "+command+" --tf-path=$SITE/bin/flag").Expect(0, "flag ran plan -lock=false")
}

func detailedExitCode(s *site) {
	s.withUnits(gated, "one")
	s.env = append(s.env, "TG_TF_PATH="+s.pretendTerraform("bin/tf", "exit 2"))
	const command = "--wait 0s -- terragrunt --working-dir one --no-color plan -detailed-exitcode"
	s.run(command).Expect(2)
	s.Lockd("hold", s.s3Name("one"), "--for", "1h", "--reason", "freeze").Expect(0)
	s.run(command).Expect(1, "freeze")
}

func sameKey(s *site) {
	s.withUnits(thing("a"), "one", "two")
	s.Write("root.hcl", strings.ReplaceAll(s.Read("root.hcl"), "${path_relative_to_include()}/state", "same/state"))
	s.Write("two/main.tf", thing("b"))
	s.Write("two/terragrunt.hcl", s.Read("two/terragrunt.hcl")+"dependencies {\n  paths = [\"../one\"]\n}\n")
	for _, start := range []string{"lockd run -- ", `eval "$(lockd shim shims)"; `} {
		p := s.sh(start + applyAll)
		if p.ExitCode() == 0 || !strings.Contains(p.Output(), "Give each its own") {
			s.t.Errorf("%s: the second unit was not refused", start)
		}
		s.expectListed(s.s3State("same"), "a")
	}
}

func unitsUnderOneName(s *site) {
	programs.Find(s.t, "terragrunt")
	for unit, resource := range map[string]string{"one": "a", "two": "b"} {
		s.Write(unit+"/main.tf", httpBackend+thing(resource))
	}
	s.Write("one/terragrunt.hcl", "")
	s.Write("two/terragrunt.hcl", "dependencies {\n  paths = [\"../one\"]\n}\n")
	s.run("all -- "+applyAll).Expect(125, "Give each its own")
	s.expectListed(s.State("all", 0), "a")
}

func includedBinary(s *site) {
	s.withUnits(thing("a"), "live/one")
	s.Write("_common/base.hcl", "terraform_binary = \"terraform\"\n")
	s.Write("live/one/terragrunt.hcl", s.Read("live/one/terragrunt.hcl")+
		"include \"base\" {\n  path = \"../../_common/base.hcl\"\n}\n")
	output := s.sh("cd live/one; lockd run -- terragrunt --no-color apply -auto-approve").
		Expect(0, "Terraform will perform")
	if strings.Contains(output, "OpenTofu") || len(s.History(s.s3Name("live/one"))) != 1 {
		s.t.Error("want one apply by Terraform, under a lease")
	}
}

func uncoveredUnit(s *site) {
	s.withUnits(thing("a"), "one")
	s.Write("local/terragrunt.hcl", "")
	s.Write("local/main.tf", thing("b"))
	s.Write("web/terragrunt.hcl", "")
	s.Write("web/main.tf", s.otherServer().backend()+thing("c"))
	output := s.run("-- " + applyAll).Expect(0)
	if strings.Count(output, "Apply complete") != 3 || strings.Count(output, "its own locking") != 1 {
		s.t.Error("want three applies, and a warning for one")
	}
}
