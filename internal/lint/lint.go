// Package lint finds what will orphan a lock or lose a state, in GitHub workflows, GitLab CI files, Kubernetes
// manifests and lockd's configuration.
//
// It follows a pipeline through its repository, from each job to the commands that it runs and the backends that
// those use. It runs nothing, and what the files do not show it leaves open: a clean report is not a proof.
//
// A reader for each format fills in a [model] of runs and their nested limits, and the rules look at nothing else.
package lint

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// Report is the outcome of [Run].
type Report struct {
	Findings []Finding `json:"findings"`
	Skipped  []Skipped `json:"skipped"`
	// Fixed holds the findings that [Fix] fixed.
	Fixed   []Finding `json:"fixed,omitempty"`
	checked int
	failed  bool // a named path could not be read
}

// Skipped is a file, or a part of one, that was not checked.
type Skipped struct {
	File   string `json:"file"`
	Reason string `json:"reason"`
}

// Clean reports whether the report holds nothing above a note.
func (r *Report) Clean() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Severity != Note })
}

// linter holds what the files of one run share.
type linter struct {
	parse        Parser
	stdin        io.Reader
	projectRoots cache[string]
	repositories cache[*repository]
}

// Run checks files and folders; the path "-" is stdin. The error tells of each named path that could not be read.
// The report is complete for the rest even then, and lists those paths as skipped.
func Run(paths []string, stdin io.Reader, parse Parser) (*Report, error) {
	l := &linter{parse: parse, stdin: stdin}
	inputs := listInputs(paths)
	results := l.lintAll(inputs)

	var failures []error
	report := &Report{Findings: []Finding{}, Skipped: []Skipped{}}
	for i, in := range inputs {
		o := results[i]
		otherKind := errors.Is(o.err, errOtherKind)
		switch {
		case o.err == nil:
			report.Findings = append(report.Findings, o.findings...)
			report.Skipped = append(report.Skipped, o.skipped...)
			report.checked++
		case in.named || !otherKind:
			report.Skipped = append(report.Skipped, Skipped{in.name(), reason(o.err)})
		}
		if o.err != nil && in.named && !otherKind {
			failures, report.failed = append(failures, o.err), true
		}
	}
	findings := append(report.Findings, l.lintCallers(inputs, results)...)
	report.Findings, report.Skipped = merge(withoutNonWebhookPods(findings, results)), deduplicate(report.Skipped)
	return report, errors.Join(failures...)
}

func (l *linter) lintAll(inputs []input) []fileResult {
	// Each file's nodes are garbage at once, so the heap stays tiny and the collector would never rest. This ballast
	// raises its threshold, and costs no memory since it is never touched.
	ballast := make([]byte, min(len(inputs), 256)<<17)
	defer runtime.KeepAlive(ballast)
	results := make([]fileResult, len(inputs))
	var workers sync.WaitGroup
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i, in := range inputs {
		slots <- struct{}{}
		workers.Go(func() {
			results[i] = l.lint(in)
			<-slots
		})
	}
	workers.Wait()
	return results
}

func (l *linter) lint(in input) fileResult {
	file, err := in.read(l.stdin)
	switch {
	case err != nil:
		return fileResult{err: err}
	case !in.named && (!mayBeLintable(file) || isInactiveWorkflow(file.Name)):
		return fileResult{err: errOtherKind}
	}
	return l.lintFile(file)
}

// lintCallers lints the files that call the inputs without being among them, and returns what concerns the inputs.
func (l *linter) lintCallers(inputs []input, results []fileResult) []Finding {
	if !slices.ContainsFunc(results, func(o fileResult) bool { return len(o.callers) > 0 }) {
		return nil
	}
	asked, done := map[string]bool{}, map[string]bool{}
	for _, in := range inputs {
		asked[absolute(in.path)], done[absolute(in.path)] = true, true
	}
	isAsked := func(p Place) bool { return asked[absolute(p.File)] }
	var findings []Finding
	for len(results) > 0 {
		var callers []input
		for _, o := range results {
			for _, name := range o.callers {
				if !done[absolute(name)] {
					done[absolute(name)], callers = true, append(callers, input{path: name})
				}
			}
		}
		results = l.lintAll(callers)
		for _, o := range results {
			findings = append(findings, slices.DeleteFunc(o.findings, func(f Finding) bool {
				return !isAsked(f.place()) && !slices.ContainsFunc(f.Places, isAsked)
			})...)
		}
	}
	return findings
}

// withoutNonWebhookPods drops the findings on pods that turn out to serve no webhook.
func withoutNonWebhookPods(findings []Finding, results []fileResult) []Finding {
	var services []service
	called := map[string]bool{}
	for _, o := range results {
		services = append(services, o.services...)
		for _, name := range o.calledServices {
			called[name] = true
		}
	}
	selectors := webhookSelectors(called, services)
	return slices.DeleteFunc(findings, func(f Finding) bool {
		isSelected := func(selector map[string]string) bool { return selects(selector, f.ifWebhookSelects) }
		return f.ifWebhookSelects != nil && !slices.ContainsFunc(selectors, isSelected)
	})
}

func deduplicate[T comparable](all []T) []T {
	seen := map[T]bool{}
	return slices.DeleteFunc(all, func(one T) bool {
		again := seen[one]
		seen[one] = true
		return again
	})
}

// reason returns an error's text without the file's name, for output that already shows it.
func reason(err error) string {
	fault, ok := errors.AsType[*yamlfile.Error](err)
	switch {
	case !ok:
		return err.Error()
	case fault.Line == 0:
		return fault.Reason
	}
	return fmt.Sprintf("line %d: %s", fault.Line, fault.Reason)
}
