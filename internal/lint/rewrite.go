package lint

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// maxRounds bounds how often [Fix] lints again. Two fixes of one line take a round each.
const maxRounds = 10

// Fix is [Run], after it has made every fix that is certain. It changes only the lines of their patches.
func Fix(paths []string, parse Parser) (*Report, error) {
	if slices.Contains(paths, stdinPath) {
		return nil, errors.New("--fix changes files, so it cannot read standard input; name the file")
	}
	var fixed []Finding
	var failures []error
	refused := map[string]bool{}
	for round := 0; ; round++ {
		report, unreadable := Run(paths, nil, parse)
		before := len(fixed)
		for _, findings := range certainByFile(report.Findings) {
			name := findings[0].File
			if refused[name] || round == maxRounds {
				continue
			}
			err := rewrite(name, findings)
			if err != nil {
				refused[name], failures = true, append(failures, fmt.Errorf("%s was not changed: %w", name, err))
				continue
			}
			fixed = append(fixed, findings...)
		}
		if len(fixed) == before {
			report.Fixed = fixed
			return report, errors.Join(append(failures, unreadable)...)
		}
	}
}

// certainByFile returns the findings to fix in one round, for each file: no two of them change the same line.
func certainByFile(findings []Finding) [][]Finding {
	var groups [][]Finding
	index, taken := map[string]int{}, map[Place]bool{}
	for _, f := range findings {
		name, err := filepath.EvalSymlinks(absolute(f.File))
		isTaken := func(r Replacement) bool { return taken[Place{name, r.Line}] }
		if err != nil || !f.certain || slices.ContainsFunc(f.Patch, isTaken) {
			continue
		}
		for _, r := range f.Patch {
			taken[Place{name, r.Line}] = true
		}
		i, seen := index[name]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[name] = i
		}
		groups[i] = append(groups[i], f)
	}
	return groups
}

var lineWithEnd = lazyRegexp(`([^\r\n]*)(\r\n|\r|\n|$)`)

// rewrite pastes the patches into a file, and keeps its line ends, its byte order mark and its mode.
func rewrite(name string, findings []Finding) error {
	content, err := os.ReadFile(name)
	if err != nil {
		return err
	}
	text, hadBOM := strings.CutPrefix(string(content), "\ufeff")
	if strings.HasPrefix(text, "\xff\xfe") || strings.HasPrefix(text, "\xfe\xff") {
		return errors.New("it is UTF-16; save it as UTF-8")
	}
	patches := map[int]string{}
	for _, f := range findings {
		for _, r := range f.Patch {
			patches[r.Line] = r.Text
		}
	}
	var out strings.Builder
	if hadBOM {
		out.WriteString("\ufeff")
	}
	usualEnd := "\n"
	for i, line := range lineWithEnd().FindAllStringSubmatch(text, -1) {
		usualEnd = cmp.Or(line[2], usualEnd)
		patch, isPatched := patches[i+1]
		if isPatched {
			line[1] = strings.ReplaceAll(patch, "\n", usualEnd)
		}
		out.WriteString(line[1] + line[2])
	}
	if parsesAsYAML(name, string(content)) && !parsesAsYAML(name, out.String()) {
		return errors.New("the fix would break its YAML; make it by hand")
	}
	return replaceFile(name, out.String())
}

func parsesAsYAML(name, content string) bool {
	file, err := yamlfile.Read(name, strings.NewReader(content), maxFileMiB)
	return err == nil && file.Documents(func(yamlfile.Node) error { return nil }) == nil
}

// replaceFile leaves either the old content or the new, whatever happens on the way.
func replaceFile(name, content string) error {
	name, err := filepath.EvalSymlinks(name)
	if err != nil {
		return err
	}
	info, err := os.Stat(name)
	if err != nil {
		return err
	}
	if info.Mode().Perm()&0o200 == 0 {
		return errors.New("it is read-only")
	}
	draft, err := os.CreateTemp(filepath.Dir(name), ".lockd-fix-*")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = draft.WriteString(content)
	err = errors.Join(err, draft.Chmod(info.Mode().Perm()), draft.Close())
	if err != nil {
		return err
	}
	return os.Rename(draft.Name(), name)
}
