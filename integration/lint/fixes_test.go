// Package lint tests that the linter's fixes, pasted as printed, give pipelines that are clean, valid and run.
package lint

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/offline"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(offline.Main(m)) }

const (
	workflowFile, gitlabFile, manifestFile = ".github/workflows/apply.yml", ".gitlab-ci.yml", "manifest.yaml"

	// stack shows how Terraform was started. lockd gives it -lock=false, since it holds the lock itself.
	stack = `terraform {
  backend "s3" {
    bucket                      = %q
    key                         = "state"
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    use_lockfile                = true
  }
}
resource "terraform_data" "a" {
  provisioner "local-exec" {
    command = "tr '\\0' ' ' </proc/$PPID/cmdline"
  }
}
`
	makefile = "deploy:\n\tterraform apply -auto-approve\n"
	job      = "on: push\njobs:\n  apply:\n    runs-on: ubuntu-latest\n"
	jobOf30  = job + "    timeout-minutes: 30\n    steps:\n"
)

// mistake is a file with a finding of one rule.
type mistake struct {
	rule, file, content string
	// unlocked takes the locking out of the stack.
	unlocked bool
}

// mistakes adds to each rule's own bad example the other shapes that its fix has.
var mistakes = map[string]mistake{
	"several steps": {rule: "hard-timeout-only", content: jobOf30 +
		"      - run: terraform plan -lock-timeout=25m\n      - run: make deploy | cat\n"},
	"a step's limit": {rule: "hard-timeout-only", content: job +
		"    steps:\n      - run: make deploy; echo done\n        timeout-minutes: 10\n"},
	"timeout that kills": {rule: "hard-timeout-only", content: job +
		"    steps:\n      - run: timeout -s KILL 10m terraform apply -auto-approve\n"},
	"GitLab": {rule: "hard-timeout-only", file: gitlabFile, content: "apply:\n  timeout: 1h\n  script: make deploy\n"},
	"GitLab template": {rule: "hard-timeout-only", file: gitlabFile,
		content: ".deploy:\n  script:\n    - make deploy\napply:\n  extends: .deploy\n  timeout: 1h\n"},
	"after_script": {rule: "hard-timeout-only", file: gitlabFile,
		content: "apply:\n  script: [echo]\n  after_script:\n    - make deploy\n"},
	"timeouts that add up": {rule: "timeout-not-nested", content: jobOf30 +
		"      - run: exec lockd run --timeout 27m -- terraform plan\n      - run: exec lockd run " +
		"--timeout 27m -- make deploy\n"},
	"lockd's timeouts": {rule: "timeout-not-nested", content: jobOf30 +
		"      - run: exec lockd run --soft-timeout 40m --timeout 45m -- make deploy\n"},
	"timeout around make": {rule: "timeout-signals-twice", content: job +
		"    steps:\n      - run: timeout 20m make deploy\n"},
	"no unit": {rule: "command-cannot-start", content: job +
		"    steps:\n      - run: exec lockd run --timeout 900 -- make deploy\n"},
	"no dashes": {rule: "command-cannot-start", content: job +
		"    steps:\n      - run: exec lockd run make deploy\n"},
	"a pipe": {rule: "signal-not-delivered", content: job +
		"    steps:\n      - run: lockd run -- make deploy | cat\n"},
	"backend with no lock": {rule: "state-not-locked", content: job + "    steps:\n      - run: make deploy\n",
		unlocked: true},
}

func TestEachFixIsCleanValidAndRuns(t *testing.T) {
	programs.Find(t, "terraform")
	s3 := cluster.StartMinIO(t)
	var rules []struct{ Rule, Bad string }
	decode(t, rig.Start(t, exec.Command(rig.Binary(t), "explain", "--json")).Expect(0), &rules)
	for _, r := range rules {
		m := mistake{rule: r.Rule, content: r.Bad}
		if strings.HasPrefix(r.Bad, "apiVersion") {
			m.file = manifestFile
		}
		if r.Rule != "ignore-invalid" { // only its author knows what the comment was to say
			t.Run(r.Rule, func(t *testing.T) { m.mendAndRun(t, s3) })
		}
	}
	for title, m := range mistakes {
		t.Run(title, func(t *testing.T) { m.mendAndRun(t, s3) })
	}
}

func (m mistake) mendAndRun(t *testing.T, s3 *cluster.MinIO) {
	t.Parallel()
	if m.file == "" {
		m.file = workflowFile
	}
	r := &repository{t: t, dir: t.TempDir(), env: rig.Env(t, slices.Concat(offline.Env(t), s3.Env())...)}
	code := fmt.Sprintf(stack, s3.NewBucket(t))
	if m.unlocked {
		code = strings.Replace(code, "use_lockfile ", "# use_lockfile", 1)
	}
	// A matrix's example has this folder.
	for name, content := range map[string]string{
		".git/HEAD": "", "main.tf": code, "network/main.tf": code, "Makefile": makefile, m.file: m.content,
	} {
		r.write(name, content)
	}

	findings := r.lint(1)
	if !slices.ContainsFunc(findings, func(f finding) bool { return f.Rule == m.rule }) {
		t.Fatalf("got %+v, want a finding of %s", findings, m.rule)
	}
	r.paste(findings[0])
	left := r.lint(0)
	if len(left) > 0 {
		t.Fatalf("the fix leaves %+v", left)
	}
	if m.file == manifestFile {
		return
	}

	mended := r.read(m.file)
	if strings.Contains(mended, "prod/network") {
		r.env = append(r.env, "LOCKD_ADDR="+rig.StartDaemon(t, rig.DaemonOptions{}).Addr)
	}
	folder := "."
	if strings.Contains(mended, "matrix.stack") {
		folder = "network"
	}
	r.run("terraform", "-chdir="+folder, "init")
	var output string
	if m.file == gitlabFile {
		output = r.runAsGitLab(mended)
	} else {
		r.run(programs.Find(t, "actionlint"), "-shellcheck=", "-pyflakes=")
		output = r.runAsGitHub(strings.ReplaceAll(mended, "${{ matrix.stack }}", folder))
	}
	if !strings.Contains(output, "Apply complete") && !strings.Contains(output, "Plan: 1 to add") {
		t.Errorf("Terraform did not run:\n%s", output)
	}
	if strings.Contains(output, "-lock=false") != strings.Contains(mended, "lockd") {
		t.Errorf("lockd must hold the lock if the file names it, and only then:\n%s\n%s", mended, output)
	}
}

type finding struct {
	Rule, File string
	Patch      []struct {
		Line int
		Text string
	}
}

func (r *repository) lint(code int) []finding {
	r.t.Helper()
	var report struct{ Findings []finding }
	decode(r.t, r.start(rig.Binary(r.t), "lint", "--json").Expect(code), &report)
	return report.Findings
}

func (r *repository) paste(f finding) {
	lines := strings.Split(r.read(f.File), "\n")
	for _, replacement := range f.Patch {
		lines[replacement.Line-1] = replacement.Text
	}
	r.write(f.File, strings.Join(lines, "\n"))
}

func (r *repository) read(name string) string {
	return string(rig.Must(os.ReadFile(filepath.Join(r.dir, name)))(r.t))
}

func decode[T any](t *testing.T, text string, into *T) {
	t.Helper()
	err := json.Unmarshal([]byte(text), into)
	if err != nil {
		t.Fatalf("%v\n%s", err, text)
	}
}
