package lint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// githubJobLimit is both the default of a job and the most that a GitHub-hosted runner allows.
const githubJobLimit = 360 * time.Minute

func isGitHub(root yamlfile.Node) bool {
	hasRunner := func(job yamlfile.Node) bool { return job.Get("runs-on").Exists() }
	jobs := root.Get("jobs")
	return jobs.IsMap() && (root.Get("on").Exists() || slices.ContainsFunc(jobs.Fields(), hasRunner)) || root.Get("runs", "steps").IsList()
}

// readGitHub reads a workflow or a composite action.
func (m *model) readGitHub(root yamlfile.Node) {
	workflow := scope{model: m, inCI: true, env: variables{}.withFields(root.Get("env")), cancel: githubCancellation(root)}
	workflow.readSteps(root.Get("runs", "steps"), word{})
	workflowShell := root.Get("defaults", "run", "shell")
	for _, job := range root.Get("jobs").Fields() {
		s := workflow.within(githubJobLimits(job)...)
		s.env = s.env.withFields(job.Get("container", "env")).withFields(job.Get("env"))
		s.cancel = cmp.Or(githubCancellation(job), s.cancel)
		shell := scalarWord(cmp.Or(job.Get("defaults", "run", "shell"), workflowShell))
		if strings.HasPrefix(job.Get("runs-on").Text(), "windows") {
			shell.text = cmp.Or(shell.text, "pwsh")
		} else if job.Get("container").Exists() {
			shell.text = cmp.Or(shell.text, "sh")
		}
		s.readSteps(job.Get("steps"), shell)
	}
}

func githubJobLimits(job yamlfile.Node) []limit {
	const name = "the job's timeout-minutes"
	own := numberLimit(name, job.Get("timeout-minutes"), time.Minute).orDefault(name, githubJobLimit, "")
	system, _, _ := strings.Cut(job.Get("runs-on").Text(), "-")
	if own.value > githubJobLimit && slices.Contains([]string{"ubuntu", "windows", "macos"}, system) {
		return []limit{own, limit{}.orDefault("a hosted runner's maximum", githubJobLimit, "unless the runner is your own")}
	}
	return []limit{own}
}

// githubCancellation reads the concurrency of a workflow or a job.
func githubCancellation(owner yamlfile.Node) *cancellation {
	setting, group := owner.Get("concurrency", "cancel-in-progress"), owner.Get("concurrency", "group").Text()
	// A group that is named after the run or its commit may never have a second member.
	mayBeAlone := slices.ContainsFunc([]string{"github.run_id", "github.run_number", "github.sha"},
		func(unique string) bool { return strings.Contains(group, unique) })
	if value := strings.Trim(setting.Text(), "${} "); !strings.EqualFold(value, "true") || mayBeAlone {
		return nil
	}
	return &cancellation{setting, setting, fix{"Set `cancel-in-progress: false`, so that a newer run waits its turn.",
		[]edit{replace(scalarWord(setting).at, "false")}}}
}

func (s scope) readSteps(steps yamlfile.Node, defaultShell word) {
	for _, step := range steps.Items() {
		inner := s.within(numberLimit("the step's timeout-minutes", step.Get("timeout-minutes"), time.Minute))
		inner.step, inner.env = step, s.env.withFields(step.Get("env"))
		body := step.Get("run")
		if !body.Exists() {
			inner.readAction(step)
			continue
		}
		shell := defaultShell
		if own := step.Get("shell"); own.Exists() {
			shell = scalarWord(own)
		}
		inner.readRunStep(step, shell.shortOnly())
		for _, name := range limitVariables {
			if strings.Contains(body.Text(), "GITHUB_ENV") && strings.Contains(body.Text(), name+"=") {
				s.env = s.env.withUnknown(name, body)
			}
		}
	}
}

func (s scope) readRunStep(step yamlfile.Node, shell word) {
	body := scalarWord(step.Get("run"))
	command := ""
	switch shell.text {
	case "":
		command = "bash -e {0}"
	case "bash":
		command = "bash --noprofile --norc -eo pipefail {0}"
	case "sh":
		command = "sh -e {0}"
	case "pwsh", "powershell", "cmd":
		s.readScript(false, body) // plain commands look the same; anything else is reported as not checked
		return
	}
	s.signal = signalOpen
	s.wrapScript = func(prefix string) edit { return setField(step, "shell", prefix+cmp.Or(command, shell.text)) }
	switch {
	case command != "":
		s.readScript(false, body)
	case isExpression(shell.text) && !strings.Contains(shell.text, "{0}"):
		s.signal = signalForAll
		s.readScript(false, body)
	default:
		s.stepScript = body
		s.readCommand(fields(shell))
	}
}
