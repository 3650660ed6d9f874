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
	// certain means that the edits need no person's judgement, so that --fix may make them.
	certain bool
}

// and returns the fix that does both.
func (f fix) and(other fix) fix {
	if !strings.Contains(f.advice, other.advice) {
		f.advice = strings.TrimSpace(f.advice + " " + other.advice)
	}
	return fix{f.advice, slices.Concat(f.edits, other.edits), f.certain && other.certain}
}

// edit is one change to a file.
type edit struct {
	kind editKind
	// at is the text to change, or for a new key or item its mapping or list.
	at span
	// keys is the path from the mapping to the new value. The new key goes above the key named by before, or below
	// the one named by after.
	keys          []string
	before, after string
	text          string
}

type editKind int

const (
	impossible editKind = iota // a part of a fix that a person has to write
	replaceText
	insertText
	addField
	addItem
)

func replace(at span, text string) edit      { return edit{kind: replaceText, at: at, text: text} }
func insertBefore(at span, text string) edit { return edit{kind: insertText, at: at, text: text} }

// prepend gives a list a new first item, which may have several lines.
func prepend(list node, item string) edit { return edit{kind: addItem, at: list.keySpan(), text: item} }

// setField gives a key of a mapping a new value, and adds the key if it is not there. A key such as env.NAME is in
// a mapping further down.
func setField(mapping node, key, value string) edit {
	first, rest, nested := strings.Cut(key, ".")
	field := mapping.Get(first)
	switch {
	case field.Exists() && nested:
		return setField(field, rest, value)
	case field.Exists():
		return replace(scalarWord(field).at, value)
	}
	return edit{kind: addField, at: mapping.keySpan(), keys: strings.Split(key, "."), text: value}
}

// above puts a new key above another, if the mapping has that.
func (e edit) above(key string) edit {
	e.before = key
	return e
}

// below puts a new key below another, if that has a value of one line.
func (e edit) below(key string) edit {
	e.after = key
	return e
}

// Replacement is new text, of one line or more, for one line of a file.
type Replacement struct {
	Line int    `json:"line"`
	Text string `json:"text"`
}

// splice is an edit that has been placed: it puts text in place of length bytes.
type splice struct {
	location
	length int
	text   string
}

// patch turns edits into whole lines to paste. It gives none unless it can place them all in this file.
func (src *source) patch(edits []edit) []Replacement {
	splices := make([]splice, len(edits))
	for i, e := range edits {
		if e.at.node.src != src {
			return nil
		}
		splices[i] = src.splice(e)
		if !splices[i].exact {
			return nil
		}
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.line-b.line, a.offset-b.offset) })
	splices = deduplicate(splices)
	var patch []Replacement
	for i, s := range slices.Backward(splices) { // from the right, so that offsets stay true
		if i > 0 && splices[i-1].line == s.line && splices[i-1].offset+splices[i-1].length > s.offset {
			return nil // two edits of the same text
		}
		if len(patch) == 0 || patch[0].Line != s.line {
			patch = slices.Insert(patch, 0, Replacement{s.line, src.line(s.line)})
		}
		line := patch[0].Text
		patch[0].Text = line[:s.offset] + s.text + line[min(s.offset+s.length, len(line)):]
	}
	return patch
}

func (src *source) splice(e edit) splice {
	switch e.kind {
	case replaceText:
		at := e.at.locate()
		at.exact = at.exact && e.at.text != ""
		return splice{at, len(e.at.text), e.text}
	case insertText:
		return splice{e.at.locate(), 0, e.text}
	case addField:
		return src.spliceField(e)
	case addItem:
		return src.spliceItem(e.at.node, e.text)
	}
	return splice{}
}

func (src *source) spliceField(e edit) splice {
	mapping := e.at.node
	position, braces := mapping.FirstKey()
	if braces {
		text := e.text
		if strings.Contains(text, " ") {
			text = fmt.Sprintf("%q", text)
		}
		for _, key := range slices.Backward(e.keys[1:]) {
			text = fmt.Sprintf("{%q: %s}", key, text)
		}
		return splice{src.location(position), 0, fmt.Sprintf("%q: %s, ", e.keys[0], text)}
	}
	sibling := src.location(yamlfile.Position{Line: mapping.Get(e.before).Line(), Column: position.Column})
	at := src.location(position)
	if e.before != "" && sibling.line > at.line &&
		strings.HasPrefix(src.line(sibling.line)[sibling.offset:], e.before) {
		at = sibling
	}
	indent := strings.Repeat(" ", max(position.Column-1, 0))
	text := e.keys[0] + ":"
	for depth, key := range e.keys[1:] {
		text += "\n" + indent + strings.Repeat("  ", depth+1) + key + ":"
	}
	text += " " + e.text
	previous := mapping.Get(e.after)
	line := src.line(previous.Line())
	if e.after != "" && previous.IsScalar() && previous.Line() >= at.line && strings.Contains(line, previous.Text()) {
		return splice{location{previous.Line(), len(line), at.exact}, 0, "\n" + indent + text}
	}
	return splice{at, 0, text + "\n" + indent}
}

var (
	opensBlock  = lazyRegexp(`^[^#]*:\s*(&\S+\s*)?(\s#.*)?$`)
	opensText   = lazyRegexp(`^[^#]*:\s*(&\S+\s*)?\|[+-]?\s*(\s#.*)?$`)
	opensItem   = lazyRegexp(`^ *- +`)
	opensScalar = lazyRegexp(`^(\s*)(\w+:)\s+[^\s&*!|>#\[{]`)
)

// spliceItem puts an item right below its list's key, so that comments stay with the items that they are about.
// A GitLab script that is one text gets a line, or becomes a list.
func (src *source) spliceItem(list node, item string) splice {
	key := src.line(list.Line())
	end := location{list.Line(), len(key), len(key) <= maxLineBytes}
	next := ""
	for _, line := range src.lines[min(list.Line(), len(src.lines)):] {
		trimmed := strings.TrimSpace(line)
		if trimmed != "" && !strings.HasPrefix(trimmed, "#") {
			next = line
			break
		}
	}
	indent := next[:len(next)-len(strings.TrimLeft(next, " "))]
	scalar, dash := opensScalar().FindStringSubmatch(key), opensItem().FindString(next+" ")
	switch {
	case list.IsList() && opensBlock().MatchString(key) && dash != "":
		return splice{end, 0, "\n" + dash + strings.ReplaceAll(item, "\n", "\n"+strings.Repeat(" ", len(dash)))}
	case list.IsScalar() && opensText().MatchString(key):
		return splice{end, 0, "\n" + indent + item}
	case list.IsScalar() && scalar != nil && len(indent) <= len(scalar[1]):
		dash = "\n" + scalar[1] + "  -"
		return splice{location{end.line, len(scalar[1] + scalar[2]), end.exact}, 0, dash + " " + item + dash}
	}
	return splice{}
}
