package lint

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

const (
	gitlabFile       = ".gitlab-ci.yml"
	afterScriptLimit = "RUNNER_AFTER_SCRIPT_TIMEOUT"
)

func isGitLab(root node) bool {
	isJob := func(job node) bool {
		return job.Get("script").Exists() || job.Get("extends").Exists() && root.Get("include").Exists()
	}
	return root.IsMap() && strings.Contains(filepath.Base(root.src.Name), "gitlab-ci") ||
		slices.ContainsFunc(root.Fields(), isJob)
}

// readGitLab reads the jobs of a pipeline, or its hidden templates if it has nothing else.
func (m *model) readGitLab(root node) error {
	keywords := []string{"default", "include", "stages", "variables", "workflow", "spec", "image", "services", "cache"}
	p := newPipeline(m.repo, root)
	names := slices.DeleteFunc(slices.Clone(p.names), func(name string) bool {
		return !p.first(name).IsMap() || slices.Contains(keywords, name)
	})
	isHidden := func(name string) bool { return strings.HasPrefix(name, ".") }
	visible := slices.DeleteFunc(slices.Clone(names), isHidden)
	if len(visible) > 0 {
		names = visible
	}
	for _, name := range names {
		definition := p.job(name)
		definition.partial = definition.partial || isHidden(name)
		m.readGitLabJob(p, definition)
	}
	return p.err
}

func (m *model) readGitLabJob(p *pipeline, definition gitlabJob) {
	s := scope{model: m, dir: workspace, context: p.input}
	image := definition.get("image")
	s.env = definition.variables(s)
	s.job = &job{node: definition.node, platform: onGitLab}
	s.image = s.env.substitute(cmp.Or(image.Text(), image.Get("name").Text()), maxReferences)
	s.entry = definition.node.keySpan()
	s = s.withLimits(definition.timeout(s).covering(wholeJob))
	if p.cancelsOnNewCommit() {
		s = s.cancelledBy(definition.cancellation())
	}

	scriptLimit := writtenLimit("RUNNER_SCRIPT_TIMEOUT", hard, s.env.get("RUNNER_SCRIPT_TIMEOUT"), goDuration)
	main := s.withLimits(scriptLimit.covering(oneStep))
	before, script := definition.get("before_script"), definition.get("script")
	main.step = &step{node: definition.node, script: script}
	pieces := slices.Concat(p.script(before, 0), p.script(script, 0))
	if !script.Exists() {
		main.step.script = definition.own("before_script")
		pieces = append(pieces, word{definition.vendorCommand(), s.entry})
	}
	main.readScript(false, pieces...)

	own := writtenLimit(afterScriptLimit, hard, s.env.get(afterScriptLimit), goDuration)
	after := s.withLimits(own.orDefault("the limit of after_script", 5*time.Minute, "").covering(afterScript))
	after.step = &step{node: definition.node, script: definition.get("after_script")}
	after.readScript(false, p.script(after.step.script, 0)...)
}

// vendorCommand returns what the job applies with, if its script is in GitLab's own template for Terraform or OpenTofu.
func (j gitlabJob) vendorCommand() string {
	verbs := map[string]string{"deploy": "apply", "apply": "apply", "destroy": "destroy"}
	for _, name := range append(slices.Clip(j.missing), j.node.Key()) {
		verb := verbs[strings.TrimPrefix(strings.TrimPrefix(name, ".terraform:"), ".opentofu:")]
		if verb != "" && j.pipeline.vendorTool != "" {
			return j.pipeline.vendorTool + " " + verb
		}
	}
	return ""
}

// cancelsOnNewCommit reports whether nothing in the workflow section turns interruptible off.
func (p *pipeline) cancelsOnNewCommit() bool {
	workflow := p.first("workflow")
	return !slices.ContainsFunc(append(workflow.Get("rules").Items(), workflow), func(n node) bool {
		return n.Get("auto_cancel", "on_new_commit").Text() == "none"
	})
}

func (j gitlabJob) timeout(s scope) limit {
	const name = "the job's timeout"
	field := j.get("timeout")
	l := writtenLimit(name, hard, s.value(field), gitlabDuration)
	switch {
	case l.origin == absent && !j.partial && !j.pipeline.incomplete:
		return l.orDefault(name, time.Hour, "unless the project sets another")
	case field.Exists() && !j.own("timeout").Exists():
		l.whyUnsure = "if your GitLab honours a timeout under default"
	}
	return l
}

func (j gitlabJob) cancellation() *cancellation {
	const lets = " lets a newer run cancel a job"
	setting := j.get("interruptible")
	for _, rule := range j.own("rules").Items() {
		override := rule.Get("interruptible")
		if isYes(override) {
			f := fix{"Set `interruptible: false` in this rule.", []edit{setField(rule, "interruptible", "false")}, true}
			return &cancellation{cancelInProgress, override, "interruptible" + lets, f}
		}
		if override.Exists() {
			setting = node{} // which rule matches when the job applies is not known
		}
	}
	if !isYes(setting) {
		return nil
	}
	at, name := cmp.Or(j.node.Get("interruptible"), j.node), "interruptible"
	if at != setting {
		name += fmt.Sprintf(" (from %s)", setting.keySpan().describe(at.src))
	}
	f := fix{"Set `interruptible: false` on this job.", []edit{setField(j.node, "interruptible", "false")}, true}
	return &cancellation{cancelInProgress, at, name + lets, f}
}

// isYes reads a boolean as YAML 1.1 does, which is what GitLab uses.
func isYes(n node) bool {
	return slices.Contains([]string{"true", "yes", "on"}, strings.ToLower(n.Text()))
}
