package lint

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// githubJobLimit is both the default of a job and the most that a GitHub-hosted runner allows.
const githubJobLimit = 360 * time.Minute

func isGitHub(root node) bool {
	hasRunner := func(job node) bool { return job.Get("runs-on").Exists() }
	jobs := root.Get("jobs")
	isWorkflow := jobs.IsMap() && (root.Get("on").Exists() || slices.ContainsFunc(jobs.Fields(), hasRunner))
	return isWorkflow || root.Get("runs", "steps").IsList()
}

// readGitHub reads a workflow once for each event that starts it, or a composite action as if from an unknown caller.
// called means that the file's callers are known and are read too, so no unknown caller is assumed.
func (m *model) readGitHub(root node, called bool) {
	s := scope{model: m, dir: workspace}
	for _, c := range githubEvents(root) {
		switch {
		case called && c.event == "":
		case root.Get("jobs").Exists():
			s.readWorkflow(root, c)
		default:
			s.job = &job{node: root}
			s.readSteps(root.Get("runs", "steps"), c, stepDefaults{})
		}
	}
}

func (s scope) readWorkflow(root node, c githubContext) {
	s.env = (*variables)(nil).with("GITHUB_WORKSPACE", word{text: workspace})
	s = s.withEnv(root.Get("env"), c)
	s = s.cancelledBy(s.githubCancellation(root))
	skipped := map[string]bool{}
	for _, definition := range root.Get("jobs").Fields() {
		withinBudget := s.countCommand(definition.keySpan())
		if withinBudget && !s.isSkipped(root.Get("jobs"), definition, skipped) {
			s.readJob(root, definition, c)
		}
	}
}

// isSkipped reports whether a job surely does not run, for its own condition or that of a job that it needs.
func (s scope) isSkipped(jobs, definition node, skipped map[string]bool) bool {
	verdict, seen := skipped[definition.Key()]
	if seen {
		return verdict
	}
	skipped[definition.Key()] = false // ends a loop of needs
	condition := definition.Get("if")
	verdict = s.holds(condition) == no
	if !containsAny(condition.Text(), "always(", "cancelled(", "failure(") {
		for _, needed := range definition.Get("needs").oneOrMany() {
			verdict = verdict || s.isSkipped(jobs, jobs.Get(needed.Text()), skipped)
		}
	}
	skipped[definition.Key()] = verdict
	return verdict
}

// withEnv returns the scope with the variables of an env section, and with c for its expressions.
func (s scope) withEnv(section node, c githubContext) scope {
	s.context = c.with(s.env)
	s.env = s.env.withFields(section, s.value)
	s.context = c.with(s.env)
	return s
}

// value returns a field with its expressions filled in.
func (s scope) value(field node) word { return s.fill(scalarWord(field).unlessTooLong()) }

func (s scope) readJob(root, definition node, c githubContext) {
	c.matrix = definition.Get("strategy", "matrix")
	s.context = c.with(s.env)
	s = s.cancelledBy(s.githubCancellation(definition)).cancelledBy(s.failFast(definition))
	if definition.Get("uses").Exists() {
		s.readCalledWorkflow(definition, c)
		return
	}
	container := definition.Get("container")
	s.image = cmp.Or(container.Text(), container.Get("image").Text())
	s.job = &job{
		node: definition, container: !container.IsNull(),
		windows: strings.HasPrefix(s.value(definition.Get("runs-on")).text, "windows"),
	}
	s = s.withLimits(s.githubJobLimits(definition)...)
	s = s.withEnv(container.Get("env"), c).withEnv(definition.Get("env"), c)
	setting := func(key string) word {
		return s.value(cmp.Or(definition.Get("defaults", "run", key), root.Get("defaults", "run", key)))
	}
	defaults := stepDefaults{shell: setting("shell"), dir: setting("working-directory").text}
	if s.job.windows {
		defaults.shell.text = cmp.Or(defaults.shell.text, "pwsh")
	} else if s.job.container {
		defaults.shell.text = cmp.Or(defaults.shell.text, "sh")
	}
	s.readSteps(definition.Get("steps"), c, defaults)
}

func (s scope) githubJobLimits(definition node) []limit {
	const name = "the job's timeout-minutes"
	own := numberLimit(name, s.value(definition.Get("timeout-minutes")), time.Minute)
	own = own.orDefault(name, githubJobLimit, "").covering(wholeJob)
	system, _, _ := strings.Cut(definition.Get("runs-on").Text(), "-")
	if own.value > githubJobLimit && slices.Contains([]string{"ubuntu", "windows", "macos"}, system) {
		most := limit{}.orDefault("a hosted runner's maximum", githubJobLimit, "unless the runner is your own")
		return []limit{own, most.covering(wholeJob)}
	}
	return []limit{own}
}

// githubCancellation reads the concurrency of a workflow or a job.
func (s scope) githubCancellation(owner node) *cancellation {
	setting := owner.Get("concurrency", "cancel-in-progress")
	if !strings.EqualFold(s.value(setting).text, "true") {
		return nil
	}
	// A group that is named after the run or its commit may never have a second member.
	group := s.value(owner.Get("concurrency", "group")).text
	if containsAny(group, "github.run_id", "github.run_number", "github.sha", "head.sha", "head_sha") {
		return nil
	}
	return &cancellation{
		rule: cancelInProgress, at: setting, message: "cancel-in-progress lets a newer run cancel a job",
		fix: fix{"Set `cancel-in-progress: false`, so that a newer run waits its turn.",
			[]edit{replace(scalarWord(setting).at, "false")}, true},
	}
}

// failFast returns the cancellation of a matrix's jobs when one of them fails.
func (s scope) failFast(definition node) *cancellation {
	strategy := definition.Get("strategy")
	matrix, setting := strategy.Get("matrix"), strategy.Get("fail-fast")
	switch {
	case !hasSeveralJobs(matrix) || setting.Exists() && !strings.EqualFold(s.value(setting).text, "true"):
		return nil
	case s.value(strategy.Get("max-parallel")).text == "1" || definition.Get("continue-on-error").Text() == "true":
		return nil
	}
	message := "fail-fast lets one job of this matrix, by failing, cancel another"
	if !setting.Exists() {
		message = "fail-fast is on by default, and lets one job of this matrix, by failing, cancel another"
	}
	return &cancellation{
		rule: matrixFailFast, at: cmp.Or(setting, strategy), message: message,
		fix: fix{"Set `fail-fast: false`. To stop after the first failure instead, set `max-parallel: 1`.",
			[]edit{setField(strategy, "fail-fast", "false")}, true},
	}
}

func hasSeveralJobs(matrix node) bool {
	return matrix.IsScalar() && !matrix.IsNull() || slices.ContainsFunc(matrix.Fields(), func(axis node) bool {
		return axis.Key() != "exclude" && (axis.IsScalar() || axis.Len() > 1)
	})
}
