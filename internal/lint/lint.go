// Package lint finds the timeouts that will orphan a lock, in GitHub workflows, GitLab CI files, Kubernetes
// manifests and lockd's configuration.
//
// It reads one file at a time and runs nothing. So it does not see into scripts, templates or workflows in other
// files, and it never guesses the value of an expression: a clean report is not a proof.
//
// A reader for each format fills in a [model] of nested limits, and the rules look at nothing else.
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
	checked  int
	failed   bool // a named path could not be read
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

// Run checks files and folders; the path "-" is stdin. The error tells of each named path that could not be read.
// The report is complete for the rest even then, and lists those paths as skipped.
func Run(paths []string, stdin io.Reader) (*Report, error) {
	inputs := listInputs(paths)
	outcomes := make([]outcome, len(inputs))
	var workers sync.WaitGroup
	slots := make(chan struct{}, runtime.GOMAXPROCS(0))
	for i, in := range inputs {
		slots <- struct{}{}
		workers.Go(func() {
			outcomes[i] = in.lint(stdin)
			<-slots
		})
	}
	workers.Wait()

	var failures []error
	report := &Report{Findings: []Finding{}, Skipped: []Skipped{}}
	for i, in := range inputs {
		o := outcomes[i]
		otherKind := errors.Is(o.err, errOtherKind)
		switch {
		case o.err == nil:
			report.Findings, report.Skipped = append(report.Findings, o.findings...), append(report.Skipped, o.skipped...)
			report.checked++
		case in.named || !otherKind:
			report.Skipped = append(report.Skipped, Skipped{in.name(), reason(o.err)})
		}
		if o.err != nil && in.named && !otherKind {
			failures, report.failed = append(failures, o.err), true
		}
	}
	return report, errors.Join(failures...)
}

type outcome struct {
	findings []Finding
	skipped  []Skipped
	err      error
}

func (in input) lint(stdin io.Reader) (o outcome) {
	file, err := in.read(stdin)
	switch {
	case err != nil:
		o.err = err
	case !in.named && !mayMatter(file):
		o.err = errOtherKind
	default:
		o.findings, o.skipped, o.err = lintFile(file)
	}
	return o
}

// reason words an error for a place that already shows the file's name.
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
