package lint

import (
	"path"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// shell goes through a script in the order in which it would run, and keeps track of its folder and its variables.
// It enters every branch that the known values do not rule out.
type shell struct {
	scope
	script    *script
	functions map[string]function
	// onlyCall is the script's only command, if the shell execs it without being told to.
	onlyCall *syntax.CallExpr
	// ended means that the script has surely reached an exit or a return.
	ended bool
}

type function struct {
	script *script
	body   *syntax.Stmt
}

func newShell(s scope, sc *script) *shell {
	if sc.flow.forwardsSignals {
		s.signal = signalForAll
	}
	return &shell{scope: s, script: sc, functions: map[string]function{}}
}

func (sh *shell) readAll(stmts []*syntax.Stmt) (last truth) {
	last = maybe
	for _, stmt := range stmts {
		if !sh.ended {
			last = sh.read(stmt)
		}
	}
	return last
}

// read follows one statement, and returns whether it succeeds.
func (sh *shell) read(stmt *syntax.Stmt) truth {
	if stmt.Cmd == nil {
		return maybe
	}
	if !sh.countCommand(sh.script.span(stmt)) {
		return maybe
	}
	sh.readRedirections(stmt)
	succeeds := maybe
	switch c := stmt.Cmd.(type) {
	case *syntax.CallExpr:
		succeeds = sh.readCall(c, sh.hereDocument(stmt))
	case *syntax.DeclClause:
		sh.env = sh.assign(c.Args)
	case *syntax.TestClause:
		succeeds = sh.test(c.X)
	case *syntax.BinaryCmd:
		succeeds = sh.readBinary(c)
	case *syntax.Block:
		sh.readAll(c.Stmts)
	case *syntax.Subshell:
		sh.inSubshell(c.Stmts...)
	case *syntax.IfClause:
		sh.readIf(c)
	case *syntax.CaseClause:
		sh.readCase(c)
	case *syntax.ForClause:
		sh.readFor(c)
	case *syntax.WhileClause:
		sh.readAll(c.Cond)
		sh.readBranches(true, c.Do)
	case *syntax.TimeClause:
		if c.Stmt != nil {
			sh.read(c.Stmt)
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			sh.functions[c.Name.Value] = function{sh.script, c.Body}
		}
	}
	if stmt.Negated {
		return succeeds.not()
	}
	return succeeds
}

func (sh *shell) inSubshell(stmts ...*syntax.Stmt) *shell {
	child := *sh
	child.readAll(stmts)
	return &child
}

// readBranches follows every branch and merges the results. One branch runs, or possibly none if they are optional.
func (sh *shell) readBranches(optional bool, branches ...[]*syntax.Stmt) {
	var dirs []string
	var envs []*variables
	if optional {
		dirs, envs = append(dirs, sh.dir), append(envs, sh.env)
	}
	shimAfter := sh.shim
	for _, branch := range branches {
		after := sh.inSubshell(branch...)
		if !after.ended {
			dirs, envs = append(dirs, after.dir), append(envs, after.env)
		}
		if after.shim.on {
			shimAfter = after.shim
		}
	}
	sh.ended, sh.shim = len(envs) == 0, shimAfter
	sh.dir, sh.env = oneOf("", dirs...), sh.env.join(envs)
	if sh.dir == unknown("") {
		sh.dir = path.Join(workspace, sh.dir)
	}
}

func (sh *shell) readBinary(c *syntax.BinaryCmd) truth {
	if c.Op != syntax.AndStmt && c.Op != syntax.OrStmt {
		left, right := *sh, *sh
		left.read(c.X)
		right.read(c.Y)
		return maybe
	}
	left := sh.read(c.X)
	goesOn := left
	if c.Op == syntax.OrStmt {
		goesOn = left.not()
	}
	switch {
	case sh.ended || goesOn == no:
		return left
	case goesOn == yes:
		return sh.read(c.Y)
	case isTest(c.Y):
		right := sh.read(c.Y)
		if c.Op == syntax.AndStmt {
			return min(left, right)
		}
		return max(left, right)
	case c.Op == syntax.AndStmt && !isTest(c.X): // a command is expected to succeed: mkdir x && cd x
		sh.read(c.Y)
		sh.ended = false
	default:
		sh.readBranches(true, []*syntax.Stmt{c.Y})
	}
	return maybe
}

func (sh *shell) readIf(c *syntax.IfClause) {
	var branches [][]*syntax.Stmt
	optional := true
	for ; c != nil && optional; c = c.Else {
		holds := yes // an else has no condition
		if len(c.Cond) > 0 {
			holds = sh.readAll(c.Cond)
		}
		if holds != no {
			branches = append(branches, c.Then)
		}
		optional = holds != yes
	}
	sh.readBranches(optional, branches...)
}

func (sh *shell) readCase(c *syntax.CaseClause) {
	subject := sh.word(c.Word).text
	var branches [][]*syntax.Stmt
	optional := true
	for _, item := range c.Items {
		matched := no
		for _, pattern := range item.Patterns {
			matched = max(matched, matches(subject, sh.word(pattern).text))
		}
		if matched != no {
			branches = append(branches, item.Stmts)
		}
		if matched == yes && item.Op == syntax.Break {
			optional = false
			break
		}
	}
	sh.readBranches(optional, branches...)
}

func (sh *shell) readFor(c *syntax.ForClause) {
	loop, ok := c.Loop.(*syntax.WordIter)
	if ok {
		items := sh.words(loop.Items)
		if !loop.InPos.IsValid() {
			items = sh.positional()
		}
		var texts []string
		for _, item := range items {
			texts = append(texts, item.text)
		}
		sh.env = sh.env.with(loop.Name.Value, word{oneOf(loop.Name.Value, texts...), sh.script.span(loop.Name)})
	}
	sh.readBranches(true, c.Do)
}

func (sh *shell) hereDocument(stmt *syntax.Stmt) word {
	for _, redirection := range stmt.Redirs {
		if redirection.Hdoc != nil && len(redirection.Hdoc.Parts) > 0 {
			// The parser counts the closing word in.
			text := strings.TrimRight(sh.script.raw(redirection.Hdoc), "\n")
			text = strings.TrimSuffix(text, quoteRemover.Replace(sh.script.raw(redirection.Word)))
			return word{text, sh.script.span(redirection.Hdoc).find(text)}
		}
	}
	return word{}
}

func (sh *shell) readCall(call *syntax.CallExpr, stdin word) truth {
	args, env := sh.words(call.Args), sh.assign(call.Assigns)
	if len(args) == 0 {
		sh.env = env
		return maybe
	}
	called, isFunction := sh.functions[args[0].text]
	name := args[0].text
	switch {
	case isFunction:
		sh.env = env
		sh.readFunction(called, args)
	case name == "[" || name == "test":
		return testArguments(slices.DeleteFunc(args[1:], func(w word) bool { return w.text == "]" }))
	case name == "exit" || name == "return":
		sh.ended = true
	default:
		isBuiltin := sh.readBuiltin(args)
		if isBuiltin {
			break
		}
		inner := sh.scope
		inner.env, inner.stdin = env, stdin
		inner.readProgram(args, sh.script.flow.calls[call], sh.onlyCall == call)
	}
	return maybe
}

func (sh *shell) readFunction(f function, args []word) {
	inner, ok := sh.withEntry(args[0].at).enter("function " + args[0].text)
	if !ok {
		return
	}
	body := *sh
	body.scope, body.script = inner, f.script
	body.args = slices.Concat([]word{sh.parameter("0")}, args[1:])
	body.read(f.body)
	sh.dir, sh.env, sh.shim = body.dir, body.env, body.shim
}

// readProgram reads a program that a shell starts, and works out whether the stop signal reaches it.
func (s scope) readProgram(args []word, position callPosition, implicitExec bool) {
	hasExec := args[0].text == "exec" && len(args) > 1
	if hasExec {
		args = args[1:]
	}
	handsOver := implicitExec || hasExec && position != inSubshell
	switch {
	case handsOver || s.signal == signalForAll || s.signal == signalLost:
	case position == last:
		s.signal, s.execEdits = signalBlocked, append(slices.Clip(s.execEdits), insertBefore(args[0].at, "exec "))
	default:
		s.signal = signalLost
	}
	s.start = args[0].at
	s.readCommand(args)
}
