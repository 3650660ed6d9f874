package lint

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

func isGitLab(name string, root yamlfile.Node) bool {
	return root.IsMap() && (strings.Contains(filepath.Base(name), "gitlab-ci") ||
		slices.ContainsFunc(root.Fields(), func(job yamlfile.Node) bool { return job.Get("script").Exists() }))
}

// readGitLab reads the jobs of a pipeline, or its hidden templates if it has nothing else.
func (m *model) readGitLab(file yamlfile.File, root yamlfile.Node) error {
	keywords := []string{"default", "include", "stages", "variables", "workflow", "spec", "image", "services", "cache"}
	p := newPipeline(file, root)
	jobs := slices.DeleteFunc(root.Fields(), func(n yamlfile.Node) bool { return !n.IsMap() || slices.Contains(keywords, n.Key()) })
	isHidden := func(job yamlfile.Node) bool { return strings.HasPrefix(job.Key(), ".") }
	if visible := slices.DeleteFunc(slices.Clone(jobs), isHidden); len(visible) > 0 {
		jobs = visible
	}
	globals, cancels := variables{}.withFields(p.top["variables"]), cancelsOnNewCommit(p.top["workflow"])
	for _, node := range jobs {
		job := p.job(node)
		job.partial = job.partial || isHidden(node)
		s := scope{model: m, inCI: true, step: node, env: job.variables(globals)}.within(job.timeout())
		if cancels {
			s.cancel = job.cancellation()
		}
		s.within(writtenLimit("RUNNER_SCRIPT_TIMEOUT", hard, s.env["RUNNER_SCRIPT_TIMEOUT"], goDuration)).
			readScript(false, slices.Concat(p.script(job.get("before_script"), 0), p.script(job.get("script"), 0))...)
		s.within(writtenLimit("RUNNER_AFTER_SCRIPT_TIMEOUT", hard, s.env["RUNNER_AFTER_SCRIPT_TIMEOUT"], goDuration)).
			readScript(false, p.script(job.get("after_script"), 0)...)
		if p.err != nil {
			return p.err
		}
	}
	return nil
}

// cancelsOnNewCommit reports whether nothing in the workflow section turns interruptible off.
func cancelsOnNewCommit(workflow yamlfile.Node) bool {
	return !slices.ContainsFunc(append(workflow.Get("rules").Items(), workflow), func(n yamlfile.Node) bool {
		return n.Get("auto_cancel", "on_new_commit").Text() == "none"
	})
}

func (j gitlabJob) timeout() limit {
	const name = "the job's timeout"
	field := j.get("timeout")
	l := writtenLimit(name, hard, scalarWord(field), gitlabDuration)
	switch {
	case l.origin == absent && !j.partial && !j.includes:
		return l.orDefault(name, time.Hour, "unless the project sets another")
	case field.Exists() && !j.own("timeout").Exists():
		l.doubt = "if your GitLab honours a timeout under default"
	}
	return l
}

func (j gitlabJob) cancellation() *cancellation {
	setting := j.get("interruptible")
	for _, rule := range j.own("rules").Items() {
		if override := rule.Get("interruptible"); isYes(override) {
			return &cancellation{override, override, fix{"Set `interruptible: false` in this rule.", []edit{setField(rule, "interruptible", "false")}}}
		} else if override.Exists() {
			setting = yamlfile.Node{} // which rule matches when the job applies is not known
		}
	}
	if !isYes(setting) {
		return nil
	}
	return &cancellation{setting, cmp.Or(j.node.Get("interruptible"), j.node),
		fix{"Set `interruptible: false` on this job.", []edit{setField(j.node, "interruptible", "false")}}}
}

// isYes reads a boolean as YAML 1.1 does, which is what GitLab uses.
func isYes(n yamlfile.Node) bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(n.Text()))
}
