package lint

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

var errOtherKind = errors.New("not a GitHub workflow, a GitLab CI file, a Kubernetes manifest or a lockd configuration")

// lintFile returns a file's findings in line order, and the parts of it that could not be checked.
func lintFile(file yamlfile.File) (findings []Finding, skipped []Skipped, err error) {
	src := newSource(file)
	action := firstAction(src)
	if action > 0 {
		if _, inChart := chartOf(file.Name); inChart {
			return nil, nil, templateError(file.Name, action)
		}
	}
	silenced, findings := src.readIgnores()
	recognised, isPolicies := false, false
	check := func(m *model) {
		recognised = true
		findings = append(findings, src.findings(m.problems(), silenced)...)
		for _, g := range m.gaps {
			skipped = append(skipped, Skipped{file.Name, fmt.Sprintf("line %d: this script was not checked: %s", src.locate(g.at).line, g.reason)})
		}
	}
	err = file.Documents(func(root yamlfile.Node) (err error) {
		var m model
		switch {
		case isKubernetes(root):
			if action > 0 {
				if at, ok := findAction(root); ok {
					return templateError(file.Name, at.Line())
				}
			}
			m.readKubernetes(root)
		case isGitHub(root):
			m.readGitHub(root)
		case isGitLab(file.Name, root):
			err = m.readGitLab(file, root)
		default:
			isPolicies = isPolicies || isConfig(root)
			return nil
		}
		check(&m)
		return err
	})
	if fault, ok := errors.AsType[*yamlfile.Error](err); ok && fault.Syntax && action > 0 && !looksLikeCI(file) {
		fault.Reason += fmt.Sprintf("; the {{ on line %d suggests an unrendered template: %s", action, renderAdvice(file.Name))
	}
	if err == nil && !recognised && (isPolicies || isNamedLikeConfig(file.Name)) {
		var m model
		err = m.readConfig(file)
		check(&m)
	}
	if err == nil && !recognised {
		err = errOtherKind
	}
	if err != nil {
		return nil, nil, err
	}
	slices.SortStableFunc(findings, func(a, b Finding) int { return cmp.Compare(a.Line, b.Line) })
	return findings, slices.Compact(skipped), nil
}

// looksLikeCI judges a file that may not parse.
func looksLikeCI(file yamlfile.File) bool {
	name := filepath.ToSlash(file.Name)
	return strings.Contains(name, ".github/workflows/") || strings.Contains(name, "gitlab-ci") || strings.Contains(file.Text, "runs-on:")
}

// mayMatter is a quick test that spares most of the other files in a folder from being parsed, or listed if broken.
func mayMatter(file yamlfile.File) bool {
	marks := []string{"apiVersion", "script:", "steps:", "policies:"}
	if strings.EqualFold(filepath.Ext(file.Name), ".json") {
		return strings.Contains(file.Text, `"apiVersion"`) && strings.Contains(file.Text, `"kind"`)
	}
	_, inChart := chartOf(file.Name)
	return inChart || looksLikeCI(file) || isNamedLikeConfig(file.Name) ||
		slices.ContainsFunc(marks, func(mark string) bool { return strings.Contains(file.Text, mark) })
}
