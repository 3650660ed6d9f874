package lint

import (
	"cmp"
	"strings"
	"time"
)

// stepDefaults is a job's defaults.run.
type stepDefaults struct {
	shell word
	dir   string
}

// readSteps reads the steps of a job or of a composite action.
func (s scope) readSteps(steps node, c githubContext, defaults stepDefaults) {
	for _, definition := range steps.Items() {
		inner := s
		inner.env = s.env.withLayers(s.job.exported)
		inner = inner.withEnv(definition.Get("env"), c)
		withinBudget := s.countCommand(definition.keySpan())
		if !withinBudget || inner.holds(definition.Get("if")) == no {
			continue
		}
		own := numberLimit("the step's timeout-minutes", inner.value(definition.Get("timeout-minutes")), time.Minute)
		inner = inner.withLimits(own.covering(oneStep))
		inner.shim, inner.dir = s.job.shim, workspace
		if s.step == nil { // the steps of a composite action count as the one that uses it
			inner.step = &step{node: definition}
		}
		if definition.Get("run").Exists() {
			inner.readRunStep(definition, defaults)
		} else {
			inner.readAction(definition, c)
		}
	}
}

func (s scope) readRunStep(definition node, defaults stepDefaults) {
	body := scalarWord(definition.Get("run"))
	s = s.inDir(cmp.Or(s.value(definition.Get("working-directory")).text, defaults.dir))
	shell := defaults.shell
	if definition.Get("shell").Exists() {
		shell = s.value(definition.Get("shell"))
	}
	command, isBuiltIn := githubShells[shell.text]
	if s.step.node == definition && !isExpression(shell.text) && (isBuiltIn || strings.Contains(shell.text, "{0}")) {
		s.step.shell = cmp.Or(command, shell.text)
	}
	switch {
	case isBuiltIn:
		s.signal = signalOpen
		s.readScript(false, body)
	case shell.text == "pwsh" || shell.text == "powershell" || shell.text == "cmd":
		s.readScript(false, body) // plain commands look the same; anything else is reported as not checked
	case isExpression(shell.text) && !strings.Contains(shell.text, "{0}"):
		s.readScript(false, body)
	default:
		s.signal, s.stepScript = signalOpen, body
		s.readCommand(fields(shell))
	}
	s.noteLaterSteps(body)
}

// githubShells holds the command that GitHub's runner uses for each built-in shell.
var githubShells = map[string]string{
	"":     "bash -e {0}",
	"bash": "bash --noprofile --norc -eo pipefail {0}",
	"sh":   "sh -e {0}",
}

// noteLaterSteps searches a script's text for writes to GITHUB_PATH and GITHUB_ENV that [shell] does not follow.
func (s scope) noteLaterSteps(body word) {
	if strings.Contains(body.text, "GITHUB_PATH") && strings.Contains(body.text, "lockd shim") {
		s.job.shim.on = true
	}
	if !strings.Contains(body.text, "GITHUB_ENV") {
		return
	}
	for _, name := range []string{"LOCKD_TIMEOUT", "LOCKD_SOFT_TIMEOUT", "LOCKD_DEADLINE", "PULUMI_BACKEND_URL"} {
		_, isSet := s.job.exported.lookUp(name)
		if !isSet && strings.Contains(body.text, name+"=") {
			s.job.exported = s.job.exported.withUnknown(name, body.at.node)
		}
	}
}
