package lint

import (
	"path"
	"slices"
	"strings"
)

// readScriptFile follows a script of the repository. args[0] names it. Unless a shell was asked to read it, it must
// look like a shell's.
func (s scope) readScriptFile(args []word, byShell bool) {
	inner, sc := s.enterScript(args[0], byShell)
	if sc != nil {
		inner.args = slices.Concat([]word{inner.env.get("BASH_SOURCE")}, args[1:])
		newShell(inner, sc).readAll(sc.file.Stmts)
	}
}

// readSourced follows a script that the shell reads itself, so that its functions and variables stay.
func (sh *shell) readSourced(args []word) {
	if len(args) == 0 {
		return
	}
	inner, sc := sh.withEntry(args[0].at).enterScript(args[0], true)
	if sc == nil {
		return
	}
	if len(args) > 1 {
		inner.args = args
	}
	if inner.signal != signalForAll {
		inner.signal = signalLost
	}
	sourced := &shell{scope: inner, script: sc, functions: sh.functions}
	sourced.readAll(sc.file.Stmts)
	sh.dir, sh.shim = sourced.dir, sourced.shim
	sh.env = sourced.env.with("BASH_SOURCE", sh.parameter("BASH_SOURCE"))
}

// enterScript returns a script and the scope inside it, or nil if there is none to follow.
func (s scope) enterScript(name word, byShell bool) (scope, *script) {
	full := s.resolve(name.text)
	file := s.open(full)
	if file == nil || !byShell && !isShellScript(file.src) {
		return s, nil
	}
	inner, ok := s.enter(full)
	if !ok {
		return s, nil
	}
	sc, err := file.script()
	if err != nil {
		s.giveUpOnScript([]word{file.src.wordAt(0, len(file.src.Text))}, err)
		return s, nil
	}
	inner.env = inner.env.with("BASH_SOURCE", word{full, name.at})
	return inner, sc
}

func isShellScript(src *source) bool {
	interpreter, declared := strings.CutPrefix(src.line(1), "#!")
	if !declared {
		return slices.Contains([]string{".sh", ".bash", ""}, path.Ext(src.Name))
	}
	return slices.ContainsFunc(strings.Fields(interpreter), func(w string) bool { return kindOf(w) == shellProgram })
}
