package lint

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// launcher is a program that runs another command.
type launcher struct {
	// folderOptions name the folder to run it in, and scriptOptions give it as one word for a shell.
	folderOptions, scriptOptions []string
	// anywhere means that it runs the command in folders of its own choice, below the current one.
	anywhere bool
	// ownPath means that it looks for the command in a PATH of its own, where lockd's shim is not first.
	ownPath bool
}

var launchers = map[string]launcher{
	"env": {folderOptions: []string{"-C", "--chdir"}},

	"time": {}, "nice": {}, "nohup": {}, "command": {}, "stdbuf": {}, "unbuffer": {}, "xargs": {}, "parallel": {},
	"retry": {}, "tini": {}, "dumb-init": {}, "aws-vault": {}, "chamber": {}, "op": {}, "direnv": {}, "dotenv": {},
	"dotenvx": {}, "npx": {}, "poetry": {}, "pipenv": {}, "tfcmt": {}, "sops": {}, "esc": {}, "bunx": {},

	"infisical": {scriptOptions: []string{"--command", "-c"}},
	"doppler":   {scriptOptions: []string{"--command"}},
	"pnpm":      {folderOptions: []string{"-C", "--dir"}},
	"yarn":      {folderOptions: []string{"--cwd"}},
	"npm":       {folderOptions: []string{"--prefix"}},
	"bun":       {folderOptions: []string{"--cwd"}},
	"uv":        {folderOptions: []string{"--directory"}},
	"terramate": {folderOptions: []string{"-C", "--chdir"}, anywhere: true},
	"find":      {anywhere: true},

	"sudo": {ownPath: true}, "mise": {ownPath: true}, "asdf": {ownPath: true}, "devbox": {ownPath: true},
	"nix":            {ownPath: true},
	"nix-shell":      {ownPath: true, scriptOptions: []string{"--run", "--command"}},
	"docker":         {ownPath: true, anywhere: true},
	"podman":         {ownPath: true, anywhere: true},
	"docker-compose": {ownPath: true, anywhere: true},
}

// readLauncher skips a launcher's own arguments, which differ too much to parse, up to a program that matters.
func (s scope) readLauncher(args []word) {
	name := programName(args[0].text)
	l := launchers[name]
	if name == "dumb-init" || name == "tini" && len(args) > 1 && args[1].text == "-g" {
		s.signal = signalForAll
	}
	if l.ownPath {
		s.bypass = cmp.Or(s.bypass, name+" does not look for it where lockd's shim is")
	}
	start := s.commandIndex(args)
	own := args[1:start]
	for _, arg := range own {
		s.env = s.env.withAssignment(arg)
	}
	s = s.inDir(lastOption(own, l.folderOptions...).text)
	if l.anywhere || hasWord(own, "--filter", "workspace") {
		s = s.inDir(unknown(name))
	}
	script := lastOption(own, l.scriptOptions...)
	if name == "sops" && hasWord(own, "exec-env", "exec-file") {
		script = args[len(args)-1]
	}
	switch {
	case start < len(args):
		s.readCommand(args[start:])
	case script.text != "":
		s.readScript(false, script)
	}
}

// commandIndex returns the index of the command that a launcher starts, or len(args).
func (s scope) commandIndex(args []word) int {
	matters := func(i int) bool {
		if i >= len(args) || strings.ContainsAny(args[i].text, "= ") {
			return false
		}
		return kindOf(args[i].text) != otherProgram || path.Ext(args[i].text) == ".sh" && s.isScript(args[i].text)
	}
	takesValue := []string{
		"-u", "--user", "-v", "--volume", "-w", "--workdir", "--name", "-name", "-C", "--chdir", "--tag", "--tags",
		"--cwd", "--dir", "--directory", "--prefix", "--filter", "--path", "--env", "workspace", "find", "exec-env",
	}
	for i := 1; i < len(args); i++ {
		if slices.Contains([]string{"echo", "chmod", "cat", "cp", "mv", "install", "shellcheck"}, args[i].text) {
			break
		}
		// Of two programs in a row, the first is an image or a profile, as in
		// docker run alpine/terragrunt terragrunt apply.
		namesImage := kindOf(args[i].text) == toolProgram && (matters(i+1) || i+1 < len(args) && args[i+1].text == "--")
		if matters(i) && !namesImage && !slices.Contains(takesValue, args[i-1].text) {
			return i
		}
	}
	return len(args)
}
