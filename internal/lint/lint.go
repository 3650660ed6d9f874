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
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

const (
	maxFileMiB = 16
	stdinName  = "<stdin>"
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
	l := linter{Report: Report{Findings: []Finding{}, Skipped: []Skipped{}}, seen: map[string]bool{}}
	var folders []string
	for _, path := range paths {
		if info, err := os.Stat(path); path != "-" && err == nil && info.IsDir() {
			folders = append(folders, path)
		} else if l.firstVisit(path) {
			l.named(path, stdin)
		}
	}
	for _, folder := range folders { // after the files, so that a named file is never taken for one that was only found
		l.folder(folder)
	}
	l.failed = len(l.failures) > 0
	return &l.Report, errors.Join(l.failures...)
}

type linter struct {
	Report
	seen     map[string]bool
	failures []error
}

func (l *linter) firstVisit(path string) bool {
	path = filepath.Clean(path)
	first := !l.seen[path]
	l.seen[path] = true
	return first
}

func (l *linter) named(path string, stdin io.Reader) {
	var file yamlfile.File
	var err error
	if path == "-" {
		path = stdinName
		if file, err = yamlfile.Read(path, stdin, maxFileMiB); err == nil && strings.TrimSpace(file.Text) == "" {
			err = &yamlfile.Error{File: path, Reason: "the input is empty; did the command before the pipe fail?"}
		}
	} else {
		file, err = readFile(path)
	}
	if err == nil {
		err = l.check(file)
	}
	if err != nil {
		l.skip(path, err)
	}
	if err != nil && !errors.Is(err, errOtherKind) {
		l.failures = append(l.failures, err)
	}
}

func (l *linter) folder(root string) {
	notOurs := []string{".git", ".terraform", ".terragrunt-cache", "node_modules", "vendor"}
	root += string(filepath.Separator) // so that a link to a folder is followed
	err := filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		switch extension := strings.ToLower(filepath.Ext(path)); {
		case err != nil && path == root:
			return err
		case err != nil:
			l.skip(path, err)
		case entry.IsDir() && path != root && slices.Contains(notOurs, entry.Name()):
			return fs.SkipDir
		case !entry.IsDir() && slices.Contains([]string{".yml", ".yaml", ".json"}, extension) && l.firstVisit(path):
			l.found(path)
		}
		return nil
	})
	if err != nil {
		l.skip(root, err)
		l.failures = append(l.failures, err)
	}
}

// found checks a file that was found in a folder, if it is of a kind that the linter knows.
func (l *linter) found(path string) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return // opening a pipe would block
	}
	file, err := readFile(path)
	if err == nil && mayMatter(file) {
		err = l.check(file)
	}
	if err != nil && !errors.Is(err, errOtherKind) {
		l.skip(path, err)
	}
}

func (l *linter) check(file yamlfile.File) error {
	findings, skipped, err := lintFile(file)
	if err == nil {
		l.Findings, l.Skipped = append(l.Findings, findings...), append(l.Skipped, skipped...)
		l.checked++
	}
	return err
}

func (l *linter) skip(path string, err error) {
	reason := err.Error()
	if fault, ok := errors.AsType[*yamlfile.Error](err); ok {
		if reason = fault.Reason; fault.Line > 0 {
			reason = fmt.Sprintf("line %d: %s", fault.Line, reason)
		}
	}
	l.Skipped = append(l.Skipped, Skipped{path, reason})
}

func readFile(path string) (yamlfile.File, error) {
	f, err := os.Open(path)
	if err != nil {
		return yamlfile.File{}, err
	}
	defer f.Close()
	return yamlfile.Read(path, f, maxFileMiB)
}
