package lint

import (
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// maxLineBytes is the longest line that is searched for a spot or offered as a patch. Minified JSON has longer ones.
const maxLineBytes = 2000

// spot is a stretch of a YAML scalar's value. It is cheap to make; only a finding needs its place in the file.
type spot struct {
	node   yamlfile.Node
	offset int
	text   string
	// loose means that quoting hides the exact stretch: the spot gives a line, but cannot be edited.
	loose bool
}

// slice narrows s to a range of its text.
func (s spot) slice(from, to int) spot {
	if !s.loose {
		s.offset, s.text = s.offset+from, s.text[from:to]
	}
	return s
}

// find narrows s to the last place that holds text.
func (s spot) find(text string) spot {
	i := strings.LastIndex(s.text, text)
	if i < 0 {
		s.loose = true
	}
	return s.slice(i, i+len(text))
}

// source is a file, line by line.
type source struct {
	yamlfile.File
	lines []string
}

func newSource(file yamlfile.File) source { return source{file, strings.Split(file.Text, "\n")} }

// line returns the text of a line, counted from 1.
func (src source) line(n int) string {
	if n < 1 || n > len(src.lines) {
		return ""
	}
	return src.lines[n-1]
}

// place is a line, and a byte offset in it. The offset is valid only if exact is set.
type place struct {
	line, offset int
	exact        bool
}

func (src source) place(p yamlfile.Position) place {
	if line := src.line(p.Line); len(line) <= maxLineBytes {
		column := 0
		for offset := range line + " " {
			if column++; column == p.Column {
				return place{p.Line, offset, true}
			}
		}
	}
	return place{line: p.Line}
}

// locate finds a spot in the file. Indentation, folding and escapes all shift offsets, but they leave words
// alone: the nth occurrence of a word in the value is its nth occurrence in the file, from the scalar's start.
func (src source) locate(s spot) place {
	position, quoted := s.node.TextStart()
	start := src.place(position)
	needle, breaks := s.text, " \t\n"
	if quoted {
		breaks += `"'\`
	}
	if i := strings.IndexAny(needle, breaks); i >= 0 {
		needle = needle[:i]
	}
	if !start.exact || needle == "" {
		return place{line: start.line}
	}
	remaining := len(occurrences(s.node.Text()[:s.offset+len(needle)], needle))
	for n, from := start.line, start.offset; n <= len(src.lines); n, from = n+1, 0 {
		line := src.line(n)
		found := occurrences(line[from:], needle)
		if remaining <= len(found) {
			offset := from + found[remaining-1]
			return place{n, offset, !s.loose && len(line) <= maxLineBytes && strings.HasPrefix(line[offset:], s.text)}
		}
		remaining -= len(found)
	}
	return place{line: start.line}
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
