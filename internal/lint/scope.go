package lint

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// scope is what surrounds a command. Readers start one, and each script or wrapper passes a changed copy inwards.
type scope struct {
	model  *model
	step   yamlfile.Node
	limits []limit
	env    variables
	cancel *cancellation
	depth  int
	// stepScript is what {0} stands for in a GitHub step's own shell command.
	stepScript word

	inCI   bool
	leased bool // inside a lockd run
	soften func(hard time.Duration) fix
	// wrapScript, where the platform allows it, gives the edit that runs the whole script under a command.
	wrapScript func(command string) edit

	// signal says how the platform's stop signal fares on its way here.
	signal signalPath
	// execs are the edits that would open a blocked path.
	execs []edit
}

type signalPath int

const (
	signalForAll  signalPath = iota // every process gets it, or nothing is known
	signalOpen                      // one process gets it, and so far that is this one
	signalBlocked                   // a shell has it, and exec would hand it on
	signalLost                      // a shell has it, and has more to do after this command
)

// within returns the scope inside more limits.
func (s scope) within(limits ...limit) scope {
	s.limits = slices.Clip(s.limits)
	for _, l := range limits {
		if l.inForce() {
			s.limits = append(s.limits, l)
		}
	}
	return s
}

func (s scope) run(name string, at spot, applies bool) run {
	return run{name: name, at: at, applies: applies, step: s.step, limits: s.limits, cancel: s.cancel, soften: s.soften}
}

func (s scope) add(r run) { s.model.runs = append(s.model.runs, r) }

func (s scope) giveUp(at spot, reason string) { s.model.gaps = append(s.model.gaps, gap{at, reason}) }

// variables holds those of a command's environment variables that set a limit.
type variables map[string]word

var limitVariables = []string{
	"LOCKD_TIMEOUT", "LOCKD_SOFT_TIMEOUT", "LOCKD_GRACE", "LOCKD_WAIT", "LOCKD_DEADLINE",
	"TF_CLI_ARGS", "TF_CLI_ARGS_init", "TF_CLI_ARGS_plan", "TF_CLI_ARGS_apply", "TF_CLI_ARGS_destroy",
	"TF_CLI_ARGS_import", "TF_CLI_ARGS_refresh", "RUNNER_SCRIPT_TIMEOUT", "RUNNER_AFTER_SCRIPT_TIMEOUT",
}

// with returns v with one more variable, and leaves v as it is.
func (v variables) with(name string, value word) variables {
	if !slices.Contains(limitVariables, name) {
		return v
	}
	changed := variables{}
	maps.Copy(changed, v)
	changed[name] = value.shortOnly()
	return changed
}

// withFields adds the variables of a YAML mapping. GitLab also allows `NAME: {value: …}`.
func (v variables) withFields(mapping yamlfile.Node) variables {
	for _, name := range limitVariables {
		if field := mapping.Get(name); field.IsMap() {
			v = v.with(name, scalarWord(field.Get("value")))
		} else if field.Exists() {
			v = v.with(name, scalarWord(field))
		}
	}
	return v
}

// withAssignment adds the variable of a word such as NAME=value.
func (v variables) withAssignment(w word) variables {
	if name, value, ok := strings.Cut(w.text, "="); ok {
		return v.with(name, w.part(value))
	}
	return v
}

// withUnknown adds a variable whose value comes from somewhere that the file does not show.
func (v variables) withUnknown(name string, from yamlfile.Node) variables {
	return v.with(name, word{"$" + name, spot{node: from, text: from.Text()}.find(name)})
}
