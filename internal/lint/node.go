package lint

import "github.com/lockd/lockd/internal/config/yamlfile"

// node is a YAML value that knows its file. The zero node is absent, and every method is safe on it.
type node struct {
	yamlfile.Node
	src *source
}

func (n node) Get(keys ...string) node {
	found := n.Node.Get(keys...)
	if !found.Exists() {
		return node{}
	}
	return node{found, n.src}
}

func (n node) Items() []node  { return n.children(n.Node.Items()) }
func (n node) Fields() []node { return n.children(n.Node.Fields()) }

func (n node) children(values []yamlfile.Node) []node {
	nodes := make([]node, len(values))
	for i, value := range values {
		nodes[i] = node{value, n.src}
	}
	return nodes
}

// oneOrMany returns the items of a list, or a single value as a list of one.
func (n node) oneOrMany() []node {
	if n.IsList() || n.IsNull() {
		return n.Items()
	}
	return []node{n}
}

// keySpan is where a finding about a whole field stands.
func (n node) keySpan() span { return span{node: n, atKey: true, inexact: true} }
