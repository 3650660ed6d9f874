package pipelines

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

const (
	setupAction = "lockd/lockd/deploy/setup@v1.2.3"
	runAction   = "lockd/lockd/deploy/action@v1.2.3"
	tracking    = "RUNNER_TRACKING_ID=github_1"
)

type values = map[string]string

type step struct {
	Uses, Run, Shell string
	Dir              string `yaml:"working-directory"`
	Env, With        values
}

type workflow struct {
	Jobs map[string]struct{ Steps []step }
}

type action struct {
	Inputs map[string]struct{ Default string }
	Runs   struct {
		Main, Post string
		Steps      []step
	}
}

// job does with steps what GitHub's runner does, as its source has it.
type job struct {
	*site
	release release
	temp    string
	// added holds the lines of GITHUB_PATH, newest first.
	added   []string
	posts   []string
	started []*runningStep
}

func newJob(s *site) *job {
	j := &job{site: s, release: startRelease(s.t, ""), temp: s.t.TempDir()}
	s.install("node", programs.Find(s.t, "node"))
	s.env = append(s.env, "GITHUB_ACTIONS=true", "RUNNER_TEMP="+j.temp, "GITHUB_SERVER_URL="+j.release.server)
	return j
}

// runningStep writes to a pipe, which the runner stops reading soon after the step's first process has ended.
type runningStep struct {
	*rig.Process
	files  string
	reader *os.File
	log    chan string
}

// result is what a step has left.
type result struct {
	code    int
	log     string
	outputs values
}

func (j *job) spawn(dir string, env values, program string, args ...string) *runningStep {
	j.t.Helper()
	cmd := j.command(program, args...)
	cmd.Dir = j.Path(dir)
	cmd.Env = append(cmd.Env, tracking, "PATH="+strings.Join(append(slices.Clone(j.added), j.path), ":"))
	files := j.t.TempDir()
	for _, name := range []string{"GITHUB_PATH", "GITHUB_ENV", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY"} {
		cmd.Env = append(cmd.Env, name+"="+rig.WriteFile(j.t, files, name, ""))
	}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	reader, writer, err := os.Pipe()
	check(j.t, err)
	defer writer.Close()
	cmd.Stdout, cmd.Stderr = writer, writer
	running := &runningStep{rig.Start(j.t, cmd), files, reader, make(chan string, 1)}
	go func() {
		log, _ := io.ReadAll(reader) // a deadline ends it
		reader.Close()
		running.log <- string(log)
	}()
	j.started = append(j.started, running)
	return running
}

// begin starts a script, or one of lockd's actions.
func (j *job) begin(s step) *runningStep {
	j.t.Helper()
	if s.Uses != "" {
		return j.beginAction(s)
	}
	shells := values{"": "bash -e {0}", "bash": "bash --noprofile --norc -eo pipefail {0}", "sh": "sh -e {0}"}
	shell := cmp.Or(shells[s.Shell], s.Shell)
	script := rig.WriteFile(j.t, j.t.TempDir(), "step", s.Run)
	argv := strings.Fields(strings.Replace(shell, "{0}", script, 1))
	return j.spawn(s.Dir, s.Env, argv[0], argv[1:]...)
}

func (j *job) beginAction(s step) *runningStep {
	j.t.Helper()
	folder, ref, _ := strings.Cut(strings.TrimPrefix(s.Uses, "lockd/lockd/"), "@")
	folder = filepath.Join(rig.Root(), folder)
	a := fromYAML[action](j.t, read(j.t, filepath.Join(folder, "action.yml")))
	env := values{"GITHUB_ACTION_REF": ref, "GITHUB_ACTION_REPOSITORY": "lockd/lockd"}
	maps.Copy(env, s.Env)
	var expressions []string
	for name, declared := range a.Inputs {
		value := cmp.Or(s.With[name], declared.Default)
		expressions = append(expressions, "${{ inputs."+name+" }}", value)
		env["INPUT_"+strings.ToUpper(name)] = value
	}
	if a.Runs.Main != "" {
		j.posts = append(j.posts, filepath.Join(folder, a.Runs.Post))
		return j.spawn("", env, "node", filepath.Join(folder, a.Runs.Main))
	}
	inner, expand := a.Runs.Steps[0], strings.NewReplacer(expressions...).Replace
	for name, value := range inner.Env {
		inner.Env[name] = expand(value)
	}
	inner.Dir, inner.Env["GITHUB_ACTION_PATH"] = expand(inner.Dir), folder
	return j.begin(inner)
}

// finish waits for a step, and acts on the files that it has written.
func (j *job) finish(s *runningStep) result {
	j.t.Helper()
	code := s.ExitCode()
	_ = s.reader.SetReadDeadline(time.Now().Add(5 * time.Second)) // as a rule it is closed already
	log := <-s.log
	j.t.Logf("%q exited %d:\n%s", s.Args, code, log)
	for line := range strings.Lines(read(j.t, filepath.Join(s.files, "GITHUB_PATH"))) {
		j.addPath(strings.TrimSpace(line))
	}
	for name, value := range parseFile(read(j.t, filepath.Join(s.files, "GITHUB_ENV"))) {
		j.env = append(j.env, name+"="+value)
	}
	return result{code, log, parseFile(read(j.t, filepath.Join(s.files, "GITHUB_OUTPUT")))}
}

func (j *job) addPath(folder string) {
	others := slices.DeleteFunc(j.added, func(added string) bool { return added == folder })
	j.added = append([]string{folder}, others...)
}

var fileEntry = regexp.MustCompile(`^([^=<\n]+)(=|<<)(.*)\n`)

// parseFile reads entries of the forms NAME=VALUE and NAME<<DELIMITER.
func parseFile(text string) values {
	entries := values{}
	for {
		entry := fileEntry.FindStringSubmatch(text)
		if entry == nil {
			return entries
		}
		value := entry[3]
		text = text[len(entry[0]):]
		if entry[2] == "<<" {
			value, text, _ = strings.Cut(text, "\n"+entry[3]+"\n")
		}
		entries[entry[1]] = value
	}
}

// expect runs a step to its end.
func (j *job) expect(s step, code int, texts ...string) result {
	j.t.Helper()
	got := j.finish(j.begin(s))
	if got.code != code {
		j.t.Fatalf("the step exited %d, want %d", got.code, code)
	}
	for _, text := range texts {
		if !strings.Contains(got.log, text) {
			j.t.Fatalf("the step did not print %q", text)
		}
	}
	return got
}

// pass runs steps that must succeed. Other people's actions are stood in for.
func (j *job) pass(steps ...step) {
	j.t.Helper()
	for _, s := range steps {
		name, _, _ := strings.Cut(s.Uses, "@")
		switch name {
		case "actions/checkout":
		case "hashicorp/setup-terraform":
			j.setUpTool("terraform", s.With["terraform_wrapper"] != "false")
		case "opentofu/setup-opentofu":
			j.setUpTool("tofu", s.With["tofu_wrapper"] != "false")
		default:
			j.expect(s, 0)
		}
	}
}

// wrapper acts as those of setup-terraform and setup-opentofu do: it passes no signal on, sets the step's outputs, and
// takes the exit code 2 for success.
const wrapper = `#!/usr/bin/env node
const child = require("child_process").spawn(__filename + "-bin", process.argv.slice(2));
const outputs = { stdout: "", stderr: "" };
for (const name in outputs) {
  child[name].on("data", (data) => { outputs[name] += data; process[name].write(data); });
}
child.on("close", (exitcode) => {
  for (const [name, value] of Object.entries({ ...outputs, exitcode })) {
    require("fs").appendFileSync(process.env.GITHUB_OUTPUT, name + "<<END\n" + value + "\nEND\n");
  }
  process.exitCode = exitcode === 0 || exitcode === 2 ? 0 : 1;
});
`

func (j *job) setUpTool(tool string, wrapped bool) {
	j.tool = tool
	folder, name := j.t.TempDir(), tool
	if wrapped {
		rig.WriteFile(j.t, folder, tool, wrapper)
		name += "-bin"
	}
	program := rig.Must(filepath.EvalSymlinks(programs.Find(j.t, tool)))(j.t)
	// A symbolic link would leave the process under the program's own name.
	j.start("sh", "-c", `ln "$0" "$1" || cp "$0" "$1"`, program, filepath.Join(folder, name)).Expect(0)
	j.env = append(j.env, strings.ToUpper(tool)+"_CLI_PATH="+folder)
	j.addPath(folder)
}

// cancel sends the runner's first two signals to a step's first process. A shell waits out the first.
func (j *job) cancel(s *runningStep) {
	_ = s.Process.Process.Signal(syscall.SIGINT)
	_ = s.Process.Process.Signal(syscall.SIGTERM) // the first may have ended it
}

// end runs the post steps, kills what is left of the job, and returns the post steps' log.
func (j *job) end() (log string) {
	j.t.Helper()
	for _, script := range slices.Backward(j.posts) {
		post := j.finish(j.spawn("", nil, "node", script))
		if post.code != 0 {
			j.t.Errorf("the post step exited %d", post.code)
		}
		log += post.log
	}
	for _, s := range j.started {
		for _, id := range s.Tree() {
			environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", id.PID)) // it may have ended
			if strings.Contains(string(environ), tracking) {
				_ = id.Signal(syscall.SIGKILL) // likewise
			}
		}
	}
	return log
}
