package lint

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

// maxArguments bounds what "$@" and its like can make of one command line.
const maxArguments = 1000

// assign returns the shell's variables after some assignments.
func (sh *shell) assign(assigns []*syntax.Assign) *variables {
	env := sh.env
	for _, a := range assigns {
		if a.Name == nil || a.Naked {
			continue
		}
		value := word{at: sh.script.span(a)}
		switch {
		case a.Value != nil:
			value = sh.word(a.Value)
		case a.Array != nil: // an array is held as its elements with spaces between
			for _, element := range a.Array.Elems {
				if element.Value != nil {
					value.text += " " + sh.word(element.Value).text
				}
			}
		}
		if a.Append {
			value.text = env.get(a.Name.Value).text + value.text
		}
		if a.Index != nil {
			value.text = unknown(a.Name.Value)
		}
		env = env.with(a.Name.Value, value)
	}
	return env
}

// words expands the words of a command line.
func (sh *shell) words(args []*syntax.Word) []word {
	words := make([]word, 0, len(args))
	for _, arg := range args {
		raw := sh.script.raw(arg)
		switch {
		case len(words) > maxArguments:
			return words
		case sh.args != nil && slices.Contains([]string{`"$@"`, `$@`, `"${@}"`, `${@}`, `$*`}, raw):
			words = append(words, sh.positional()...)
		case strings.Contains(raw, "[@]") || strings.Contains(raw, "$") && !strings.ContainsAny(raw, `"'`):
			words = append(words, split(sh.word(arg))...)
		default:
			words = append(words, sh.word(arg))
		}
	}
	return words
}

// split divides an expansion that is not in quotes.
func split(w word) []word {
	if w.text != "" && !strings.ContainsAny(w.text, " \t\n") {
		return []word{w}
	}
	return fields(w)
}

func (sh *shell) positional() []word {
	if sh.args == nil {
		return []word{{text: unknown("@")}}
	}
	return sh.args[1:]
}

func (sh *shell) word(w *syntax.Word) word { return word{sh.expand(w.Parts), sh.script.span(w)} }

// expand returns a word without its quotes, and with the values that are known.
func (sh *shell) expand(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		switch part := part.(type) {
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.DblQuoted:
			text.WriteString(strings.ReplaceAll(sh.expand(part.Parts), `\"`, `"`))
		case *syntax.SglQuoted:
			text.WriteString(sh.fillText(strings.Trim(sh.script.raw(part), "'")))
		case *syntax.ParamExp:
			text.WriteString(sh.expandParameter(part))
		case *syntax.CmdSubst:
			text.WriteString(sh.output(part.Stmts))
		case *syntax.ProcSubst:
			text.WriteString(sh.output(part.Stmts))
		default:
			text.WriteString(unknown(""))
		}
		if text.Len() > maxScriptKiB<<10 {
			return unknown("")
		}
	}
	return text.String()
}

func (sh *shell) expandParameter(p *syntax.ParamExp) string {
	raw := sh.script.raw(p)
	switch {
	case strings.HasPrefix(raw, "${{") || strings.HasPrefix(raw, "$[["):
		return sh.fillText(raw)
	case p.Param == nil || p.Length || p.Excl || p.Slice != nil || p.Repl != nil:
		return unknown("")
	case p.Index != nil && p.Param.Value != "BASH_SOURCE" && !strings.Contains(raw, "[@]"):
		return unknown("")
	}
	value, isSet := sh.lookUp(p.Param.Value)
	if p.Exp == nil {
		if !isSet {
			return raw
		}
		return value.text
	}
	switch p.Exp.Op {
	case syntax.DefaultUnset, syntax.DefaultUnsetOrNull, syntax.AssignUnset, syntax.AssignUnsetOrNull:
		if value.text == "" && p.Exp.Word != nil {
			return sh.expand(p.Exp.Word.Parts)
		}
	case syntax.ErrorUnset, syntax.ErrorUnsetOrNull:
	default:
		isSet = false
	}
	if !isSet {
		return unknown(p.Param.Value)
	}
	return value.text
}

// parameter returns a variable, or a placeholder for it.
func (sh *shell) parameter(name string) word {
	value, isSet := sh.lookUp(name)
	if !isSet {
		value.text = unknown(name)
	}
	return value
}

func (sh *shell) lookUp(name string) (word, bool) {
	position, err := strconv.Atoi(name)
	switch {
	case name == "PWD":
		return word{text: sh.dir}, true
	case err != nil:
		return sh.env.lookUp(name)
	case sh.args == nil:
		return word{text: unknown(name)}, true
	case position < 0 || position >= len(sh.args):
		return word{}, true
	}
	return sh.args[position], true
}

// output follows the commands of $(…), and returns what they print if it is one of the usual ways to name a folder.
func (sh *shell) output(stmts []*syntax.Stmt) string {
	if len(stmts) != 1 {
		sh.inSubshell(stmts...)
		return unknown("")
	}
	call, isCall := stmts[0].Cmd.(*syntax.CallExpr)
	if isCall && len(call.Args) > 1 {
		switch call.Args[0].Lit() {
		case "dirname":
			return path.Dir(sh.word(call.Args[len(call.Args)-1]).text)
		case "realpath", "readlink":
			return sh.resolve(sh.word(call.Args[len(call.Args)-1]).text)
		}
	}
	after, text := sh.inSubshell(stmts...), sh.script.raw(stmts[0])
	switch {
	case strings.HasSuffix(text, "pwd") || strings.HasSuffix(text, "pwd -P"):
		return after.dir
	case strings.HasPrefix(text, "git ") && strings.Contains(text, "--show-toplevel"):
		return workspace
	}
	return unknown("")
}
