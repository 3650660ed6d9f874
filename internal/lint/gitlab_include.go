package lint

import (
	"cmp"
	"os"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// maxIncludes is GitLab's own limit.
const maxIncludes = 150

// pipeline is a GitLab file with all that it includes from its repository.
type pipeline struct {
	repo  *repository
	root  node
	files []*source
	// top holds each top-level key's definitions, which GitLab merges; the first that has a key wins.
	top   map[string][]node
	names []string
	// inputs holds all that each input is given, in any of the files.
	inputs map[string][]string
	// incomplete means that it includes something that is not in the repository or cannot be read.
	incomplete bool
	// vendorTool is the wrapper that a template or component of GitLab's own runs, if one is included.
	vendorTool string
	globals    *variables
	expanded   int
	err        error
}

func newPipeline(repo *repository, root node) *pipeline {
	p := &pipeline{repo: repo, root: root, top: map[string][]node{}, inputs: map[string][]string{}}
	p.add(root)
	return p
}

func (p *pipeline) add(root node) {
	p.files = append(p.files, root.src)
	for _, field := range root.Fields() {
		if p.top[field.Key()] == nil {
			p.names = append(p.names, field.Key())
		}
		p.top[field.Key()] = append(p.top[field.Key()], field)
	}
	for _, entry := range slices.Backward(root.Get("include").oneOrMany()) {
		p.include(entry)
	}
}

func (p *pipeline) include(entry node) {
	vendor := strings.ToLower(entry.Get("template").Text() + entry.Get("component").Text())
	switch {
	case strings.HasPrefix(vendor, "terraform"):
		p.vendorTool = "gitlab-terraform"
	case strings.HasPrefix(vendor, "opentofu") || strings.Contains(vendor, "components/opentofu"):
		p.vendorTool = "gitlab-tofu"
	}
	names := p.repo.glob(cmp.Or(entry.Text(), entry.Get("local").Text()))
	p.incomplete = p.incomplete || len(names) == 0
	for _, name := range slices.Backward(names) {
		included := p.repo.open(name)
		if included == nil || len(p.files) > maxIncludes {
			p.incomplete = true
			continue
		}
		roots, err := included.yaml()
		if err != nil || len(roots) == 0 {
			p.incomplete = true
			continue
		}
		for _, input := range roots[0].Get("spec", "inputs").Fields() {
			value := cmp.Or(entry.Get("inputs", input.Key()), input.Get("default"))
			p.inputs[input.Key()] = append(p.inputs[input.Key()], value.Text())
		}
		if !slices.Contains(p.files, included.src) {
			p.add(roots[len(roots)-1])
		}
	}
}

// glob returns the files that a local include names. There, "**" also crosses folders within a name.
func (r *repository) glob(pattern string) []string {
	pattern = strings.TrimPrefix(strings.TrimPrefix(pattern, "./"), "/")
	switch {
	case pattern == "" || strings.Contains(pattern, "://"):
		return nil
	case !strings.Contains(pattern, "*") || !r.isProject:
		return []string{pattern}
	}
	pattern = strings.ReplaceAll(pattern, "**.", "**/*.")
	names, _ := doublestar.Glob(os.DirFS(r.root), pattern, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	return names // none for a bad pattern
}

func (p *pipeline) first(key string) node { return append(slices.Clip(p.top[key]), node{})[0] }

// input returns the value of $[[ inputs.NAME ]].
func (p *pipeline) input(name string) string {
	values := p.inputs[strings.TrimPrefix(name, "inputs.")]
	if slices.ContainsFunc(values, func(value string) bool { return strings.Contains(value, "$[[") }) {
		return unknown(name)
	}
	return oneOf(name, values...)
}

// findIncludes returns the files that the repository's own pipeline includes.
func (r *repository) findIncludes() []*source {
	main := r.open(gitlabFile)
	if main == nil {
		return nil
	}
	roots, err := main.yaml()
	if err != nil || len(roots) == 0 {
		return nil
	}
	return newPipeline(r, roots[len(roots)-1]).files
}

// gitlabCallers returns the repository's pipeline, if that includes this file.
func (r *repository) gitlabCallers(src *source) []string {
	if r.root == "" {
		return nil
	}
	files, own := r.includes(), r.open(relative(r.root, src.Name))
	if own == nil || slices.Index(files, own.src) <= 0 {
		return nil
	}
	return []string{files[0].Name}
}
