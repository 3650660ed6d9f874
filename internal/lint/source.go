package lint

import (
	"strings"
	"sync"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// maxLineBytes is the longest line that is searched for a span or offered as a patch. Minified JSON has longer ones.
const maxLineBytes = 2000

// source is a file, line by line: YAML, a script, a Makefile or Terraform code.
type source struct {
	yamlfile.File
	lines   []string
	ignores func() ignores
}

func newSource(file yamlfile.File) *source {
	src := &source{File: file, lines: strings.Split(file.Text, "\n")}
	src.ignores = sync.OnceValue(src.readIgnores)
	return src
}

// documents calls visit with the root of each YAML document.
func (src *source) documents(visit func(root node) error) error {
	return src.Documents(func(root yamlfile.Node) error { return visit(node{root, src}) })
}

// wordAt returns a part of a file that is not YAML.
func (src *source) wordAt(from, to int) word {
	text := src.Text[from:to]
	return word{text, span{node: node{src: src}, offset: from, text: text}}
}

// line returns the text of a line, counted from 1.
func (src *source) line(n int) string {
	if n < 1 || n > len(src.lines) {
		return ""
	}
	return src.lines[n-1]
}

// span is a range of a YAML scalar's value, or of a whole file if its node is absent. It is cheap to make, because
// its location in the file is looked up only for a finding.
type span struct {
	node   node
	offset int
	text   string
	// inexact means that quoting or a variable hides the exact range: the span gives a line, but cannot be edited.
	inexact bool
	atKey   bool
}

// fullText returns the text that the span is a range of.
func (s span) fullText() string {
	if s.node.Exists() || s.node.src == nil {
		return s.node.Text()
	}
	return s.node.src.Text
}

// slice narrows s to a range of its text.
func (s span) slice(from, to int) span {
	if !s.inexact {
		s.offset, s.text = s.offset+from, s.text[from:to]
	}
	return s
}

// find narrows s to the last place that holds text.
func (s span) find(text string) span {
	i := strings.LastIndex(s.text, text)
	if i < 0 {
		s.inexact = true
	}
	return s.slice(i, i+len(text))
}

// through widens s to the end of a later span.
func (s span) through(last span) span {
	s.inexact = s.inexact || last.inexact || last.node != s.node || last.offset < s.offset
	if !s.inexact {
		s.text = s.fullText()[s.offset : last.offset+len(last.text)]
	}
	return s
}

// location is a line, and a byte offset in it. The offset is valid only if exact is set.
type location struct {
	line, offset int
	exact        bool
}

func (src *source) location(p yamlfile.Position) location {
	line := src.line(p.Line)
	if len(line) > maxLineBytes {
		return location{line: p.Line}
	}
	column := 0
	for offset := range line + " " {
		column++
		if column == p.Column {
			return location{p.Line, offset, true}
		}
	}
	return location{line: p.Line}
}

// locate finds a span in its file.
func (s span) locate() location {
	src := s.node.src
	switch {
	case src == nil:
		return location{}
	case s.atKey:
		return location{line: s.node.Line()}
	case s.node.Exists():
		return s.locateInScalar()
	}
	before := src.Text[:s.offset]
	return s.at(1+strings.Count(before, "\n"), s.offset-strings.LastIndexByte(before, '\n')-1)
}

// at returns a location, which is exact if the span's text stands there.
func (s span) at(line, offset int) location {
	text := s.node.src.line(line)
	return location{line, offset, !s.inexact && len(text) <= maxLineBytes && strings.HasPrefix(text[offset:], s.text)}
}

// locateInScalar counts words. Indentation, folding and escapes all shift offsets, but they leave words alone: the
// nth occurrence of a word in the value is its nth occurrence in the file, from the scalar's start.
func (s span) locateInScalar() location {
	src := s.node.src
	position, quoted := s.node.TextStart()
	start := src.location(position)
	needle, breaks := s.text, " \t\n"
	if quoted {
		breaks += `"'\`
	}
	end := strings.IndexAny(needle, breaks)
	if end >= 0 {
		needle = needle[:end]
	}
	if !start.exact || needle == "" {
		return location{line: start.line}
	}
	remaining := len(occurrences(s.node.Text()[:s.offset+len(needle)], needle))
	for n, from := start.line, start.offset; n <= len(src.lines); n, from = n+1, 0 {
		found := occurrences(src.line(n)[from:], needle)
		if remaining <= len(found) {
			return s.at(n, from+found[remaining-1])
		}
		remaining -= len(found)
	}
	return location{line: start.line}
}

// occurrences returns every offset of needle in text, overlapping ones included.
func occurrences(text, needle string) []int {
	var offsets []int
	for from := 0; ; from++ {
		i := strings.Index(text[from:], needle)
		if i < 0 {
			return offsets
		}
		from += i
		offsets = append(offsets, from)
	}
}
