package lint

import (
	"os"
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
	if dir, ok := chartOf(name); ok {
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
		if _, err := os.Stat(filepath.Join(filepath.Dir(dir), "Chart.yaml")); err == nil {
			return filepath.Dir(dir), true
		}
	}
	return "", false
}

// firstAction returns the line of the first "{{" that is not a GitHub expression, or zero.
func firstAction(src source) int {
	return 1 + slices.IndexFunc(src.lines, func(line string) bool {
		return strings.Count(line, "{{") > strings.Count(line, "${{")
	})
}

// findAction returns a template action in a manifest that happens to be valid YAML. Rendered manifests
// carry templates too, for alerts and injectors, so inside quotes only Helm's own objects count.
func findAction(n yamlfile.Node) (yamlfile.Node, bool) {
	value := n.Text()
	if strings.Contains(value, "{{") && !strings.Contains(value, "\n") && (strings.Contains(value, ".Values.") || strings.Contains(value, ".Release.")) {
		return n, true
	}
	children := append(n.Fields(), n.Items()...)
	if _, braces := n.FirstKey(); braces && len(children) == 1 && children[0].Key() == "" && children[0].IsNull() {
		return n, true // bare {{ x }} is a mapping whose key is a mapping
	}
	for _, child := range children {
		if child.Key() == "data" {
			continue
		}
		if found, ok := findAction(child); ok {
			return found, true
		}
	}
	return yamlfile.Node{}, false
}
