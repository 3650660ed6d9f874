package pipelines

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

var (
	setup          = step{Uses: setupAction}
	setupTerraform = step{Uses: "hashicorp/setup-terraform@v3"}
	bareTerraform  = step{Uses: "hashicorp/setup-terraform@v3", With: values{"terraform_wrapper": "false"}}
	setupTofu      = step{Uses: "opentofu/setup-opentofu@v1"}
	initialise     = step{Run: "terraform init"}
	apply          = step{Run: "terraform apply -auto-approve\ntouch went-on"}
)

func TestKilledToolFailsTheJobAndFreesTheLock(t *testing.T) {
	t.Parallel()
	minio := cluster.StartMinIO(t)
	example := strings.ReplaceAll(shipped(t, "deploy/setup/example.yml"), "@main", "@v1.2.3")
	for title, steps := range map[string][]step{
		"the example":             fromYAML[workflow](t, example).Jobs["apply"].Steps,
		"after setup-terraform":   {setupTerraform, setup, {Shell: "sh", Run: "terraform init\n" + apply.Run}},
		"before setup-opentofu":   {setup, setupTofu, {Run: "tofu init; tofu apply -auto-approve"}},
		"a later step is no bash": {setup, bareTerraform, initialise, {Shell: "sh", Run: apply.Run}},
		"the run action with no name": {
			setup, setupTerraform, {Uses: runAction, With: values{"run": "terraform init\n" + apply.Run}},
		},
	} {
		t.Run(title, func(t *testing.T) {
			j := newJob(newSite(t).onS3(minio))
			last := len(steps) - 1
			j.pass(steps[:last]...)
			applying := j.begin(steps[last])
			defer j.finish(applying)
			defer applying.KillTree()
			j.expectKillFreesLock(applying.Process)
		})
	}
}

func TestWrapperKeepsItsOutputs(t *testing.T) {
	j := newJob(newSite(t).onS3(cluster.StartMinIO(t)))
	j.pass(setup, setupTerraform, initialise)
	plan := j.expect(step{Run: "command -v terraform; terraform plan -detailed-exitcode"}, 0, "shims/terraform")
	if plan.outputs["exitcode"] != "2" || !strings.Contains(plan.outputs["stdout"], "2 to add") {
		t.Errorf("a plan with changes has the outputs %q", plan.outputs)
	}
	failed := j.expect(step{Run: "terraform plan -var missing=1"}, 1)
	if failed.outputs["exitcode"] != "1" || !strings.Contains(failed.outputs["stderr"], "undeclared variable") {
		t.Errorf("a plan that fails has the outputs %q", failed.outputs)
	}
	log := j.end()
	if log != "" {
		t.Errorf("the post step of a quiet job says %q", log)
	}
}

func TestJobThatIsStopped(t *testing.T) {
	t.Parallel()
	minio := cluster.StartMinIO(t)
	begin := func(t *testing.T, last step) (*job, *runningStep) {
		j := newJob(newSite(t).onS3(minio))
		j.pass(setup, setupTerraform, initialise)
		return j, j.begin(last)
	}

	t.Run("by the death of its shell", func(t *testing.T) {
		j, applying := begin(t, apply)
		j.awaitGate(applying.Process)
		j.cancel(applying)
		j.finish(applying)
		applying.AwaitGone()
		j.expectGentleEnd()
	})

	// The runner ends only `docker exec` there.
	underRun := step{Uses: runAction, With: values{"run": apply.Run}}
	for title, last := range map[string]step{"a shim": apply, "a run": underRun} {
		t.Run("in a container, under "+title, func(t *testing.T) {
			j, applying := begin(t, last)
			j.awaitGate(applying.Process)
			log := j.end()
			if strings.Count(log, "Waiting for a run") != 1 {
				t.Errorf("the post step says %q, want it to wait for one run", log)
			}
			log = j.finish(applying).log
			if strings.Count(log, "Interrupt received") != 1 || strings.Contains(log, "Two interrupts") {
				t.Error("Terraform does not report exactly one signal")
			}
			j.expectGentleEnd()
		})
	}

	t.Run("waits for a slow stop, and for no other job", func(t *testing.T) {
		j, applying := begin(t, apply)
		terraform := j.toolOf(applying.Process)
		other := j.spawn("", values{"LOCKD_SETUP_JOB": "another"}, rig.Binary(t), "run", "--", "sleep", "600")
		other.Find("sleep")
		check(t, terraform.Signal(syscall.SIGSTOP))
		post := j.start("node", j.posts[0])
		post.AwaitOutput("Waiting for a run")
		_ = terraform.Signal(syscall.SIGCONT) // lockd may have woken it
		post.Expect(0)
		if terraform.Alive() || other.Ended() {
			t.Errorf("Terraform is alive: %v; the other job has ended: %v", terraform.Alive(), other.Ended())
		}
		j.expectGentleEnd()
	})
}

func TestTimeoutsCoverTheWholeJob(t *testing.T) {
	j := newJob(newSite(t))
	j.install("terraform", j.Write("bin/terraform", "#!/bin/sh\nexec sleep 600\n"))
	before := time.Now()
	j.pass(step{Uses: setupAction, With: values{"soft-timeout": "3s", "timeout": "1h"}})
	printed := j.expect(step{Run: `printf %s "$LOCKD_DEADLINE"`}, 0).log
	start := rig.Must(time.Parse(time.RFC3339, printed))(t).Add(-time.Hour)
	if start.Before(before) || start.After(time.Now()) {
		t.Errorf("the deadline is %s, which is not an hour after the action ran", printed)
	}
	first := j.finish(j.begin(apply))
	if first.code != 124 && first.code != 75 { // on a busy machine the time is up before it starts
		t.Errorf("an apply that outlasts the soft timeout exited %d", first.code)
	}
	// The time is used up, so this one does not get 3 seconds of its own.
	j.Write("bin/terraform", "#!/bin/sh\ntouch started\n")
	j.expect(apply, 75, "the soft deadline passed")
	if rig.Exists(j.Path("started")) {
		t.Error("an apply started after the soft timeout")
	}
}

func TestBashHook(t *testing.T) {
	j := newJob(newSite(t))
	j.Write("own hook", "own=read\n")
	j.env = append(j.env, "OWN="+j.Dir, "BASH_ENV=$OWN/own hook")
	j.pass(setup, setup)
	j.expect(step{Shell: "bash -eu {0}", Run: "echo $own; command -v terraform || echo none"}, 0, "read\nnone\n")

	j.addPath(filepath.Dir(j.Write("manager/terraform", "#!/bin/bash\necho found $(command -v terraform)\n")))
	if !strings.Contains(j.end(), "::warning title=lockd::"+j.Path("manager/terraform")+" was installed after lockd") {
		t.Error("the post step does not warn of a tool that hides its shim")
	}
	// A version manager in bash must not find the shim again, even where no bash has run in the step before it.
	found := "found " + j.Path("manager/terraform")
	j.expect(step{Run: "command -v terraform; terraform version"}, 0, "shims/terraform\n"+found)
	j.expect(step{Shell: "sh", Run: "command -v terraform; terraform version"}, 0, "shims/terraform\n"+found)
}

func TestInstall(t *testing.T) {
	t.Parallel()
	good, forged := startRelease(t, ""), startRelease(t, wrongSum)
	for title, c := range map[string]struct {
		ref       string
		with, env values
		fault     string
	}{
		"a version":         {ref: "main", with: values{"version": "1.2.3"}},
		"a pinned checksum": {with: values{"sha256": strings.ToUpper(good.sha256) + "\n"}},
		"a URL":             {ref: "main", with: values{"url": good.archiveURL, "sha256": good.sha256}},
		"the installed one": {
			with: values{"version": "installed"}, env: values{"PATH": filepath.Dir(rig.Binary(t))},
		},
		"a forged release":  {env: values{"GITHUB_SERVER_URL": forged.server}, fault: "and should be " + wrongSum},
		"a wrong pin":       {with: values{"sha256": wrongSum}, fault: "and should be " + wrongSum},
		"a forged URL":      {with: values{"url": good.archiveURL, "sha256": wrongSum}, fault: "and should be"},
		"a URL alone":       {with: values{"url": good.archiveURL}, fault: "needs the input sha256"},
		"a missing release": {with: values{"version": "v9.9.9"}, fault: "v9.9.9/SHA256SUMS answered with status 404"},
		"no exact version":  {with: values{"version": "latest\n::notice::x"}, fault: `it is "latest%0A::notice::x"`},
		"none installed":    {with: values{"version": "installed"}, fault: "lockd is not on PATH"},
		"no release, no Go": {ref: "v9.9.9", env: values{"PATH": "/nowhere"}, fault: "no Go to build it with"},
		"a bare number":     {with: values{"timeout": "20"}, fault: "--timeout"},
		"swapped timeouts":  {with: values{"soft-timeout": "20m", "timeout": "15m"}, fault: "not before the hard"},
	} {
		t.Run(title, func(t *testing.T) {
			j := newJob(newSite(t))
			s := step{Uses: setupAction, With: c.with, Env: c.env}
			if c.ref != "" {
				s.Uses = strings.Replace(s.Uses, "v1.2.3", c.ref, 1)
			}
			if c.fault == "" {
				j.pass(s, step{Run: "lockd version"})
				return
			}
			j.expect(s, 1, "::error title=lockd::", c.fault)
			j.expect(step{Run: "lockd version"}, 127)
			j.end()
		})
	}
}

func TestInstallWithoutCurl(t *testing.T) {
	s := newSite(t)
	s.path = t.TempDir()
	s.install("tar", programs.Find(t, "tar"))
	s.install("gzip", programs.Find(t, "gzip"))
	newJob(s).pass(setup, step{Run: "lockd version"})
}

func TestBranchIsBuiltWithGo(t *testing.T) {
	j := newJob(newSite(t))
	// It has this user's caches, and the settings of a job that builds for another system.
	j.env = append(append(j.env, os.Environ()...), "GOOS=windows", "GOFLAGS=-mod=vendor")
	j.path += ":" + os.Getenv("PATH")
	building := j.begin(step{Uses: "lockd/lockd/deploy/setup@main"})
	for !building.Ended() { // with a cold cache it takes longer than any other wait may
		time.Sleep(100 * time.Millisecond)
	}
	j.finish(building)
	j.expect(step{Run: "command -v lockd; lockd --version"}, 0, j.temp, "main")
}

func TestSetupExamplePassesTheLinters(t *testing.T) {
	s := newSite(t)
	// actionlint checks an action, and the inputs that it is given, only if it is in the workflow's own repository.
	s.Write(".git/HEAD", "")
	check(t, os.CopyFS(s.Path("setup"), os.DirFS(filepath.Join(rig.Root(), "deploy/setup"))))
	example := shipped(t, "deploy/setup/example.yml")
	local := strings.Replace(example, "lockd/lockd/deploy/setup@main", "./setup", 1)
	s.Write(".github/workflows/apply.yml", local)
	s.start("actionlint").Expect(0)
	s.Write(".github/workflows/apply.yml", strings.Replace(local, "soft-timeout", "soft", 1))
	s.start("actionlint").Expect(1, `input "soft" is not defined`)

	s.start(rig.Binary(t), "lint", s.Write("apply.yml", example)).Expect(0, "0 errors, 0 warnings")
}
