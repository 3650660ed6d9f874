package lint

import (
	"slices"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

const (
	// maxInheritance is GitLab's own limit on extends; its limit on !reference is one less.
	maxInheritance = 11
	// maxInheritedMiB bounds what extends, default and !reference may expand a file to, as for aliases.
	maxInheritedMiB = 16
	// inheritanceCost is what following one extends or !reference counts for, in bytes.
	inheritanceCost = 64
)

// pipeline resolves the ways in which one part of a GitLab file takes from another.
type pipeline struct {
	file     yamlfile.File
	top      map[string]yamlfile.Node
	expanded int
	err      error
}

func newPipeline(file yamlfile.File, root yamlfile.Node) *pipeline {
	p := &pipeline{file: file, top: map[string]yamlfile.Node{}}
	for _, field := range root.Fields() {
		p.top[field.Key()] = field
	}
	return p
}

// spend reports whether the file is still within its limits after size more bytes at that depth.
func (p *pipeline) spend(at yamlfile.Node, size, depth int) bool {
	p.expanded += size + inheritanceCost
	switch {
	case p.err != nil:
	case depth > maxInheritance:
		p.err = p.file.Errorf(at, "extends or !reference loops, or nests more than %d deep", maxInheritance)
	case p.expanded > len(p.file.Text)+maxInheritedMiB<<20:
		p.err = p.file.Errorf(at, "extends, default and !reference expand to more than the limit of %d MiB", maxInheritedMiB)
	}
	return p.err == nil
}

// gitlabJob is a job with all that it inherits.
type gitlabJob struct {
	node   yamlfile.Node
	layers []yamlfile.Node // the job and what it extends; the first that has a key wins
	top    map[string]yamlfile.Node
	// partial means that a template in another file may set any key that this file does not.
	partial bool
	// includes means that another file may hold a default section, or more keys of this very job.
	includes bool
}

func (p *pipeline) job(node yamlfile.Node) gitlabJob {
	job := gitlabJob{node: node, top: p.top, includes: p.top["include"].Exists()}
	p.spend(node, p.top["default"].Len(), 0)
	p.addLayers(&job, node, 0)
	return job
}

func (p *pipeline) addLayers(job *gitlabJob, node yamlfile.Node, depth int) {
	size := node.Len() + node.Get("variables").Len() + node.Get("rules").Len() + node.Get("extends").Len() +
		node.Get("inherit", "default").Len() + node.Get("inherit", "variables").Len()
	if !p.spend(node, size, depth) {
		return
	}
	job.layers = append(job.layers, node)
	for _, parent := range slices.Backward(oneOrMany(node.Get("extends"))) {
		if template, ok := p.top[parent.Text()]; ok {
			p.addLayers(job, template, depth+1)
		} else {
			job.partial = true
		}
	}
}

func oneOrMany(n yamlfile.Node) []yamlfile.Node {
	if n.IsScalar() {
		return []yamlfile.Node{n}
	}
	return n.Items()
}

// own returns a key of the job or of what it extends.
func (j gitlabJob) own(key string) yamlfile.Node {
	for _, layer := range j.layers {
		if field := layer.Get(key); field.Exists() {
			return field
		}
	}
	return yamlfile.Node{}
}

// get is own, with the pipeline's defaults behind it.
func (j gitlabJob) get(key string) yamlfile.Node {
	if field := j.own(key); field.Exists() || j.partial || !j.inherits("default", key) {
		return field
	}
	if field := j.top["default"].Get(key); field.Exists() {
		return field
	}
	if key == "before_script" || key == "after_script" {
		return j.top[key]
	}
	return yamlfile.Node{}
}

func (j gitlabJob) inherits(section, name string) bool {
	choice := j.own("inherit").Get(section)
	return choice.IsNull() || isYes(choice) || slices.ContainsFunc(choice.Items(), func(n yamlfile.Node) bool { return n.Text() == name })
}

func (j gitlabJob) variables(globals variables) variables {
	var env variables
	for name, value := range globals {
		if j.inherits("variables", name) {
			env = env.with(name, value)
		}
	}
	for _, layer := range slices.Backward(j.layers) {
		env = env.withFields(layer.Get("variables"))
	}
	return env
}

// script flattens a script's nested lists and follows its !reference tags.
func (p *pipeline) script(n yamlfile.Node, depth int) []word {
	if !n.Exists() || !p.spend(n, len(n.Text()), depth) {
		return nil
	}
	if n.IsScalar() {
		return []word{scalarWord(n)}
	}
	items := n.Items()
	if n.HasTag("!reference") && len(items) > 1 {
		target := p.job(p.top[items[0].Text()]).own(items[1].Text())
		for _, key := range items[2:] {
			p.spend(key, target.Len(), depth)
			target = target.Get(key.Text())
		}
		return p.script(target, depth+1)
	}
	var pieces []word
	for _, item := range items {
		pieces = append(pieces, p.script(item, depth)...)
	}
	return pieces
}
