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

// fileResult is the result of linting one file and all that it calls.
type fileResult struct {
	findings []Finding
	skipped  []Skipped
	// callers are the files that use this one, and so decide how it runs.
	callers []string
	// services, and the names of those that webhooks call, show which pods of any file serve a webhook.
	services       []service
	calledServices []string
	err            error
}

func (l *linter) lintFile(file yamlfile.File) fileResult {
	src := newSource(file)
	action := firstTemplateAction(src)
	if action > 0 {
		_, inChart := chartOf(src.Name)
		if inChart {
			return fileResult{err: templateError(src.Name, action)}
		}
	}
	o := fileResult{findings: toFindings(src.ignores().faults)}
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
		return fileResult{err: err}
	}
	return o
}

// read fills in the model from one document, and reports whether that is of a known kind.
func (o *fileResult) read(m *model, root node, mayBeTemplate bool) (bool, error) {
	switch {
	case isKubernetes(root):
		if mayBeTemplate {
			at, isTemplate := findTemplateAction(root)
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

func (o *fileResult) check(m *model) {
	o.findings = append(o.findings, toFindings(m.problems())...)
	o.services = append(o.services, m.services...)
	for _, w := range m.webhooks {
		o.calledServices = append(o.calledServices, w.service)
	}
	for _, g := range m.unchecked {
		if g.at.node.src != nil {
			why := fmt.Sprintf("line %d: this script was not checked: %s", g.at.locate().line, g.reason)
			o.skipped = append(o.skipped, Skipped{g.at.node.src.Name, why})
		}
	}
}

// looksLikeCI guesses from a file's name and text, so that it works on a file that does not parse.
func looksLikeCI(file yamlfile.File) bool {
	return containsAny(filepath.ToSlash(file.Name), ".github/workflows/", "gitlab-ci") ||
		strings.Contains(file.Text, "runs-on:")
}

// mayBeLintable is a quick test that keeps most unrelated files in a folder from being parsed, or reported as broken.
func mayBeLintable(file yamlfile.File) bool {
	if strings.EqualFold(filepath.Ext(file.Name), ".json") {
		return strings.Contains(file.Text, `"apiVersion"`) && strings.Contains(file.Text, `"kind"`)
	}
	_, inChart := chartOf(file.Name)
	return inChart || looksLikeCI(file) || isNamedLikeConfig(file.Name) ||
		containsAny(file.Text, "apiVersion", "script:", "steps:", "policies:")
}

// isInactiveWorkflow reports whether a file is in a folder below .github/workflows, where GitHub does not run it.
func isInactiveWorkflow(name string) bool {
	_, below, found := strings.Cut(filepath.ToSlash(name), ".github/workflows/")
	return found && strings.Contains(below, "/") && !strings.HasPrefix(filepath.Base(name), "action.")
}
