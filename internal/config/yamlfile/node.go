package yamlfile

import (
	"iter"
	"slices"

	"go.yaml.in/yaml/v4"
)

// Node is a value, with the key that it stands under, if any. The zero Node is a value that is absent:
// every method is safe on it, so look-ups chain.
type Node struct{ key, value *yaml.Node }

func newNode(key, value *yaml.Node) Node {
	if value.Kind == yaml.AliasNode {
		value = value.Alias
	}
	return Node{key, value}
}

// Exists reports whether the node is in the file, even with no value.
func (n Node) Exists() bool { return n.value != nil }

// IsNull reports whether the node is absent or has no value.
func (n Node) IsNull() bool { return !n.Exists() || n.IsScalar() && n.value.ShortTag() == "!!null" }

// IsScalar reports whether the node is a single value.
func (n Node) IsScalar() bool { return n.is(yaml.ScalarNode) }

// IsList reports whether the node is a sequence.
func (n Node) IsList() bool { return n.is(yaml.SequenceNode) }

// IsMap reports whether the node is a mapping.
func (n Node) IsMap() bool { return n.is(yaml.MappingNode) }

func (n Node) is(kind yaml.Kind) bool { return n.Exists() && n.value.Kind == kind }

// HasTag reports whether the value carries a tag such as "!reference".
func (n Node) HasTag(tag string) bool { return n.Exists() && n.value.Tag == tag }

// Key returns the key that the node stands under.
func (n Node) Key() string {
	if n.key == nil {
		return ""
	}
	return n.key.Value
}

// Text returns a scalar as it is written, less its quotes, and "" for anything else.
func (n Node) Text() string {
	if !n.IsScalar() || n.IsNull() {
		return ""
	}
	return n.value.Value
}

// Line returns the line of the node's key, or else of its value.
func (n Node) Line() int {
	switch {
	case n.key != nil:
		return n.key.Line
	case n.Exists():
		return n.value.Line
	}
	return 0
}

// Position is a place in a file. Both numbers start at 1, and Column counts characters.
type Position struct{ Line, Column int }

// TextStart returns where a scalar's text begins, and whether it is in quotes, which may hold escapes.
func (n Node) TextStart() (start Position, quoted bool) {
	switch {
	case !n.Exists():
		return Position{}, false
	case n.value.Style&(yaml.LiteralStyle|yaml.FoldedStyle) != 0:
		return Position{n.value.Line + 1, 1}, false
	}
	quoted = n.value.Style&(yaml.SingleQuotedStyle|yaml.DoubleQuotedStyle) != 0
	return Position{n.value.Line, n.value.Column + len(n.value.Anchor)}, quoted
}

// FirstKey returns where the first key of a mapping stands, if it has one, and whether the mapping is in braces.
func (n Node) FirstKey() (start Position, braces bool) {
	if !n.IsMap() || len(n.value.Content) == 0 {
		return Position{}, false
	}
	return Position{n.value.Content[0].Line, n.value.Content[0].Column}, n.value.Style&yaml.FlowStyle != 0
}

// Items returns the elements of a list.
func (n Node) Items() []Node {
	if !n.IsList() {
		return nil
	}
	items := make([]Node, len(n.value.Content))
	for i, item := range n.value.Content {
		items[i] = newNode(nil, item)
	}
	return items
}

// Get follows keys down through mappings. Of two equal keys the last counts, and a mapping's own beat merged ones.
func (n Node) Get(keys ...string) Node {
	for _, key := range keys {
		n = n.field(key)
	}
	return n
}

func (n Node) field(key string) Node {
	for field := range n.allFields() {
		if field.Key() == key {
			return field
		}
	}
	return Node{}
}

// Fields returns what [Node.Get] finds for each key of a mapping: merged keys first, then its own, as written.
func (n Node) Fields() []Node {
	var fields []Node
	seen := map[string]bool{}
	for field := range n.allFields() {
		if !seen[field.Key()] {
			seen[field.Key()] = true
			fields = append(fields, field)
		}
	}
	slices.Reverse(fields)
	return fields
}

// allFields yields the fields of a mapping, merged ones included, in order of precedence: of two with the same key,
// the first is the one that counts.
func (n Node) allFields() iter.Seq[Node] {
	return func(yield func(Node) bool) { n.yieldFields(yield) }
}

func (n Node) yieldFields(yield func(Node) bool) (more bool) {
	if !n.IsMap() {
		return true
	}
	var merged []Node
	for i := len(n.value.Content) - 2; i >= 0; i -= 2 {
		field := newNode(n.value.Content[i], n.value.Content[i+1])
		switch {
		case field.Key() == "<<" && field.IsMap():
			merged = append(merged, field)
		case field.Key() == "<<" && field.IsList():
			merged = append(merged, field.Items()...)
		default:
			more = yield(field)
			if !more {
				return false
			}
		}
	}
	for _, mapping := range merged {
		more = mapping.yieldFields(yield)
		if !more {
			return false
		}
	}
	return true
}

// RepeatedKey returns the first field that repeats a key of the same mapping, and the field that it repeats.
func (n Node) RepeatedKey() (first, again Node) {
	if !n.IsMap() {
		return Node{}, Node{}
	}
	seen := map[string]Node{}
	for pair := range slices.Chunk(n.value.Content, 2) {
		field := newNode(pair[0], pair[1])
		earlier, repeated := seen[field.Key()]
		if repeated {
			return earlier, field
		}
		seen[field.Key()] = field
	}
	return Node{}, Node{}
}

// Len returns how many items a list has, or how many keys a look-up in a mapping may pass, merged ones included.
func (n Node) Len() int {
	if n.IsList() {
		return len(n.value.Content)
	}
	keys := 0
	for range n.allFields() {
		keys++
	}
	return keys
}
