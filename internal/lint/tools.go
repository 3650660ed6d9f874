package lint

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"
)

var (
	applyingVerbs = []string{"apply", "destroy", "up", "update", "down", "dn"}
	lockingVerbs  = []string{"plan", "refresh", "import"}
)

// readTool reads a call of Terraform, OpenTofu, Terragrunt or Pulumi.
func (s scope) readTool(args []word) {
	tool := programName(args[0].text)
	if hasWord(args, "-h", "-help", "--help", "--preview-only") {
		return
	}
	if strings.Contains(args[0].text, "/") || strings.HasSuffix(args[0].text, "-bin") {
		s.bypass = cmp.Or(s.bypass, "it is not started by its plain name")
	}
	verb := subcommand(tool, args[1:])
	if tool == "pulumi" {
		s.readPulumi(verb, args)
		return
	}
	s = s.inDir(lastOption(args, "-chdir", "--chdir", "--working-dir", "--terragrunt-working-dir").text)
	action := strings.TrimSuffix(verb, "-all")
	all := slices.Concat(fields(s.env.get("TF_CLI_ARGS_"+action)), fields(s.env.get("TF_CLI_ARGS")), args)
	if action == "init" && s.job != nil {
		s.noteInit(all)
	}
	lockTimeout := lastOption(all, "-lock-timeout", "--lock-timeout")
	s.checkLockTimeout(tool, lockTimeout)
	noLock := lockTurnedOff(all)
	applies := slices.Contains(applyingVerbs, action)
	locks := noLock.text == "" && (slices.Contains(lockingVerbs, action) || lockTimeout.text != "")
	if !applies && !locks {
		return
	}
	r := s.toolRun(tool, verb, args[0].at)
	r.noLock = noLock
	if noLock.text == "" {
		lockWait := writtenLimit("-lock-timeout", wait, lockTimeout, goDuration)
		r.limits = scope{limits: r.limits}.withLimits(lockWait).limits
	}
	switch {
	case strings.HasPrefix(path.Base(args[0].text), "gitlab-"):
		r.state = state{kind: keepsLock, backend: "http"}
	case tool == "terragrunt":
		r.state = s.terragruntState(hasWord(args, "run-all", "--all", "-a", "stack") || action != verb)
	default:
		r.state = s.terraformState()
	}
	s.add(r)
}

// toolRun is the run of a tool, under the limits that lockd's shim gives it.
func (s scope) toolRun(tool, verb string, at span) run {
	shimmed := s.shim.on && s.bypass == "" && s.lease == nil
	if shimmed {
		s = s.underLease(s.variableLimit("LOCKD_TIMEOUT", hard), s.variableLimit("LOCKD_SOFT_TIMEOUT", soft),
			s.variableLimit("LOCKD_GRACE", hard)).withLimits(s.variableLimit("LOCKD_WAIT", wait))
	}
	r := s.run(strings.TrimSpace(tool+" "+verb), at)
	r.applies, r.shimmed = slices.Contains(applyingVerbs, strings.TrimSuffix(verb, "-all")), shimmed
	if s.timeoutCall != nil {
		t := *s.timeoutCall
		t.direct = t.depth == s.depth-1
		r.timeoutCall = &t
	}
	return r
}

func (s scope) readPulumi(verb string, args []word) {
	dash := slices.IndexFunc(args, func(w word) bool { return w.text == "--" })
	switch {
	case verb == "env" && dash > 0: // pulumi env run NAME -- COMMAND
		s.readCommand(args[dash+1:])
	case verb == "login" && s.job != nil:
		s.job.pulumiLogin = pulumiLogin(args)
	case slices.Contains(applyingVerbs, verb) || slices.Contains(lockingVerbs, verb):
		r := s.toolRun("pulumi", verb, args[0].at)
		r.state = s.inDir(lastOption(args, "--cwd", "-C").text).pulumiState()
		s.add(r)
	}
}

func pulumiLogin(args []word) string {
	if hasWord(args, "--local", "-l") {
		return "file://~"
	}
	for _, arg := range args[1:] {
		if strings.Contains(arg.text, "://") || isExpression(arg.text) {
			return strings.TrimPrefix(arg.text, "--cloud-url=")
		}
	}
	return ""
}

// readAtmos reads `atmos terraform VERB COMPONENT`. Atmos writes each component's backend as it runs.
func (s scope) readAtmos(args []word) {
	if len(args) < 3 || kindOf(args[1].text) != toolProgram || hasWord(args, "--dry-run", "--help") {
		return
	}
	verb := subcommand("terraform", args[2:])
	action := strings.Replace(verb, "deploy", "apply", 1)
	if !slices.Contains(applyingVerbs, action) && !slices.Contains(lockingVerbs, action) {
		return
	}
	r := s.toolRun("atmos terraform", action, args[0].at)
	r.name = "atmos terraform " + verb
	s.add(r)
}

// lockTurnedOff returns the -lock=false that is in force, if any.
func lockTurnedOff(args []word) word {
	var off word
	for _, arg := range args {
		name, value, _ := strings.Cut(strings.TrimLeft(arg.text, "-"), "=")
		if name != "lock" || !strings.HasPrefix(arg.text, "-") {
			continue
		}
		on, err := strconv.ParseBool(value)
		off = word{}
		if err == nil && !on {
			off = arg
		}
	}
	return off
}

func (s scope) checkLockTimeout(tool string, value word) {
	_, err := time.ParseDuration(value.text)
	if err == nil || value.text == "" || isExpression(value.text) {
		return
	}
	f := fix{advice: "Write a duration with its unit, such as 90s, 15m or 1h30m."}
	seconds, err := strconv.Atoi(value.text)
	if err == nil {
		// Below two minutes' worth, the number may as well be meant as minutes.
		f = fix{"Give it a unit, such as s for seconds.", []edit{replace(value.at, value.text+"s")}, seconds >= 120}
	}
	s.refuse(value.at, fmt.Sprintf("%s refuses -lock-timeout=%.40s, which is not a duration", tool, value.text), f)
}

// subcommand returns the first argument that is neither a global option nor the value of one.
func subcommand(tool string, args []word) string {
	pulumiValues := []string{"-C", "--cwd", "--color", "-s", "--stack", "-v", "--verbose"}
	// Terragrunt has too many options with values to list, so its subcommands are listed instead.
	terragruntVerbs := []string{
		"apply", "destroy", "plan", "refresh", "import", "init", "output", "show", "state", "validate", "workspace",
		"exec",
	}
	for i, arg := range args {
		verb := riskiestVerb(tool, arg.text, args[i+1:])
		afterOption := i > 0 && strings.HasPrefix(args[i-1].text, "--") && strings.Contains(args[i-1].text, "dir")
		switch {
		case strings.HasPrefix(arg.text, "-"):
		case tool == "pulumi" && i > 0 && slices.Contains(pulumiValues, args[i-1].text):
		case tool == "terragrunt" && (afterOption ||
			!slices.Contains(terragruntVerbs, strings.TrimSuffix(verb, "-all"))):
		case isExpression(verb): // options, or a verb that nothing is known of
		default:
			return verb
		}
	}
	return ""
}

// riskiestVerb returns the riskiest subcommand that text may be. A pipeline's input is assumed to apply, since its
// caller can pass anything, unless a literal subcommand follows.
func riskiestVerb(tool, text string, later []word) string {
	all := choices(text)
	for _, verbs := range [][]string{applyingVerbs, lockingVerbs} {
		i := slices.IndexFunc(all, func(verb string) bool { return slices.Contains(verbs, verb) })
		if i >= 0 {
			return all[i]
		}
	}
	isOpen := strings.HasPrefix(text, "$") && len(all) == 1
	isInput := strings.Contains(text, "inputs.") && !containsAny(text, "arg", "flag", "opt", "dir", "path")
	followed := hasWord(later, slices.Concat(applyingVerbs, lockingVerbs,
		[]string{"init", "output", "validate", "fmt"})...)
	approved := hasWord(later, "-auto-approve", "--auto-approve", "--yes")
	switch {
	case !isOpen || followed || !isInput && !approved:
		return all[0]
	case tool == "pulumi":
		return "up"
	}
	return "apply"
}
