package yamlfile

import (
	"fmt"

	"go.yaml.in/yaml/v4"
)

const (
	// maxExpansionMiB bounds what aliases add to a file, which is what a reader pays for beyond the file's own size.
	maxExpansionMiB = 16
	// nodeSize stands for the punctuation of a node written out, so that empty values are not free.
	nodeSize = 4
	// measuring marks an anchor whose end has not been reached.
	measuring = -1
)

// expansion adds up what a file's aliases stand for, without expanding them.
type expansion struct {
	sizes map[*yaml.Node]int // of anchored nodes
	added int
}

// measure returns the size that a node would have with its aliases written out.
func (e *expansion) measure(n *yaml.Node) (int, *Error) {
	if n.Kind == yaml.AliasNode {
		size := e.sizes[n.Alias]
		if size == measuring {
			return 0, &Error{Line: n.Line, Reason: fmt.Sprintf("the alias *%.40s is inside its own anchor", n.Value)}
		}
		e.added += size
		if e.added > maxExpansionMiB<<20 {
			reason := fmt.Sprintf("aliases expand to more than the limit of %d MiB", maxExpansionMiB)
			return 0, &Error{Line: n.Line, Reason: reason}
		}
		return size, nil
	}
	if n.Anchor != "" {
		e.sizes[n] = measuring
	}
	total := nodeSize + len(n.Value)
	for _, child := range n.Content {
		size, fault := e.measure(child)
		if fault != nil {
			return 0, fault
		}
		total += size
	}
	if n.Anchor != "" {
		e.sizes[n] = total
	}
	return total, nil
}
