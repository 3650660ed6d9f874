// Package yamlfile reads YAML into nodes that know their line, for readers that must point at what they refuse.
//
// Aliases and merge keys are followed. A file whose aliases loop or expand without bound is refused,
// so walking every node of a parsed file is always safe. Tags are kept but never acted on.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Error is a fault in a file. Line is zero when the fault has no one place.
type Error struct {
	File   string
	Line   int
	Reason string
	Syntax bool // the text is not YAML at all
}

func (e *Error) Error() string {
	if e.Line == 0 {
		return e.File + ": " + e.Reason
	}
	return fmt.Sprintf("%s:%d: %s", e.File, e.Line, e.Reason)
}

// File is the text of one file, in UTF-8 with "\n" line ends.
type File struct {
	Name string
	Text string
}

// Read takes in r, which may be UTF-8 or UTF-16 with a byte order mark. It stops with an [*Error] past limitMiB.
func Read(name string, r io.Reader, limitMiB int) (File, error) {
	data, err := io.ReadAll(io.LimitReader(r, int64(limitMiB)<<20+1))
	if err != nil {
		return File{}, err
	}
	if len(data) > limitMiB<<20 {
		return File{}, &Error{File: name, Reason: fmt.Sprintf("the file is larger than the limit of %d MiB", limitMiB)}
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return File{}, &Error{File: name, Reason: err.Error()}
	}
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return File{Name: name, Text: strings.ReplaceAll(string(data), "\r", "\n")}, nil
}

// Documents calls visit with the root of each document that is not empty, holding only one in memory at a time.
// It returns the first error of visit, or an [*Error] for text that is not YAML.
func (f File) Documents(visit func(root Node) error) error {
	decoder := yaml.NewDecoder(strings.NewReader(f.Text))
	aliases := expansion{sizes: map[*yaml.Node]int{}}
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return f.syntaxError(err)
		}
		for _, root := range document.Content {
			_, fault := aliases.measure(root)
			if fault != nil {
				fault.File = f.Name
				return fault
			}
			node := newNode(nil, root)
			if node.IsNull() {
				continue
			}
			err = visit(node)
			if err != nil {
				return err
			}
		}
	}
}

// Errorf returns an [*Error] at the line of a node of this file.
func (f File) Errorf(at Node, format string, args ...any) error {
	return &Error{File: f.Name, Line: at.Line(), Reason: fmt.Sprintf(format, args...)}
}

func (f File) syntaxError(err error) error {
	cause, ok := errors.AsType[*yaml.LoadError](err)
	if !ok {
		return &Error{File: f.Name, Reason: "not valid YAML: " + err.Error(), Syntax: true}
	}
	lines := strings.Split(strings.TrimSuffix(f.Text, "\n"), "\n")
	fault := &Error{
		File:   f.Name,
		Line:   min(cause.Mark.Line, len(lines)),
		Reason: "not valid YAML: " + cause.Message,
		Syntax: true,
	}
	if cause.Stage == yaml.ReaderStage { // it knows only the byte offset
		fault.Line = 1 + strings.Count(f.Text[:min(cause.Mark.Index, len(f.Text))], "\n")
		fault.Reason += "; save the file as UTF-8 text"
		return fault
	}
	start := cause.ContextMark.Line
	if start > 0 && start != fault.Line {
		fault.Reason += fmt.Sprintf(" (%s that starts on line %d)", cause.ContextMsg, start)
	}
	fault.Reason += f.syntaxHint(lines[:max(fault.Line, 1)])
	return fault
}

// syntaxHint returns advice on the likely cause of a syntax error, to append to its message, or "" if it has none.
func (f File) syntaxHint(upToFault []string) string {
	line := upToFault[len(upToFault)-1]
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	// A no-break space makes a key plain text, and the parser fails only at the next key.
	noBreak := slices.IndexFunc(upToFault, func(l string) bool {
		return strings.Contains(l, ":\u00a0") || strings.HasPrefix(l, "\u00a0")
	})
	switch {
	case strings.Contains(indent, "\t") && !strings.HasPrefix(f.Text, "{"): // JSON may have tabs
		return "; indent with spaces, not tabs"
	case noBreak >= 0:
		return fmt.Sprintf("; line %d has a no-break space: type a plain one", noBreak+1)
	case strings.HasPrefix(line, "```"):
		return "; remove the Markdown fence"
	case strings.Contains(line, ": *"):
		return "; a value that starts with * needs quotes, unless it is an alias"
	}
	return ""
}
