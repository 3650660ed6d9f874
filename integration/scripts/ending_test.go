package scripts

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

func TestAnEndingIsCleanOnlyIfKnownToBe(t *testing.T) {
	stories(t, map[string]func(*site){
		"a fatal error":                           fatalError,
		"killed below a script that exits 0":      killedBelowScript,
		"killed below a wrapper of the same name": killedBelowWrapper,
		"killed after a start by its full path":   killedByPath,
		"the state could not be saved":            erroredState,
		"SIGTERM to the whole group":              terminatedGroup,
		"a second Ctrl-C":                         secondInterrupt,
		"a provider is killed":                    killedProvider,
		"a nested or joined run crashes":          nestedCrash,
		"a nested run is killed whole":            nestedKilled,
		"the marker is removed":                   markerRemoved,
		"another workspace's apply follows":       otherWorkspace,
		"make's words are no plan":                makesWords,
		"a failure in good order":                 orderlyFailure,
		"a clean apply inside a script":           cleanApplyInScript,
		"a saved plan from before the crash":      stalePlan,
	})
}

func TestAKilledApplySaysSoOnce(t *testing.T) {
	const byPath = `REAL=$(command -v terraform) exec lockd run -- sh -c '$REAL apply -auto-approve'`
	stories(t, map[string]func(*site){
		"by itself":                         warnsOfDeath("exec lockd run -- " + apply),
		"under a name":                      warnsOfDeath("exec lockd run job -- " + apply),
		"through a shim":                    warnsOfDeath("exec lockd run -- sh -c '" + apply + "'"),
		"in a nested run":                   warnsOfDeath("exec lockd run job -- lockd run -- sh -c '" + apply + "'"),
		"below a wrapper that calls lockd":  warnsOfDeath("exec lockd run -- ../bin/" + apply),
		"after a start by its full path":    warnsOfDeath(byPath),
		"but not if it fails in good order": failsWithNoWarning,
	})
}

const mayExist = "Infrastructure may exist that the state does not list"

// warnsOfDeath kills the Terraform of an apply that the command line starts.
func warnsOfDeath(commandLine string) func(*site) {
	return func(s *site) {
		s.onS3(gated, "net")
		s.Write("bin/terraform", "#!/bin/sh\nlockd run -- "+programs.Find(s.t, "terraform")+" \"$@\"\n")
		p := s.atGate("a", "cd net; export GITHUB_ACTIONS=true; "+commandLine)
		s.awaitSeen()
		rig.Kill(s.t, p.Terraform())
		output := p.Expect(137, mayExist)
		for _, start := range []string{"lockd: terraform died", "::warning title=lockd::terraform died"} {
			if strings.Count(output, start) != 1 {
				s.t.Errorf("want %q once in:\n%s", start, output)
			}
		}
		s.expectSilentOn(output, unfinished)
	}
}

func failsWithNoWarning(s *site) {
	s.onS3(gated, "net")
	s.expectSilentOn(s.sh("cd net; FAIL=1 lockd run -- "+apply).Expect(1), mayExist)
}

// expectUnclean checks that the daemon and the bucket both remember the last apply of net as unfinished.
func (s *site) expectUnclean(detail string) {
	s.t.Helper()
	const folder = "net"
	ended := s.expectEnd(s.s3Name(folder), lease.EndCrashed)
	if !strings.Contains(ended.Detail, detail) {
		s.t.Errorf("the ending says %q, want %q", ended.Detail, detail)
	}
	s.expectWarned(s.s3Name(folder), true)
	s.sh("GITHUB_STEP_SUMMARY=next lockd run --no-daemon -- terraform -chdir="+folder+" plan").
		Expect(0, unfinished, detail)
	if !strings.Contains(s.Read("next"), unfinished) {
		s.t.Error("the next job's summary does not tell of it")
	}
}

// canSeeExits reports whether the kernel tells how another process's child ended.
func canSeeExits(s *site) bool {
	p := s.sh("exec sleep 600")
	exit := process.WatchExit(p.Find("sleep"))
	defer exit.Close()
	p.KillTree()
	status, _ := exit.Status()
	return status != nil
}

func fatalError(s *site) {
	s.onS3(gated, "net")
	p := s.atGate("a", "cd net; exec lockd run -- "+apply+" 2>/dev/null")
	rig.Signal(s.t, p.Terraform(), syscall.SIGQUIT) // Go's runtime exits 2, as it does out of memory
	s.OpenGate("a")
	p.Expect(2)
	s.expectUnclean("exited with 2")
	// Of a detailed plan, the same code is no alarm.
	s.run("-- terraform -chdir=net plan -detailed-exitcode").Expect(2)
	s.expectEnd(s.s3Name("net"), lease.EndReleased)
}

func killedBelowScript(s *site) {
	s.onS3(gated, "net")
	p := s.atGate("a", "cd net; exec lockd run job -- sh -c '"+apply+"; exit 0'")
	rig.Kill(s.t, p.Terraform())
	p.Expect(0)
	s.expectEnd("job", lease.EndCrashed)
	s.run("job -- true").Expect(0, "the last apply on job "+unfinished, s.s3Name("net"))
	s.expectUnclean("signal 9")
}

// awaitSeen returns once a run has had time to look at its processes, which it does five times a second.
func (s *site) awaitSeen() { s.sh("sleep 1").Expect(0) }

func killedBelowWrapper(s *site) {
	s.onS3(gated, "net")
	s.Write("bin/terraform", "#!/bin/sh\n"+programs.Find(s.t, "terraform")+" \"$@\"\nexit 0\n")
	p := s.atGate("a", "cd net; exec lockd run -- ../bin/"+apply)
	s.awaitSeen()
	rig.Kill(s.t, p.Terraform())
	p.Expect(0)
	s.expectUnclean("died")
}

func killedByPath(s *site) {
	s.onS3(gated, "net")
	p := s.atGate("a",
		`cd net; REAL=$(command -v terraform) exec lockd run job -- sh -c '$REAL apply -auto-approve; exit 0'`)
	p.AwaitOutput("was started by its path")
	s.awaitSeen()
	rig.Kill(s.t, p.Terraform())
	p.Expect(0)
	s.expectEnd("job", lease.EndCrashed)
}

func erroredState(s *site) {
	var expired atomic.Bool
	minio := cluster.Proxy(rig.Must(url.Parse(s.minio.URL))(s.t))
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if expired.Load() && r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, "/state") {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		minio.ServeHTTP(w, r)
	}))
	s.t.Cleanup(front.Close)
	s.Write("net/main.tf", s.s3BackendAt("net/state", front.URL)+gated)
	s.Write("summary", "")
	p := s.atGate("a", "terraform -chdir=net init; "+
		"GITHUB_STEP_SUMMARY=$SITE/summary exec lockd run -- terraform -chdir=net apply -auto-approve")
	expired.Store(true)
	s.OpenGate("a")
	output := p.Expect(1, s.Path("net/errored.tfstate"), "about to be lost")
	s.expectUnclean("could not save its state")
	if !strings.Contains(s.Read("summary"), "errored.tfstate") {
		s.t.Error("the job's summary does not tell of the file")
	}

	expired.Store(false)
	_, advice, _ := strings.Cut(output, "push it: ")
	advice, _, _ = strings.Cut(advice, "\n")
	s.run("-- " + advice).Expect(0)
	s.expectListed(s.s3State("net"), "gated")
	// The file of an earlier run says nothing of a later one.
	s.sh("FAIL=1 lockd run -- terraform -chdir=net apply -auto-approve").Expect(1)
	s.expectEnd(s.s3Name("net"), lease.EndReleased)
}

// slowly starts an apply that is at work in a provider.
func (s *site) slowly() *rig.Process {
	s.withProvider()
	s.env = append(s.env, "TF_VAR_gate="+s.Path("a"))
	s.onS3(slowThings, "net")
	return s.applying("-- terraform -chdir=net apply -auto-approve", "a")
}

func (s *site) signalGroup(p *rig.Process, sig syscall.Signal) {
	s.t.Helper()
	err := syscall.Kill(-p.Process.Pid, sig)
	if err != nil {
		s.t.Fatal(err)
	}
}

func terminatedGroup(s *site) {
	p := s.slowly()
	s.signalGroup(p, syscall.SIGTERM)
	p.Expect(1)
	s.expectUnclean("providers died")
}

func secondInterrupt(s *site) {
	p := s.slowly()
	s.signalGroup(p, syscall.SIGINT)
	s.AwaitFile(p, "a.stopping")
	p.AwaitOutput("stopping the command gently")
	s.signalGroup(p, syscall.SIGINT)
	p.Expect(1, "Two interrupts")
	s.expectUnclean("a second signal")
}

func killedProvider(s *site) {
	p := s.slowly()
	s.awaitSeen()
	rig.Kill(s.t, p.Find("terraform-provider-slow"))
	p.Expect(1)
	if canSeeExits(s) {
		s.expectUnclean("a provider died")
	} else { // the limit that the docs state
		s.expectEnd(s.s3Name("net"), lease.EndReleased)
	}
}

func nestedCrash(s *site) {
	for outer, inner := range map[string]string{"joined": "joined", "nested": "other"} {
		s.run(outer + ` -- sh -c 'lockd run ` + inner + ` -- sh -c "kill -KILL \$\$"; exit 0'`).Expect(0)
		s.expectEnd(outer, lease.EndCrashed)
		s.run(outer+" -- true").Expect(0, unfinished)
	}
	s.run(`failed -- sh -c 'lockd run failed -- false; exit 0'`).Expect(0)
	s.expectEnd("failed", lease.EndReleased)
}

func nestedKilled(s *site) {
	s.onS3(gated, "net")
	p := s.atGate("a", "cd net; exec lockd run job --ttl 2s -- sh -c '"+apply+"; exit 0'")
	keeper := p.Keeper()
	front := rig.Must(process.Inspect(rig.Must(process.Inspect(keeper.PID))(s.t).Parent))(s.t).ID
	terraform := p.Terraform()
	rig.Signal(s.t, front, syscall.SIGSTOP)
	rig.Kill(s.t, keeper)
	rig.Kill(s.t, front)
	rig.Eventually(s.t, "the kernel to kill Terraform", func() bool { return !terraform.Alive() })
	s.OpenGate("a")
	p.Expect(0)
	s.expectEnd("job", lease.EndCrashed)
}

func markerRemoved(s *site) {
	s.onS3(gated, "net")
	p := s.atGate("a", "cd net; exec lockd run -- "+apply)
	lockFile := &s3.DeleteObjectInput{Bucket: &s.bucket, Key: new("net/state.tflock")}
	rig.Must(s.minio.Client.DeleteObject(s.t.Context(), lockFile))(s.t)
	s.OpenGate("a")
	p.Expect(123, "others were not kept out")
	s.expectEnd(s.s3Name("net"), lease.EndCrashed)
	s.run("-- terraform -chdir=net plan").Expect(0, unfinished)
}

func makesWords(s *site) {
	programs.Find(s.t, "make")
	s.Write("infra/terraform/Makefile", "plan:\n\ttrue\napply:\n\ttouch $$GATE.reached; sleep 600\n")
	s.atGate("a", "exec lockd run job --ttl 2s -- make -C infra/terraform plan apply").KillTree()
	s.run("job -- true").Expect(0, unfinished)
}

func orderlyFailure(s *site) {
	s.onS3(gated, "net")
	for _, command := range []string{"-- " + apply, "job -- " + apply, "job -- sh -c '" + apply + "'"} {
		s.expectSilentOn(s.sh("cd net; FAIL=1 lockd run "+command).Expect(1), unfinished)
		s.expectEnd(s.s3Name("net"), lease.EndReleased)
	}
	s.expectWarned("job", false)
	s.expectSilentOn(s.run("--no-daemon -- terraform -chdir=net plan").Expect(0), unfinished)
}

// crash kills an apply under the given start of a command line.
func (s *site) crash(gate, start string) {
	s.t.Helper()
	p := s.atGate(gate, start+apply)
	rig.Kill(s.t, p.Terraform())
	p.Expect(137)
}

func cleanApplyInScript(s *site) {
	s.onS3(gated, "net", "other")
	s.Write("local/main.tf", thing("a"))
	s.inLockd("stored", gated)
	for i, c := range []struct{ name, folder string }{{"job", "net"}, {s.s3Name("net"), "net"}, {"stored", "stored"}} {
		start := "cd " + c.folder + "; exec lockd run " + c.name + " -- "
		s.crash(fmt.Sprint("gate", i), start)
		s.sh(start+"sh -c 'terraform plan; FAIL=1 "+apply+"; exit 0'").Expect(0, unfinished)
		if c.name != "job" { // a name that is one state's is not made good by an apply on another
			s.sh(start + "sh -ec 'cd ../other; " + apply + "'").Expect(0)
			s.sh(start + "terraform -chdir=../other apply -auto-approve").Expect(0)
			s.sh(start + "terraform -chdir=../local apply -auto-approve").Expect(0)
		}
		s.sh(start + "terraform apply -help").Expect(0)
		s.sh(start + "sh -c '" + apply + " -refresh-only'").Expect(0)
		s.expectWarned(c.name, true)
		s.sh(start + "sh -c '" + apply + "; exit 3'").Expect(3)
		s.expectWarned(c.name, false)
	}
}

func stalePlan(s *site) {
	const warning = "this saved plan is older"
	s.onS3(gated, "net")
	s.inLockd("stored", gated)
	for i, start := range []string{"cd net; exec lockd run --no-daemon -- ", "cd stored; exec lockd run x -- "} {
		s.sh(start + "terraform plan -out old").Expect(0)
		s.crash(fmt.Sprint("gate", i), start)
		s.sh(start + "terraform plan -out new").Expect(0)
		// A download gives the file a new time. The applies only fail, which leaves the warning.
		s.sh("export FAIL=1; "+start+""+
			"sh -c 'cp old downloaded; touch -d tomorrow downloaded; terraform apply downloaded'").
			Expect(1, warning)
		s.expectSilentOn(s.sh("export FAIL=1; "+start+"terraform apply new").Expect(1), warning)
	}
	const start = "cd net; exec lockd run --no-daemon --ttl 2s -- "
	s.sh(start + "terraform plan -out old").Expect(0)
	s.atGate("lost", start+apply).KillTree()
	s.sh(start+"terraform apply old").Expect(0, unfinished, warning)
}

func otherWorkspace(s *site) {
	s.Write("main.tf", gated)
	p := s.atGate("a", "exec lockd run job -- sh -c 'TF_WORKSPACE=prod "+apply+"; GATE= TF_WORKSPACE=dev "+apply+"'")
	rig.Kill(s.t, p.Terraform())
	p.Expect(0, "Apply complete")
	s.expectEnd("job", lease.EndCrashed)
}
