package lint

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// readBuiltin follows the commands that change the shell itself, and reports whether args is one.
func (sh *shell) readBuiltin(args []word) bool {
	operands := slices.DeleteFunc(slices.Clone(args[1:]), func(w word) bool {
		return len(w.text) > 1 && w.text[0] == '-'
	})
	first := append(operands, word{})[0]
	switch args[0].text {
	case "cd", "pushd":
		sh.changeFolder(first.text)
	case "popd":
		sh.changeFolder("-")
	case "shift":
		count, err := strconv.Atoi(first.text)
		if err != nil || count < 0 || count > maxArguments {
			count = 1
		}
		if len(sh.args) > 1 {
			sh.args = slices.Concat(sh.args[:1], sh.args[min(1+count, len(sh.args)):])
		}
	case "read", "mapfile", "getopts", "unset":
		for _, name := range operands {
			sh.env = sh.env.with(name.text, word{unknown(name.text), name.at})
		}
	case "source", ".":
		sh.activateShim()
		sh.readSourced(operands)
	case "eval":
		sh.activateShim()
		sh.readEval(args[1:])
	case "trap":
		sh.readTrap(first)
	default:
		return false
	}
	return true
}

func (sh *shell) changeFolder(dir string) {
	previous := sh.dir
	if dir == "-" {
		dir = sh.parameter("OLDPWD").text
	}
	sh.scope = sh.inDir(dir)
	sh.env = sh.env.with("OLDPWD", word{text: previous})
}

// activateShim turns on the shim that `lockd shim` printed last, as the shell is about to eval or source that output.
func (sh *shell) activateShim() {
	if sh.job != nil && sh.job.printedShim.on {
		sh.shim, sh.job.printedShim = sh.job.printedShim, shim{}
	}
}

func (sh *shell) readEval(args []word) {
	switch {
	case len(args) == 0:
	case len(args) == 1 && strings.Contains(args[0].text, " "):
		sh.readScript(false, args[0])
	default:
		sh.readProgram(args, midScript, false)
	}
}

// readTrap follows a handler, which is where scripts destroy what they made.
func (sh *shell) readTrap(handler word) {
	called, isFunction := sh.functions[handler.text]
	if !isFunction {
		sh.readScript(false, handler)
		return
	}
	later := *sh
	later.readFunction(called, []word{handler})
}

// readRedirections notes what a statement writes for later steps: a variable, or a backend block.
func (sh *shell) readRedirections(stmt *syntax.Stmt) {
	call, isCall := stmt.Cmd.(*syntax.CallExpr)
	if sh.job == nil {
		return
	}
	for _, redirection := range stmt.Redirs {
		if redirection.Op != syntax.AppOut && redirection.Op != syntax.RdrOut {
			continue
		}
		target := sh.script.raw(redirection.Word)
		sh.job.writesBackend = sh.job.writesBackend || isBackendFile(target)
		if isCall && strings.Contains(target, "GITHUB_ENV") && len(call.Args) == 2 && call.Args[0].Lit() == "echo" {
			sh.job.export(sh.word(call.Args[1]))
		}
	}
}

// export notes a NAME=value for a GitHub job's later steps. If NAME is set twice, it may have either value.
func (j *job) export(assignment word) {
	name, text, ok := strings.Cut(assignment.text, "=")
	if !ok {
		return
	}
	value := assignment.part(text)
	earlier, again := j.exported.lookUp(name)
	if again {
		value.text = oneOf(name, earlier.text, text)
	}
	j.exported = j.exported.with(name, value)
}

func isBackendFile(name string) bool {
	name = quoteRemover.Replace(name)
	isCode := strings.HasSuffix(name, ".tf") || strings.HasSuffix(name, ".tf.json") || strings.HasSuffix(name, ".tofu")
	return isCode && containsAny(path.Base(name), "backend", "override", "state", "remote")
}

func isTest(stmt *syntax.Stmt) bool {
	switch c := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		return len(c.Args) > 0 && (c.Args[0].Lit() == "[" || c.Args[0].Lit() == "test")
	case *syntax.BinaryCmd:
		return isTest(c.Y)
	case *syntax.TestClause:
		return true
	}
	return false
}

// testArguments evaluates [ … ].
func testArguments(args []word) truth {
	switch {
	case len(args) > 1 && args[0].text == "!":
		return testArguments(args[1:]).not()
	case len(args) == 2 && args[0].text == "-z":
		return isEmpty(args[1].text)
	case len(args) == 2 && args[0].text == "-n":
		return isEmpty(args[1].text).not()
	case len(args) == 3 && (args[1].text == "=" || args[1].text == "=="):
		return equals(args[0].text, args[2].text)
	case len(args) == 3 && args[1].text == "!=":
		return equals(args[0].text, args[2].text).not()
	}
	return maybe
}

// test evaluates [[ … ]].
func (sh *shell) test(expression syntax.TestExpr) truth {
	text := func(operand syntax.TestExpr) string {
		w, ok := operand.(*syntax.Word)
		if !ok {
			return unknown("")
		}
		return sh.word(w).text
	}
	switch e := expression.(type) {
	case *syntax.ParenTest:
		return sh.test(e.X)
	case *syntax.UnaryTest:
		if e.Op == syntax.TsNot {
			return sh.test(e.X).not()
		}
		return testArguments([]word{{text: e.Op.String()}, {text: text(e.X)}})
	case *syntax.BinaryTest:
		switch e.Op {
		case syntax.AndTest:
			return min(sh.test(e.X), sh.test(e.Y))
		case syntax.OrTest:
			return max(sh.test(e.X), sh.test(e.Y))
		case syntax.TsMatch, syntax.TsMatchShort:
			return matches(text(e.X), text(e.Y))
		case syntax.TsNoMatch:
			return matches(text(e.X), text(e.Y)).not()
		}
	}
	return maybe
}

// matches compares text with a shell pattern.
func matches(text, pattern string) truth {
	switch {
	case pattern == "*":
		return yes
	case isExpression(pattern) || !strings.ContainsAny(pattern, "*?["):
		return equals(text, pattern)
	}
	// In a shell's pattern, * also matches a slash.
	flat := strings.NewReplacer("/", "\x00")
	return forChoices(text, func(choice string) truth {
		matched, err := path.Match(flat.Replace(pattern), flat.Replace(choice))
		if err != nil || isExpression(choice) {
			return maybe
		}
		return truthOf(matched)
	})
}
