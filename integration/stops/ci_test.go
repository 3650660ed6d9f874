package stops

import (
	"cmp"
	"encoding/json"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

func shipped(t *testing.T, file string) string {
	t.Helper()
	return string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), file)))(t))
}

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	err := yaml.Unmarshal([]byte(text), &value)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

type step struct {
	Run, Shell string
	Dir        string `yaml:"working-directory"`
	Env, With  map[string]string
}

type workflow struct {
	Jobs map[string]struct{ Steps []step }
}

// startStep does what GitHub's runner does: it saves the script, and puts its path in place of the shell's {0}.
func (w *workspace) startStep(s step) *rig.Process {
	w.t.Helper()
	if s.Shell == "bash" {
		s.Shell = "bash --noprofile --norc -eo pipefail {0}"
	}
	argv := strings.Fields(strings.Replace(s.Shell, "{0}", w.write("step.sh", s.Run), 1))
	cmd := w.command(argv[0], argv[1:]...)
	cmd.Dir = w.path(s.Dir)
	cmd.Env = append(cmd.Env, "GITHUB_ACTIONS=true", "RUNNER_TEMP="+w.t.TempDir(),
		"GITHUB_ACTION_PATH="+filepath.Join(rig.Root(), "deploy/action"))
	for variable, value := range s.Env {
		cmd.Env = append(cmd.Env, variable+"="+value)
	}
	return rig.Start(w.t, cmd)
}

type inputs = map[string]string

// startAction runs the action's step as action.yml has it.
func (w *workspace) startAction(with inputs) *rig.Process {
	w.t.Helper()
	action := fromYAML[struct {
		Inputs map[string]struct{ Default string }
		Runs   struct{ Steps []step }
	}](w.t, shipped(w.t, "deploy/action/action.yml"))
	expression := regexp.MustCompile(`\$\{\{ inputs\.([a-z-]+) \}\}`)
	expand := func(text string) string {
		return expression.ReplaceAllStringFunc(text, func(found string) string {
			input := expression.FindStringSubmatch(found)[1]
			declared, ok := action.Inputs[input]
			if !ok {
				w.t.Errorf("the action uses the input %s, which it does not declare", input)
			}
			return cmp.Or(with[input], declared.Default)
		})
	}
	s := action.Runs.Steps[0]
	s.Run, s.Dir = expand(s.Run), expand(s.Dir)
	for variable, value := range s.Env {
		s.Env[variable] = expand(value)
	}
	return w.startStep(s)
}

// withMirror lets a script run terraform init itself, which takes the provider from a folder.
func (w *workspace) withMirror() *workspace {
	w.t.Helper()
	programs.Find(w.t, "terraform")
	w.write("things.tf", backend+things)
	w.env = append(w.env, "TF_CLI_ARGS_init=-plugin-dir="+rig.Plugins(w.t))
	return w
}

func expectLimits(t *testing.T, l lease.Lease, soft, hard time.Duration) {
	t.Helper()
	gotSoft, gotHard := l.SoftDeadline.Sub(l.AcquiredAt), l.Deadline.Sub(l.AcquiredAt)
	if gotSoft != soft || gotHard != hard {
		t.Errorf("the limits are %v and %v, want %v and %v", gotSoft, gotHard, soft, hard)
	}
}

func TestActionExampleStopsGentlyWhenCancelled(t *testing.T) {
	w := newWorkspace(t, "").withMirror()
	with := fromYAML[workflow](t, shipped(t, "deploy/action/example.yml")).Jobs["apply"].Steps[1].With
	maps.Copy(with, inputs{"addr": w.Addr, "token": "", "working-directory": "."})
	step := w.atGate(w.startAction(with))
	expectLimits(t, w.AwaitHolder(name), 15*time.Minute, 20*time.Minute)
	w.cancelAsGitHub(step)
	w.expectGentleStop()
	expectOneSignal(t, step.Output())
}

func TestActionInputs(t *testing.T) {
	w := newWorkspace(t, "")
	const odd = "prod/it's \"$(touch pasted)\"; `touch pasted`"
	w.write("a folder/here", "")
	w.env = append(w.env, "LOCKD_ADDR=overridden", "LOCKD_SOFT_TIMEOUT=1m")
	w.startAction(inputs{
		"name": odd, "reason": odd, "operation": "plan", "shared": "true",
		"timeout-minutes": "1.5", "wait-minutes": "0",
		"addr": w.Addr, "working-directory": "a folder",
		"run": "test -e here\nif env | grep ACTION_INPUT; then exit 1; fi\nlockd status\nexit 7",
	}).Expect(7, odd)
	ended := w.AwaitFree(odd)
	if ended.Reason != odd || ended.Operation != "plan" || !ended.Shared || w.has("a folder/pasted") {
		t.Errorf("the lease was %+v; an input ran as code: %v", ended, w.has("a folder/pasted"))
	}
	expectLimits(t, ended.Lease, time.Minute, 90*time.Second)

	w.env = nil
	for _, c := range []struct {
		with inputs
		code int
		says string
	}{
		{inputs{"run": "false | cat\necho went on"}, 1, ""},
		{inputs{"run": "sleep 600", "soft-timeout-minutes": "0.05"},
			124, "::warning title=lockd::the soft timeout has come"},
		{inputs{"run": "trap '' INT; sleep 600", "soft-timeout-minutes": "0.05", "grace-minutes": ".001"},
			137, "the grace has ended"},
		{inputs{"name": "", "run": `test -z "$LOCKD_LEASE_NAME"; exit 7`}, 7, ""},
		{inputs{"run": ""}, 125, "::error title=lockd::the input run is missing"},
		{inputs{"timeout-minutes": "20m"}, 125, "timeout-minutes must be a number with no unit"},
		{inputs{"soft-timeout-minutes": "20", "timeout-minutes": "20"}, 125, "is not before the hard one"},
		{inputs{"shared": "perhaps"}, 125, "--shared"},
	} {
		with := inputs{"name": name, "run": "true"}
		maps.Copy(with, c.with)
		w.startAction(with).Expect(c.code, c.says)
	}
}

func TestShippedFilesPassTheLinters(t *testing.T) {
	w := newWorkspace(t, "")
	// actionlint checks an action, and the inputs that it is given, only if it is in the workflow's own repository.
	w.write(".git/HEAD", "")
	w.write("action/action.yml", shipped(t, "deploy/action/action.yml"))
	original := shipped(t, "deploy/action/example.yml")
	example := strings.Replace(original, "lockd/lockd/deploy/action@main", "./action", 1)
	actionlint := func(workflow string) *rig.Process {
		w.write(".github/workflows/apply.yml", workflow)
		return rig.Start(t, w.command(programs.Find(t, "actionlint")))
	}
	actionlint(example).Expect(0)
	actionlint(strings.Replace(example, "soft-timeout-minutes", "soft-timeout", 1)).
		Expect(1, `input "soft-timeout" is not defined`)

	jobLimits := map[string]string{
		"deploy/action/example.yml":         "25",
		"deploy/gitlab/lockd.gitlab-ci.yml": "25m",
	}
	for file, jobLimit := range jobLimits {
		copied := filepath.Base(file)
		w.write(copied, shipped(t, file))
		w.sh("lockd lint " + copied).Expect(0)
		w.write(copied, strings.Replace(shipped(t, file), jobLimit, strings.Replace(jobLimit, "25", "18", 1), 1))
		w.sh("lockd lint " + copied).Expect(1)
	}
}

func TestLintersShellFixStopsGently(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	lines := strings.Split(`on: push
jobs:
  apply:
    runs-on: self-hosted
    timeout-minutes: 25
    steps:
      - run: |
          lockd run prod/network --timeout 20m -- terraform apply -auto-approve | tee log
          echo done`, "\n")
	w.write("apply.yml", strings.Join(lines, "\n"))
	var report struct {
		Findings []struct {
			Patch []struct {
				Line int
				Text string
			}
		}
	}
	err := json.Unmarshal([]byte(w.sh("lockd lint --format json apply.yml").Expect(1)), &report)
	if err != nil {
		t.Fatal(err)
	}
	for _, replacement := range report.Findings[0].Patch {
		lines[replacement.Line-1] = replacement.Text
	}
	fixed := fromYAML[workflow](t, strings.Join(lines, "\n")).Jobs["apply"].Steps[0]
	want := "lockd run prod/network --timeout 20m -- bash -e {0}"
	if fixed.Shell != want {
		t.Fatalf("the fix sets the shell %q, want %q", fixed.Shell, want)
	}
	step := w.atGate(w.startStep(fixed))
	w.cancelAsGitHub(step)
	w.expectGentleStop()
	expectOneSignal(t, w.read("log"))
}

func TestGitLabSnippet(t *testing.T) {
	w := newWorkspace(t, "").withMirror()
	jobs := fromYAML[map[string]struct {
		Extends   string
		Variables map[string]string
		Script    []string
	}](t, shipped(t, "deploy/gitlab/lockd.gitlab-ci.yml"))
	for variable, value := range jobs[jobs["apply"].Extends].Variables {
		w.env = append(w.env, variable+"="+value)
	}
	job := w.atGate(w.sh("set -e\n" + strings.Join(jobs["apply"].Script, "\n")))
	expectLimits(t, w.AwaitHolder(name), 15*time.Minute, 20*time.Minute)
	w.cancel()
	w.expectGentleStop()
	expectOneSignal(t, job.Output())
	if job.ExitCode() == 0 {
		t.Error("the stopped job passed")
	}
}
