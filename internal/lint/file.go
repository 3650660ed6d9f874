package lint

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

var errOtherKind = errors.New(
	"not a GitHub workflow, a GitLab CI file, a Kubernetes manifest or a lockd configuration")

// outcome is what one file, and all that it calls, came to.
type outcome struct {
	findings []Finding
	skipped  []Skipped
	// callers are the files that use this one, and so decide how it runs.
	callers []string
	// services, and the names of those that webhooks call, show which pods of any file serve a webhook.
	services       []service
	calledServices []string
	err            error
}

func (l *linter) lintFile(file yamlfile.File) outcome {
	src := newSource(file)
	action := firstAction(src)
	if action > 0 {
		_, inChart := chartOf(src.Name)
		if inChart {
			return outcome{err: templateError(src.Name, action)}
		}
	}
	o := outcome{findings: placeAll(src.ignores().faults)}
	repo := l.repositoryOf(src.Name)
	recognised, isPolicies := false, false
	err := src.documents(func(root node) error {
		m := model{repo: repo, parse: l.parse}
		known, err := o.read(&m, root, action > 0)
		recognised, isPolicies = recognised || known, isPolicies || !known && isConfig(root)
		o.check(&m)
		return err
	})
	fault, isFault := errors.AsType[*yamlfile.Error](err)
	if isFault && fault.Syntax && action > 0 && !looksLikeCI(file) {
		fault.Reason += fmt.Sprintf("; the {{ on line %d suggests an unrendered template: %s", action,
			renderAdvice(src.Name))
	}
	if err == nil && !recognised && (isPolicies || isNamedLikeConfig(src.Name)) {
		var m model
		recognised, err = true, m.readConfig(src)
		o.check(&m)
	}
	if err == nil && !recognised {
		err = errOtherKind
	}
	if err != nil {
		return outcome{err: err}
	}
	return o
}

// read fills in the model from one document, and reports whether that is of a known kind.
func (o *outcome) read(m *model, root node, mayBeTemplate bool) (bool, error) {
	switch {
	case isKubernetes(root):
		if mayBeTemplate {
			at, isTemplate := findAction(root)
			if isTemplate {
				return true, templateError(root.src.Name, at.Line())
			}
		}
		m.readKubernetes(root)
	case isGitHub(root):
		o.callers = m.repo.githubCallers(root)
		m.readGitHub(root, len(o.callers) > 0)
	case isGitLab(root):
		o.callers = m.repo.gitlabCallers(root.src)
		if len(o.callers) == 0 {
			return true, m.readGitLab(root)
		}
	default:
		return false, nil
	}
	return true, nil
}

func (o *outcome) check(m *model) {
	o.findings = append(o.findings, placeAll(m.problems())...)
	o.services = append(o.services, m.services...)
	for _, w := range m.webhooks {
		o.calledServices = append(o.calledServices, w.service)
	}
	for _, g := range m.gaps {
		if g.at.node.src != nil {
			why := fmt.Sprintf("line %d: this script was not checked: %s", g.at.locate().line, g.reason)
			o.skipped = append(o.skipped, Skipped{g.at.node.src.Name, why})
		}
	}
}

// looksLikeCI judges a file that may not parse.
func looksLikeCI(file yamlfile.File) bool {
	return containsAny(filepath.ToSlash(file.Name), ".github/workflows/", "gitlab-ci") ||
		strings.Contains(file.Text, "runs-on:")
}

// mayMatter is a quick test that spares most of the other files in a folder from being parsed, or listed if broken.
func mayMatter(file yamlfile.File) bool {
	if strings.EqualFold(filepath.Ext(file.Name), ".json") {
		return strings.Contains(file.Text, `"apiVersion"`) && strings.Contains(file.Text, `"kind"`)
	}
	_, inChart := chartOf(file.Name)
	return inChart || looksLikeCI(file) || isNamedLikeConfig(file.Name) ||
		containsAny(file.Text, "apiVersion", "script:", "steps:", "policies:")
}

// isRetired knows a workflow that was moved into a folder below .github/workflows, where GitHub does not run it.
func isRetired(name string) bool {
	_, below, found := strings.Cut(filepath.ToSlash(name), ".github/workflows/")
	return found && strings.Contains(below, "/") && !strings.HasPrefix(filepath.Base(name), "action.")
}
