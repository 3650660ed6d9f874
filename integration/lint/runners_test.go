package lint

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// repository is a folder to lint, and to run a pipeline's commands in.
type repository struct {
	t   *testing.T
	dir string
	// env is the environment of its commands. Of two values for a name, the later one counts.
	env []string
}

func (r *repository) write(name, content string) string {
	r.t.Helper()
	err := os.MkdirAll(filepath.Join(r.dir, filepath.Dir(name)), 0o700)
	if err != nil {
		r.t.Fatal(err)
	}
	return rig.WriteFile(r.t, r.dir, name, content)
}

// start leaves it to env(1) to find the program, on the PATH of the repository.
func (r *repository) start(args ...string) *rig.Process {
	cmd := exec.Command("env", args...)
	cmd.Dir, cmd.Env = r.dir, r.env
	return rig.Start(r.t, cmd)
}

func (r *repository) run(args ...string) string {
	r.t.Helper()
	return r.start(args...).Expect(0)
}

// runAsGitHub runs the steps of the job "apply", and returns their output.
func (r *repository) runAsGitHub(text string) (output string) {
	var workflow struct {
		Jobs map[string]struct {
			Steps []struct {
				Uses, Run, Shell string
				With             struct{ Timeout string }
			}
		}
	}
	decode(r.t, string(rig.Must(yaml.YAMLToJSON([]byte(text)))(r.t)), &workflow)
	r.env = append(r.env, "RUNNER_TEMP="+r.t.TempDir())
	for _, step := range workflow.Jobs["apply"].Steps {
		if step.Uses != "" {
			r.runAction(step.Uses, step.With.Timeout)
			continue
		}
		shell := strings.Replace(cmp.Or(step.Shell, "bash -e {0}"), "{0}", r.write("step.sh", step.Run), 1)
		output += r.run(strings.Fields(shell)...)
	}
	return output
}

var exportedVariable = regexp.MustCompile(`(?m)^(\w+)<<.*\n(.*)\n`)

// runAction runs an action of this project's with the lockd under test, and takes over its variables and its PATH.
func (r *repository) runAction(uses, timeout string) {
	folder := strings.TrimSuffix(strings.TrimPrefix(uses, "lockd/lockd/"), "@main")
	r.run("GITHUB_ENV="+r.write("env", ""), "GITHUB_PATH="+r.write("path", ""), "INPUT_VERSION=installed",
		"INPUT_TIMEOUT="+timeout, programs.Find(r.t, "node"), filepath.Join(rig.Root(), folder, "main.mjs"))
	for _, match := range exportedVariable.FindAllStringSubmatch(r.read("env"), -1) {
		r.env = append(r.env, match[1]+"="+match[2])
	}
	for dir := range strings.Lines(r.read("path")) {
		r.env = append(r.env, "PATH="+strings.TrimSpace(dir)+":"+strings.TrimSpace(r.run("printenv", "PATH")))
	}
	hasDeadline := slices.ContainsFunc(r.env, func(v string) bool { return strings.HasPrefix(v, "LOCKD_DEADLINE=") })
	if hasDeadline != (timeout != "") {
		r.t.Errorf("with the timeout %q, the action exported\n%s", timeout, r.read("env"))
	}
}

// runAsGitLab runs the scripts of the job "apply", each in a shell of its own, and returns their output.
func (r *repository) runAsGitLab(text string) string {
	var jobs map[string]struct {
		Extends     string
		Script      []string
		AfterScript []string `json:"after_script"`
	}
	decode(r.t, string(rig.Must(yaml.YAMLToJSON([]byte(text)))(r.t)), &jobs)
	r.env = append(r.env, "CI_JOB_TIMEOUT=3600", "TMPDIR="+r.t.TempDir())
	job := jobs["apply"]
	script := slices.Concat(jobs[job.Extends].Script, job.Script)
	return r.run("sh", "-ec", strings.Join(script, "\n")) + r.run("sh", "-ec", strings.Join(job.AfterScript, "\n"))
}
