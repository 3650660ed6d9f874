package lint

import (
	"path"
	"slices"
	"strings"
)

type programKind int

const (
	otherProgram programKind = iota
	toolProgram
	lockdProgram
	timeoutProgram
	shellProgram
	makeProgram
	atmosProgram
	launcherProgram // runs another command that follows its own arguments
)

// programName returns the name of a program or an image, without its folder, tag or extension.
func programName(text string) string {
	name, _, _ := strings.Cut(path.Base(text), "@")
	name, _, _ = strings.Cut(name, ":")
	name = strings.TrimSuffix(name, ".exe")
	switch name {
	case "terraform-bin", "gitlab-terraform":
		return "terraform"
	case "tofu-bin", "gitlab-tofu", "opentofu":
		return "tofu"
	}
	return name
}

func kindOf(text string) programKind {
	name := programName(text)
	switch name {
	case "terraform", "tofu", "terragrunt", "pulumi":
		return toolProgram
	case "lockd":
		return lockdProgram
	case "timeout", "gtimeout":
		return timeoutProgram
	case "sh", "bash", "dash", "ash", "zsh":
		return shellProgram
	case "make", "gmake":
		return makeProgram
	case "atmos":
		return atmosProgram
	}
	_, launches := launchers[name]
	if launches {
		return launcherProgram
	}
	return otherProgram
}

// readCommand finds the runs in one command line.
func (s scope) readCommand(args []word) {
	if len(args) == 0 {
		return
	}
	s, ok := s.withEntry(args[0].at).descend(args[0].at)
	if !ok {
		return
	}
	refused := s.refuseNoBreakSpace(args)
	if refused {
		return
	}
	// If the program may be terraform or tofu, it does not matter which is read.
	args = slices.Concat([]word{{slices.Max(choices(args[0].text)), args[0].at}}, args[1:])
	program := args[0].text
	if strings.Contains(program, "/") && s.isScript(program) {
		s.readScriptFile(args, false)
		return
	}
	switch kindOf(program) {
	case toolProgram:
		s.readTool(args)
	case lockdProgram:
		s.readLockd(args)
	case timeoutProgram:
		s.readTimeout(args)
	case shellProgram:
		s.readShell(args)
	case makeProgram:
		s.readMake(args)
	case atmosProgram:
		s.readAtmos(args)
	case launcherProgram:
		s.readLauncher(args)
	case otherProgram:
		s.noteBackendFile(args)
	}
}

// refuseNoBreakSpace reports a no-break space in or after a tool's name or subcommand, as is pasted from web pages.
// A shell does not split words there. It returns whether it found one.
func (s scope) refuseNoBreakSpace(args []word) bool {
	const space = "\u00a0"
	program, _, _ := strings.Cut(args[0].text, space)
	i := slices.IndexFunc(args, func(w word) bool { return strings.Contains(w.text, space) })
	if i < 0 || i > 1 || kindOf(program) != toolProgram && kindOf(program) != lockdProgram {
		return false
	}
	at := args[i].part(args[i].text).at
	plain := strings.ReplaceAll(args[i].text, space, " ")
	s.refuse(at, "this command has a no-break space, which joins two words into one",
		fix{advice: "Type a plain space.", edits: []edit{replace(at, plain)}})
	return true
}

// isScript reports whether program is a shell script of the repository, and is not named like a tool.
func (s scope) isScript(program string) bool {
	if kindOf(program) == toolProgram {
		return false
	}
	file := s.open(s.resolve(program))
	return file != nil && isShellScript(file.src)
}

// noteBackendFile notices a command that puts a backend block in place.
func (s scope) noteBackendFile(args []word) {
	writes := slices.Contains([]string{"cp", "mv", "ln", "sed", "tee", "rm"}, args[0].text)
	if writes && s.job != nil && slices.ContainsFunc(args, func(w word) bool { return isBackendFile(w.text) }) {
		s.job.writesBackend = true
	}
}

// readShell reads `sh -c SCRIPT` and `sh FILE`.
func (s scope) readShell(args []word) {
	operands, inline := shellOperands(args)
	switch {
	case len(operands) == 0:
		body := s.stdin
		s.stdin, s.args = word{}, nil
		s.readScript(false, body)
	case inline:
		s.args = nil
		if len(operands) > 1 {
			s.args = operands[1:]
		}
		s.readScript(programName(args[0].text) == "bash", operands[0])
	case operands[0].text == "{0}":
		body := s.stepScript
		s.stepScript = word{}
		s.readScript(false, body)
	default:
		s.readScriptFile(operands, true)
	}
}

// shellOperands returns what follows a shell's options, and whether one of them is -c.
func shellOperands(args []word) (operands []word, inline bool) {
	for i := 1; i < len(args); i++ {
		arg := args[i].text
		switch {
		case strings.HasPrefix(arg, "--"):
		case strings.HasPrefix(arg, "-") && strings.Contains(arg, "n"): // only checks the syntax
			return nil, false
		case strings.HasPrefix(arg, "-"):
			inline = inline || strings.Contains(arg, "c")
			if strings.Contains(arg, "o") { // -o pipefail
				i++
			}
		default:
			return args[i:], inline
		}
	}
	return nil, false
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

// allOptions returns the value of each option that has one of names.
func allOptions(args []word, names ...string) []word {
	var values []word
	for i := range args {
		value, _, ok := option(args[i:], names...)
		if ok {
			values = append(values, value)
		}
	}
	return values
}

// lastOption returns the value of the last option that has one of names, or an empty word.
func lastOption(args []word, names ...string) word {
	values := allOptions(args, names...)
	if len(values) == 0 {
		return word{}
	}
	return values[len(values)-1]
}
