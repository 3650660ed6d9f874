package lint

import (
	"slices"
	"strings"
)

// readTool reads a call of Terraform, OpenTofu, Terragrunt or Pulumi.
func (s scope) readTool(args []word) {
	tool := programName(args[0].text)
	if slices.ContainsFunc(args, func(w word) bool { return slices.Contains([]string{"-h", "-help", "--help", "--preview-only"}, w.text) }) {
		return
	}
	verb := subcommand(tool, args[1:])
	action := strings.TrimSuffix(verb, "-all")
	applies := slices.Contains([]string{"apply", "destroy", "up", "update", "down", "dn"}, action)
	locks := applies || slices.Contains([]string{"plan", "refresh", "import"}, action)

	var lockTimeout word
	if tool != "pulumi" {
		all := slices.Concat(fields(s.env["TF_CLI_ARGS_"+action]), fields(s.env["TF_CLI_ARGS"]), args)
		lockTimeout, _ = lastOption(all, "-lock-timeout", "--lock-timeout")
	}
	if locks || lockTimeout.text != "" {
		s = s.within(writtenLimit("-lock-timeout", wait, lockTimeout, goDuration))
		s.add(s.run(strings.TrimSpace(tool+" "+verb), args[0].at, applies))
	}
}

// subcommand returns the first argument that is neither a global option nor the value of one.
func subcommand(tool string, args []word) string {
	pulumiValues := []string{"-C", "--cwd", "--color", "-s", "--stack", "-v", "--verbose"}
	// Terragrunt has too many options with values to list, so its subcommands are listed instead.
	terragruntVerbs := []string{"apply", "destroy", "plan", "refresh", "import", "init", "output", "show", "state", "validate", "workspace", "exec"}
	for i, arg := range args {
		switch {
		case strings.HasPrefix(arg.text, "-"):
		case tool == "pulumi" && i > 0 && slices.Contains(pulumiValues, args[i-1].text):
		case tool == "terragrunt" && !slices.Contains(terragruntVerbs, strings.TrimSuffix(arg.text, "-all")):
		default:
			return arg.text
		}
	}
	return ""
}

// fields splits a variable that holds arguments.
func fields(w word) []word {
	var words []word
	whole, from := w.part(w.text), 0
	for field := range strings.FieldsSeq(w.text) {
		from += strings.Index(w.text[from:], field)
		words = append(words, word{strings.NewReplacer(`"`, "", "'", "").Replace(field), whole.at.slice(from, from+len(field))})
		from += len(field)
	}
	return words
}
