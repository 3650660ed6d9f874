package lint

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"mvdan.cc/sh/v3/syntax"
)

// maxScriptKiB also bounds the depth of the parser's recursion.
const maxScriptKiB = 64

// script is parsed shell text, joined from one or more words as GitLab joins the items of a script.
type script struct {
	text   string
	pieces []word
	starts []int // of each piece in text
	file   *syntax.File
	flow   flow
}

var parsers = sync.Pool{New: func() any { return syntax.NewParser() }}

func parseScript(pieces []word) (*script, error) {
	var text strings.Builder
	sc := &script{pieces: pieces}
	for _, piece := range pieces {
		sc.starts = append(sc.starts, text.Len())
		text.WriteString(piece.text + "\n")
	}
	sc.text = text.String()
	if len(sc.text) > maxScriptKiB<<10 {
		return nil, fmt.Errorf("it is longer than the limit of %d KiB", maxScriptKiB)
	}
	parser := parsers.Get().(*syntax.Parser)
	defer parsers.Put(parser)
	file, err := parser.Parse(strings.NewReader(maskExpressions(sc.text)), "")
	if err != nil {
		return nil, fmt.Errorf("it does not parse as Bash (at %w)", err)
	}
	sc.file = file
	sc.flow = followFlow(sc)
	return sc, nil
}

// maskExpressions turns each of a CI system's expressions into a shell variable of the same length.
func maskExpressions(text string) string {
	mask := func(inside string) string { return "${" + strings.Repeat("_", len(inside)+2) + "}" }
	return replaceExpressions(replaceExpressions(text, "${{", "}}", mask), "$[[", "]]", mask)
}

// readScript finds the runs in a script. execsItself means that the shell execs a script's only command without
// being told to, as bash -c does.
func (s scope) readScript(execsItself bool, pieces ...word) {
	if !slices.ContainsFunc(pieces, func(w word) bool { return mayLeadToTool(w.text) }) {
		return
	}
	sc, err := parseScript(pieces)
	if err != nil {
		s.giveUpOnScript(pieces, err)
		return
	}
	sh := newShell(s, sc)
	if execsItself {
		sh.onlyCall = sc.flow.onlyCall
	}
	sh.readAll(sc.file.Stmts)
}

// giveUpOnScript lists a script that cannot be parsed, unless it names no tool: it may be PowerShell or Python.
func (s scope) giveUpOnScript(pieces []word, err error) {
	first := slices.IndexFunc(pieces, func(w word) bool { return mentionsTool(w.text) })
	if first >= 0 {
		s.giveUp(pieces[first].at, err.Error())
	}
}

func mentionsTool(text string) bool {
	return containsAny(text, "terraform", "tofu", "terragrunt", "pulumi", "lockd")
}

// mayLeadToTool is a quick test that spares plain scripts from being parsed.
func mayLeadToTool(text string) bool {
	return strings.ContainsAny(text, "/$") || mentionsTool(text) || containsAny(text, "make", "sh")
}

// raw returns a part of the script as it is written.
func (sc *script) raw(part syntax.Node) string {
	from, to := sc.bounds(part)
	return sc.text[from:to]
}

func (sc *script) bounds(part syntax.Node) (from, to int) {
	from = min(int(part.Pos().Offset()), len(sc.text))
	return from, max(from, min(int(part.End().Offset()), len(sc.text)))
}

// span returns where a part of the script is written.
func (sc *script) span(part syntax.Node) span {
	from, to := sc.bounds(part)
	i, atStart := slices.BinarySearch(sc.starts, from)
	if !atStart {
		i--
	}
	piece := sc.pieces[i]
	from, to = min(from-sc.starts[i], len(piece.text)), min(to-sc.starts[i], len(piece.text))
	if piece.at.text == piece.text {
		return piece.at.slice(from, to)
	}
	// Quotes or variables make the piece differ from what is written, so only a word that stands once can be found.
	found := piece.at.find(piece.text[from:to])
	found.inexact = found.inexact || strings.Count(piece.at.text, found.text) != 1
	whole := piece.at.find(piece.text)
	if !whole.inexact {
		return whole.slice(from, to)
	}
	return found
}
