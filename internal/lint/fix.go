package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// fix says how to make a finding go away. The advice stands alone, since not every edit can be placed in the file.
type fix struct {
	advice string
	edits  []edit
}

// edit is one change to a file: to the text at a spot, or a new key for a mapping.
type edit struct {
	at      spot
	keep    bool // put text before the spot, not in its place
	mapping yamlfile.Node
	key     string
	text    string
}

func replace(at spot, text string) edit      { return edit{at: at, text: text} }
func insertBefore(at spot, text string) edit { return edit{at: at, keep: true, text: text} }

// setField gives a key of a mapping a new value, and adds the key if it is not there.
func setField(mapping yamlfile.Node, key, value string) edit {
	if field := mapping.Get(key); field.Exists() {
		return replace(scalarWord(field).at, value)
	}
	return edit{mapping: mapping, key: key, text: value}
}

// Replacement is new text, of one line or more, for one line of a file.
type Replacement struct {
	Line int    `json:"line"`
	Text string `json:"text"`
}

// splice is an edit that has been placed: it puts text in place of length bytes.
type splice struct {
	place
	length int
	text   string
}

// patch turns edits into whole lines to paste. It gives none unless it can place them all.
func (src source) patch(edits []edit) []Replacement {
	splices := make([]splice, len(edits))
	for i, e := range edits {
		if splices[i] = src.splice(e); !splices[i].exact {
			return nil
		}
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.line-b.line, a.offset-b.offset) })
	var patch []Replacement
	for _, s := range slices.Backward(slices.Compact(splices)) { // from the right, so that offsets stay true
		if len(patch) == 0 || patch[0].Line != s.line {
			patch = slices.Insert(patch, 0, Replacement{s.line, src.line(s.line)})
		}
		patch[0].Text = patch[0].Text[:s.offset] + s.text + patch[0].Text[min(s.offset+s.length, len(patch[0].Text)):]
	}
	return patch
}

func (src source) splice(e edit) splice {
	switch position, braces := e.mapping.FirstKey(); {
	case e.key == "" && e.keep:
		return splice{src.locate(e.at), 0, e.text}
	case e.key == "":
		return splice{src.locate(e.at), len(e.at.text), e.text}
	case braces && strings.Contains(e.text, " "):
		return splice{src.place(position), 0, fmt.Sprintf("%q: %q, ", e.key, e.text)}
	case braces:
		return splice{src.place(position), 0, fmt.Sprintf("%q: %s, ", e.key, e.text)}
	default:
		indent := strings.Repeat(" ", max(position.Column-1, 0))
		return splice{src.place(position), 0, e.key + ": " + e.text + "\n" + indent}
	}
}
