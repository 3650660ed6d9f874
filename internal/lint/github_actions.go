package lint

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/text"
)

const (
	runAction   = "lockd/lockd/deploy/action"
	setupAction = "lockd/lockd/deploy/setup"
	// ownTool is why lockd's shim does not cover what an action runs.
	ownTool = "the action brings its own"
)

// readAction reads a step that uses an action of the repository, or one that is known to matter.
func (s scope) readAction(definition node, c githubContext) {
	uses, with := scalarWord(definition.Get("uses")), definition.Get("with")
	action, _, _ := strings.Cut(strings.ToLower(uses.text), "@")
	input := func(name string) word { return s.value(with.Get(name)) }
	s = s.withEntry(uses.at)
	// asCommand reads the action as the command line that does the same.
	asCommand := func(tool string, dir word, args ...word) {
		s.bypass, s.step.equivalent = ownTool, equivalentCommand(tool, args, input("stack-name").text)
		s.inDir(dir.text).readTool(append([]word{{tool, uses.at}}, args...))
	}
	switch action {
	case runAction:
		s.inDir(input("working-directory").text).readRunAction(uses, with)
	case setupAction:
		s.job.setup = definition
		s.limits = slices.DeleteFunc(slices.Clone(s.limits), func(l limit) bool { return l.covers != wholeJob })
		s.job.shim = s.startShim(uses.at,
			writtenLimit("the setup step's timeout", hard, input("timeout"), lockdDuration),
			writtenLimit("the setup step's soft-timeout", soft, input("soft-timeout"), lockdDuration))
	case "actions/checkout":
		other := input("repository").text
		isOwn := other == "" || containsAny(other, "github.repository}", "head.repo.full_name")
		s.job.checkouts = append(s.job.checkouts, checkout{s.resolve(input("path").text), !isOwn})
	case "hashicorp/setup-terraform", "opentofu/setup-opentofu":
		s.job.wrapsTerraform = cmp.Or(input("terraform_wrapper").text, input("tofu_wrapper").text) != "false"
	case "pulumi/auth-actions":
		s.job.pulumiLogin = "https://api.pulumi.com"
	case "pulumi/actions":
		s.job.pulumiLogin = cmp.Or(input("cloud-url").text, s.job.pulumiLogin)
		asCommand("pulumi", input("work-dir"), fields(input("command"))...)
	case "gruntwork-io/terragrunt-action":
		asCommand("terragrunt", input("tg_dir"), fields(input("tg_command"))...)
	case "hashicorp/terraform-github-actions":
		asCommand("terraform", input("tf_actions_working_dir"), fields(input("tf_actions_subcommand"))...)
	case "op5dev/tf-via-pr", "devsectop/tf-via-pr":
		s.noteActionInit(input("arg-backend-config"))
		dir := cmp.Or(input("working-directory"), input("arg-chdir"))
		asCommand(cmp.Or(input("tool").text, "terraform"), dir, fields(input("command"))...)
	case "dflook/terraform-apply", "dflook/terraform-destroy", "dflook/terraform-destroy-workspace",
		"dflook/tofu-apply", "dflook/tofu-destroy", "dflook/tofu-destroy-workspace":
		parts := strings.Split(strings.TrimPrefix(action, "dflook/"), "-")
		s.noteActionInit(input("backend_config"), input("backend_config_file"))
		asCommand(parts[0], input("path"), word{text: parts[1]})
	case "nick-fields/retry", "nick-invision/retry":
		// At its timeout this action sends SIGTERM to the whole tree, which kills Terraform's providers.
		attempt := s.withLimits(
			numberLimit("the retry action's timeout_minutes", input("timeout_minutes"), time.Minute).covering(oneStep),
			numberLimit("the retry action's timeout_seconds", input("timeout_seconds"), time.Second).covering(oneStep))
		if s.step.node == definition {
			s.step.script = with.Get("command")
		}
		attempt.readScript(false, scalarWord(with.Get("command")))
		attempt.readScript(false, scalarWord(with.Get("new_command_on_retry")))
		s.readScript(false, scalarWord(with.Get("on_retry_command")))
	case "wandalen/wretry.action":
		s.readScript(false, scalarWord(with.Get("command")))
	default:
		if strings.HasPrefix(action, "./") {
			s.readComposite(definition, c)
		}
	}
}

func equivalentCommand(tool string, args []word, stack string) string {
	for _, arg := range args {
		if !isExpression(arg.text) {
			tool += " " + text.ShellWord(arg.text)
		}
	}
	switch {
	case !strings.HasPrefix(tool, "pulumi"):
		return tool + " -auto-approve"
	case stack != "" && !isExpression(stack):
		return tool + " --yes --stack " + text.ShellWord(stack)
	}
	return tool + " --yes"
}

// noteActionInit notes the backend's settings that an action passes to its own init.
func (s scope) noteActionInit(inputs ...word) {
	args := []word{{text: "init"}}
	for _, input := range inputs {
		for _, value := range strings.FieldsFunc(input.text, func(r rune) bool { return r == ',' || r == '\n' }) {
			args = append(args, word{text: "-backend-config=" + strings.TrimSpace(value)})
		}
	}
	s.noteInit(args)
}

func (s scope) readRunAction(uses word, with node) {
	given := func(input, variable string, kind limitKind) limit {
		l := numberLimit("the action's "+input, s.value(with.Get(input)), time.Minute)
		if l.origin == absent {
			return s.variableLimit(variable, kind)
		}
		l.kind = kind
		return l
	}
	inner := s.underLease(given("timeout-minutes", "LOCKD_TIMEOUT", hard),
		given("soft-timeout-minutes", "LOCKD_SOFT_TIMEOUT", soft), given("grace-minutes", "LOCKD_GRACE", hard))
	inner = inner.withLimits(given("wait-minutes", "LOCKD_WAIT", wait))
	inner.lease = &lockdRun{named: with.Get("name").Text() != "", inputs: with}
	inner.readScript(false, scalarWord(with.Get("run")))
	s.add(inner.run("lockd run", uses.at))
}
