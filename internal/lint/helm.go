package lint

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/internal/text"
)

// templateError refuses a file that is a template, and says how to render it.
func templateError(name string, line int) error {
	return &yamlfile.Error{File: name, Line: line, Reason: "this is an unrendered template; " + renderAdvice(name)}
}

func renderAdvice(name string) string {
	chart := "CHART"
	dir, ok := chartOf(name)
	if ok {
		chart = text.ShellWord(dir)
	}
	return "for a Helm chart, run `helm template " + chart + " | lockd lint -`"
}

// chartOf returns the chart that has the file in its templates folder.
func chartOf(name string) (string, bool) {
	for dir := filepath.Dir(name); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if filepath.Base(dir) != "templates" {
			continue
		}
		if exists(filepath.Join(filepath.Dir(dir), "Chart.yaml")) {
			return filepath.Dir(dir), true
		}
	}
	return "", false
}

// firstTemplateAction returns the line of the first "{{" that is not a GitHub expression, or zero.
func firstTemplateAction(src *source) int {
	return 1 + slices.IndexFunc(src.lines, func(line string) bool {
		return strings.Count(line, "{{") > strings.Count(line, "${{")
	})
}

// findTemplateAction returns a template action in a manifest that happens to be valid YAML. Rendered manifests
// carry templates too, for alerts and injectors, so inside quotes only Helm's own objects count.
func findTemplateAction(n node) (node, bool) {
	value := n.Text()
	if strings.Contains(value, "{{") && !strings.Contains(value, "\n") && containsAny(value, ".Values.", ".Release.") {
		return n, true
	}
	children := append(n.Fields(), n.Items()...)
	_, braces := n.FirstKey()
	if braces && len(children) == 1 && children[0].Key() == "" && children[0].IsNull() {
		return n, true // bare {{ x }} is a mapping whose key is a mapping
	}
	for _, child := range children {
		if child.Key() == "data" {
			continue
		}
		found, ok := findTemplateAction(child)
		if ok {
			return found, true
		}
	}
	return node{}, false
}
