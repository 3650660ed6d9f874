package manual

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/ast"
	"github.com/yuin/goldmark/extension"
	"github.com/yuin/goldmark/text"

	"github.com/lockd/lockd/integration/internal/rig"
)

// page is what the tests need of a Markdown file.
type page struct {
	headings, links []string
	blocks          []block
}

// block is a fenced code block, with the directives in the comments just above it.
type block struct {
	line           int
	language, text string
	directives     map[string]string
}

// readFile returns a file of the repository.
func readFile(t *testing.T, path string) string {
	t.Helper()
	return string(rig.Must(os.ReadFile(filepath.Join(rig.Root(), path)))(t))
}

func readPage(t *testing.T, path string) page {
	t.Helper()
	return parsePage(readFile(t, path))
}

func parsePage(markdown string) page {
	source := []byte(markdown)
	parser := goldmark.New(goldmark.WithExtensions(extension.Table)).Parser()
	var p page
	visit(parser.Parse(text.NewReader(source)), func(node ast.Node) {
		switch node := node.(type) {
		case *ast.Heading:
			p.headings = append(p.headings, plainText(node, source))
		case *ast.Link:
			p.links = append(p.links, string(node.Destination))
		case *ast.Image:
			p.links = append(p.links, string(node.Destination))
		case *ast.FencedCodeBlock:
			p.blocks = append(p.blocks, block{
				line:       strings.Count(markdown[:node.Lines().At(0).Start], "\n"),
				language:   string(node.Language(source)),
				text:       string(node.Lines().Value(source)),
				directives: directivesAbove(node, source),
			})
		}
	})
	return p
}

// directivesAbove reads comments of the form <!-- test VERB: ARGUMENT -->.
func directivesAbove(node ast.Node, source []byte) map[string]string {
	directives := map[string]string{}
	above := node.PreviousSibling()
	for above != nil && above.Kind() == ast.KindHTMLBlock {
		comment := strings.TrimSpace(string(above.Lines().Value(source)))
		directive, found := strings.CutPrefix(strings.TrimSuffix(comment, " -->"), "<!-- test ")
		if found {
			verb, argument, _ := strings.Cut(directive, ": ")
			directives[verb] = argument
		}
		above = above.PreviousSibling()
	}
	return directives
}

func plainText(parent ast.Node, source []byte) string {
	var plain strings.Builder
	visit(parent, func(node ast.Node) {
		piece, isText := node.(*ast.Text)
		if isText {
			plain.Write(piece.Value(source))
		}
	})
	return plain.String()
}

// visit calls f for a node and all below it, in the order of the text.
func visit(node ast.Node, f func(ast.Node)) {
	f(node)
	for child := node.FirstChild(); child != nil; child = child.NextSibling() {
		visit(child, f)
	}
}
