package lint

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"mvdan.cc/sh/v3/syntax"
)

// maxScriptKiB also bounds the depth of the parser's recursion.
const maxScriptKiB = 64

// script is shell text, joined from one or more words as GitLab joins the items of a script.
type script struct {
	text   string
	pieces []word
	starts []int // of each piece in text
}

func newScript(pieces []word) script {
	var text strings.Builder
	starts := make([]int, len(pieces))
	for i, piece := range pieces {
		starts[i] = text.Len()
		text.WriteString(piece.text + "\n")
	}
	return script{text.String(), pieces, starts}
}

// readScript finds the runs in a script. With execsItself, the shell hands its process to a lone command, as bash -c does.
func (s scope) readScript(execsItself bool, pieces ...word) {
	first := slices.IndexFunc(pieces, func(w word) bool { return mentionsTool(w.text) })
	if first < 0 {
		return
	}
	sc := newScript(pieces)
	file, err := sc.parse()
	if err != nil {
		s.giveUp(pieces[first].at, err.Error())
		return
	}
	flow := followFlow(sc, file)
	if flow.forwardsSignals {
		s.signal = signalForAll
	}
	syntax.Walk(file, func(node syntax.Node) bool {
		switch node := node.(type) {
		case *syntax.DeclClause:
			if node.Variant.Value == "export" {
				s.env = sc.assign(s.env, node.Args)
			}
		case *syntax.CallExpr:
			if len(node.Args) > 0 {
				inner := s
				inner.env = sc.assign(s.env, node.Assigns)
				inner.readCall(sc.words(node.Args), flow.calls[node], execsItself && flow.lone == node)
			}
		}
		return true
	})
}

// readCall follows the stop signal from a shell to one of its commands.
func (s scope) readCall(args []word, position callPosition, implicitExec bool) {
	hasExec := args[0].text == "exec" && len(args) > 1
	if hasExec {
		args = args[1:]
	}
	handsOver := implicitExec || hasExec && position != inSubshell
	switch {
	case handsOver || s.signal == signalForAll || s.signal == signalLost:
	case position == last:
		s.signal, s.execs = signalBlocked, append(slices.Clip(s.execs), insertBefore(args[0].at, "exec "))
	default:
		s.signal = signalLost
	}
	if s.inCI && s.soften == nil {
		s.soften = s.wrapInLockd(args[0])
	}
	s.readCommand(args)
}

// wrapInLockd returns the fix that puts lockd run around a command, in a way that the stop signal reaches.
func (s scope) wrapInLockd(command word) func(time.Duration) fix {
	return func(hard time.Duration) fix {
		lockd := lockdPrefix(hard)
		if s.signal == signalLost && s.wrapScript != nil {
			wrap := s.wrapScript(lockd)
			return fix{fmt.Sprintf("Run the whole step under lockd with `shell: %s`. %s", wrap.text, nameAdvice), []edit{wrap}}
		}
		edits, shown := []edit{insertBefore(command.at, lockd)}, lockd
		if s.signal == signalBlocked {
			edits, shown = slices.Concat(s.execs, edits), "exec "+lockd
		}
		return fix{fmt.Sprintf("Put `%s` before the command. %s", strings.TrimSpace(shown), nameAdvice), edits}
	}
}

func (sc script) parse() (*syntax.File, error) {
	if len(sc.text) > maxScriptKiB<<10 {
		return nil, fmt.Errorf("it is longer than the limit of %d KiB", maxScriptKiB)
	}
	masked := maskExpressions(maskExpressions(sc.text, "${{", "}}"), "$[[", "]]")
	file, err := syntax.NewParser().Parse(strings.NewReader(masked), "")
	if err != nil {
		return nil, fmt.Errorf("it does not parse as Bash (at %w)", err)
	}
	return file, nil
}

// maskExpressions turns each of a CI system's expressions into a shell variable of the same length.
func maskExpressions(text, opening, closing string) string {
	var out strings.Builder
	for {
		before, rest, _ := strings.Cut(text, opening)
		inside, after, closed := strings.Cut(rest, closing)
		if !closed {
			return out.String() + text
		}
		out.WriteString(before + "${" + strings.Repeat("_", len(opening+inside+closing)-len("${}")) + "}")
		text = after
	}
}

func (sc script) assign(env variables, assigns []*syntax.Assign) variables {
	for _, a := range assigns {
		if a.Name != nil && a.Value != nil {
			value := sc.word(a.Value)
			env = env.with(a.Name.Value, value.part(value.text))
		}
	}
	return env
}

func (sc script) words(args []*syntax.Word) []word {
	words := make([]word, len(args))
	for i, arg := range args {
		words[i] = sc.word(arg)
	}
	return words
}

func (sc script) word(w *syntax.Word) word {
	from, to := sc.bounds(w)
	i := sort.SearchInts(sc.starts, from+1) - 1
	piece := sc.pieces[i]
	from, to = min(from-sc.starts[i], len(piece.text)), min(to-sc.starts[i], len(piece.text))
	return word{sc.unquote(w.Parts), piece.part(piece.text).at.slice(from, to)}
}

// unquote returns a word without its quotes. Expansions stay as they are written.
func (sc script) unquote(parts []syntax.WordPart) string {
	var text strings.Builder
	for _, part := range parts {
		from, to := sc.bounds(part)
		switch part := part.(type) {
		case *syntax.DblQuoted:
			text.WriteString(strings.ReplaceAll(sc.unquote(part.Parts), `\"`, `"`))
		case *syntax.SglQuoted:
			text.WriteString(strings.Trim(sc.text[from:to], "'"))
		case *syntax.Lit:
			text.WriteString(part.Value)
		case *syntax.CmdSubst, *syntax.ProcSubst:
			text.WriteString("$(:)") // its commands are read where they stand
		default:
			text.WriteString(sc.text[from:to])
		}
	}
	return text.String()
}

func (sc script) bounds(node syntax.Node) (from, to int) {
	from = min(int(node.Pos().Offset()), len(sc.text))
	return from, max(from, min(int(node.End().Offset()), len(sc.text)))
}
