package lint

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/internal/text"
)

// readAction reads a step that uses one of the actions known to run infrastructure code, or to run a script.
func (s scope) readAction(step yamlfile.Node) {
	uses, with := scalarWord(step.Get("uses")), step.Get("with")
	action, _, _ := strings.Cut(strings.ToLower(uses.text), "@")
	input := func(name string) word { return scalarWord(with.Get(name)) }
	// asCommand reads the action as the command line that does the same.
	asCommand := func(tool string, args ...word) {
		s.soften = func(hard time.Duration) fix { return replaceAction(hard, tool, args, input("stack-name").text) }
		s.readTool(append([]word{{tool, uses.at}}, args...))
	}
	switch action {
	case "lockd/lockd/deploy/action":
		s.readLockdAction(uses, with)
	case "pulumi/actions":
		asCommand("pulumi", fields(input("command"))...)
	case "gruntwork-io/terragrunt-action":
		asCommand("terragrunt", fields(input("tg_command"))...)
	case "hashicorp/terraform-github-actions":
		asCommand("terraform", fields(input("tf_actions_subcommand"))...)
	case "op5dev/tf-via-pr", "devsectop/tf-via-pr":
		asCommand(cmp.Or(input("tool").text, "terraform"), fields(input("command"))...)
	case "dflook/terraform-apply", "dflook/terraform-destroy", "dflook/terraform-destroy-workspace", "dflook/terraform-plan",
		"dflook/tofu-apply", "dflook/tofu-destroy", "dflook/tofu-destroy-workspace", "dflook/tofu-plan":
		parts := strings.Split(strings.TrimPrefix(action, "dflook/"), "-")
		asCommand(parts[0], word{text: parts[1]})
	case "nick-fields/retry", "nick-invision/retry":
		// At its timeout this action sends SIGTERM to the whole tree, which kills Terraform's providers.
		attempt := s.within(numberLimit("the retry action's timeout_minutes", with.Get("timeout_minutes"), time.Minute),
			numberLimit("the retry action's timeout_seconds", with.Get("timeout_seconds"), time.Second))
		attempt.readScript(false, input("command"))
		attempt.readScript(false, input("new_command_on_retry"))
		s.readScript(false, input("on_retry_command"))
	case "wandalen/wretry.action":
		s.readScript(false, input("command"))
	}
}

func (s scope) readLockdAction(uses word, with yamlfile.Node) {
	given := func(input, variable string, kind limitKind) limit {
		l := numberLimit("the action's "+input, with.Get(input), time.Minute)
		if l.kind = kind; l.origin == absent {
			return s.variableLimit(variable, kind)
		}
		return l
	}
	inner := s.underLease(given("timeout-minutes", "LOCKD_TIMEOUT", hard), given("soft-timeout-minutes", "LOCKD_SOFT_TIMEOUT", soft),
		s.variableLimit("LOCKD_GRACE", hard)).within(s.variableLimit("LOCKD_WAIT", wait))
	inner.soften = func(hard time.Duration) fix {
		minutes := fmt.Sprintf("%.3g", hard.Minutes())
		if hard >= time.Minute {
			minutes = fmt.Sprint(int(hard.Minutes()))
		}
		return fix{"Give the action the input `timeout-minutes: " + minutes + "`; it then picks a soft timeout by itself.",
			[]edit{setField(with, "timeout-minutes", minutes)}}
	}
	inner.readScript(false, scalarWord(with.Get("run")))
	s.add(inner.run("lockd run", uses.at, false))
}

// replaceAction is the fix for an action, which nothing can be wrapped around.
func replaceAction(hard time.Duration, tool string, args []word, stack string) fix {
	command := tool
	for _, arg := range args {
		command += " " + arg.text
	}
	switch {
	case tool != "pulumi":
		command += " -auto-approve"
	case stack != "":
		command += " --yes --stack " + text.ShellWord(stack)
	default:
		command += " --yes"
	}
	return fix{advice: fmt.Sprintf("An action cannot be wrapped. Install the tool in an earlier step, and in place of this step's "+
		"uses and with write `run: exec %s%s`, with the other inputs as flags. %s", lockdPrefix(hard), command, nameAdvice)}
}
