package lint

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// maxWrappers bounds how many shells and wrappers are followed into one another.
const maxWrappers = 16

type programKind int

const (
	otherProgram programKind = iota
	toolProgram
	lockdProgram
	timeoutProgram
	shellProgram
	launcherProgram // runs another command that follows its own arguments
)

// programName returns the name of a program or an image, without its folder, tag or extension.
func programName(text string) string {
	name, _, _ := strings.Cut(path.Base(text), "@")
	name, _, _ = strings.Cut(name, ":")
	switch name = strings.TrimSuffix(name, ".exe"); name {
	case "terraform-bin", "gitlab-terraform":
		return "terraform"
	case "tofu-bin", "gitlab-tofu", "opentofu":
		return "tofu"
	}
	return name
}

func kindOf(text string) programKind {
	switch programName(text) {
	case "terraform", "tofu", "terragrunt", "pulumi":
		return toolProgram
	case "lockd":
		return lockdProgram
	case "timeout", "gtimeout":
		return timeoutProgram
	case "sh", "bash", "dash", "ash", "zsh":
		return shellProgram
	case "env", "sudo", "time", "nice", "nohup", "command", "stdbuf", "unbuffer", "xargs", "find", "parallel", "retry",
		"tini", "dumb-init", "docker", "podman", "docker-compose", "aws-vault", "chamber", "doppler", "op", "direnv", "dotenv",
		"mise", "asdf", "devbox", "nix", "npx", "poetry", "pipenv", "uv", "tfcmt":
		return launcherProgram
	}
	return otherProgram
}

// mentionsTool is a quick test that spares most scripts from being parsed.
func mentionsTool(text string) bool {
	return slices.ContainsFunc([]string{"terraform", "tofu", "terragrunt", "pulumi", "lockd"},
		func(name string) bool { return strings.Contains(text, name) })
}

// readCommand finds the runs in one command line.
func (s scope) readCommand(args []word) {
	if len(args) == 0 {
		return
	}
	if s.depth++; s.depth > maxWrappers {
		s.giveUp(args[0].at, fmt.Sprintf("it nests more than %d commands", maxWrappers))
		return
	}
	switch kindOf(args[0].text) {
	case toolProgram:
		s.readTool(args)
	case lockdProgram:
		s.readLockd(args)
	case timeoutProgram:
		s.readTimeout(args)
	case shellProgram:
		if body, ok := inlineScript(args); ok {
			s.readScript(programName(args[0].text) == "bash", body)
		} else if args[len(args)-1].text == "{0}" {
			body, s.stepScript = s.stepScript, word{}
			s.readScript(false, body)
		}
	case launcherProgram:
		s.readLauncher(args)
	}
}

// inlineScript returns the script of `sh -c SCRIPT`.
func inlineScript(args []word) (word, bool) {
	inline := false
	for i := 1; i < len(args); i++ {
		switch arg := args[i].text; {
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-"):
			inline = inline || strings.Contains(arg, "c")
			if strings.Contains(arg, "o") { // -o pipefail
				i++
			}
		default:
			return args[i].part(arg), inline
		}
	}
	return word{}, false
}

// readLauncher skips a launcher's own arguments, which differ too much to parse, up to a program that matters.
func (s scope) readLauncher(args []word) {
	matters := func(i int) bool {
		return i < len(args) && kindOf(args[i].text) != otherProgram && !strings.Contains(args[i].text, "=")
	}
	if name := programName(args[0].text); name == "dumb-init" || name == "tini" && len(args) > 1 && args[1].text == "-g" {
		s.signal = signalForAll
	}
	takesValue := []string{"-u", "--user", "-v", "--volume", "-w", "--workdir", "--name", "-name", "-C", "--chdir", "-t", "--tag"}
	for i := 1; i < len(args); i++ {
		s.env = s.env.withAssignment(args[i])
		if args[i].text == "echo" {
			return
		}
		// Of two programs in a row, the first is an image or a profile: docker run alpine/terragrunt terragrunt apply.
		namesImage := kindOf(args[i].text) == toolProgram && matters(i+1)
		if matters(i) && !namesImage && !slices.Contains(takesValue, args[i-1].text) {
			s.readCommand(args[i:])
			return
		}
	}
}

// option reads the option at args[0], as `--name=value`, `--name value` or `-nvalue`, if it has one of names.
func option(args []word, names ...string) (value word, rest []word, ok bool) {
	for _, name := range names {
		attached, found := strings.CutPrefix(args[0].text, name)
		switch {
		case found && attached == "" && len(args) > 1:
			return args[1].part(args[1].text), args[2:], true
		case found && (strings.HasPrefix(attached, "=") || len(name) == 2):
			return args[0].part(strings.TrimPrefix(attached, "=")), args[1:], true
		}
	}
	return word{}, args, false
}

// lastOption returns the value of the last option that has one of names.
func lastOption(args []word, names ...string) (value word, found bool) {
	for i := range args {
		if v, _, ok := option(args[i:], names...); ok {
			value, found = v, true
		}
	}
	return value, found
}

// readTimeout reads timeout(1), which is a soft limit unless it sends a signal that kills.
func (s scope) readTimeout(args []word) {
	rest := args[1:]
	for len(rest) > 0 && strings.HasPrefix(rest[0].text, "-") {
		if _, after, ok := option(rest, "--signal", "-s", "--kill-after", "-k"); ok {
			rest = after
		} else {
			rest = rest[1:]
		}
	}
	if len(rest) < 2 {
		return
	}
	options := args[1 : len(args)-len(rest)]
	stop := coreutilsLimit("timeout", soft, rest[0].part(rest[0].text))
	if signal, ok := lastOption(options, "--signal", "-s"); ok && !isStopSignal(signal.text) && !isExpression(signal.text) {
		stop.name, stop.kind = "timeout --signal="+signal.text, hard
		if s.inCI && !s.leased {
			s.soften = s.wrapInLockd(rest[1])
		}
		s.within(stop).readCommand(rest[1:])
		return
	}
	killAfter, _ := lastOption(options, "--kill-after", "-k")
	s.within(killLimit(stop, coreutilsLimit("--kill-after", hard, killAfter)), stop).readCommand(rest[1:])
}

func coreutilsLimit(name string, kind limitKind, w word) limit {
	l := writtenLimit(name, kind, w, coreutilsDuration)
	l.unit = time.Second // timeout(1) cannot read 1m30s
	return l
}

// killLimit is the hard limit that a grace period makes by counting on from a soft one.
func killLimit(stop, grace limit) limit {
	if !stop.inForce() || !grace.inForce() {
		return limit{}
	}
	grace.name = stop.name + " plus " + grace.name
	grace.value, grace.known, grace.followsNext = stop.value+grace.value, stop.known && grace.known, true
	return grace
}
