package lint

import "slices"

const (
	// maxInheritance is GitLab's own limit on extends; its limit on !reference is one less.
	maxInheritance = 11
	// maxInheritedMiB bounds what extends, default and !reference may expand a file to, as for aliases.
	maxInheritedMiB = 16
	// inheritanceCost is what following one extends or !reference counts for, in bytes.
	inheritanceCost = 64
)

// countExpansion adds size bytes to what the pipeline has expanded to, and reports whether it is within its limits.
func (p *pipeline) countExpansion(at node, size, depth int) bool {
	p.expanded += size + inheritanceCost
	src := p.root.src
	if at.src != nil {
		src = at.src
	}
	switch {
	case p.err != nil:
	case depth > maxInheritance:
		p.err = src.Errorf(at.Node, "extends or !reference loops, or nests more than %d deep", maxInheritance)
	case p.expanded > len(p.root.src.Text)+maxInheritedMiB<<20:
		p.err = src.Errorf(at.Node, "extends, default and !reference expand to more than the limit of %d MiB",
			maxInheritedMiB)
	}
	return p.err == nil
}

// gitlabJob is a job with all that it inherits.
type gitlabJob struct {
	pipeline *pipeline
	node     node
	layers   []node // the job and what it extends; the first that has a key wins
	// missing names the templates that it extends and that were not found.
	missing []string
	// partial means that another file may set any key that is not set here.
	partial bool
}

func (p *pipeline) job(name string) gitlabJob {
	job := gitlabJob{pipeline: p, node: p.first(name)}
	p.countExpansion(job.node, p.first("default").Len(), 0)
	p.addLayers(&job, name, 0)
	return job
}

func (p *pipeline) addLayers(job *gitlabJob, name string, depth int) {
	if p.top[name] == nil {
		job.partial, job.missing = true, append(job.missing, name)
	}
	var extends node
	for _, layer := range p.top[name] {
		size := layer.Len() + layer.Get("variables").Len() + layer.Get("rules").Len() + layer.Get("extends").Len() +
			layer.Get("inherit", "default").Len() + layer.Get("inherit", "variables").Len()
		if !p.countExpansion(layer, size, depth) {
			return
		}
		job.layers = append(job.layers, layer)
		if !extends.Exists() {
			extends = layer.Get("extends")
		}
	}
	for _, parent := range slices.Backward(extends.oneOrMany()) {
		p.addLayers(job, parent.Text(), depth+1)
	}
}

func firstField(layers []node, key string) node {
	for _, layer := range layers {
		field := layer.Get(key)
		if field.Exists() {
			return field
		}
	}
	return node{}
}

// own returns a key of the job or of what it extends.
func (j gitlabJob) own(key string) node { return firstField(j.layers, key) }

// get returns a key of the job, of what it extends, or else of the pipeline's defaults.
func (j gitlabJob) get(key string) node {
	field := j.own(key)
	if field.Exists() || j.partial || !j.inherits("default", key) {
		return field
	}
	field = firstField(j.pipeline.top["default"], key)
	if !field.Exists() && slices.Contains([]string{"before_script", "after_script", "image"}, key) {
		return j.pipeline.first(key)
	}
	return field
}

func (j gitlabJob) inherits(section, name string) bool {
	choice := j.own("inherit").Get(section)
	return choice.IsNull() || isYes(choice) ||
		slices.ContainsFunc(choice.Items(), func(n node) bool { return n.Text() == name })
}

func (j gitlabJob) variables(s scope) *variables {
	p := j.pipeline
	if p.globals == nil {
		p.globals = s.gitlabVariables(nil, p.top["variables"])
	}
	env := p.globals
	choice := j.own("inherit").Get("variables")
	if !choice.IsNull() && !isYes(choice) {
		env = s.gitlabVariables(nil, nil)
		for _, name := range choice.Items() {
			env = env.with(name.Text(), p.globals.get(name.Text()))
		}
	}
	var sections []node
	for _, layer := range j.layers {
		sections = append(sections, layer.Get("variables"))
	}
	env = s.gitlabVariables(env, sections)

	// Any rule may match, and a matrix has a job for each of its values.
	var branches []*variables
	for _, rule := range slices.Concat(p.first("workflow").Get("rules").Items(), j.own("rules").Items()) {
		section := rule.Get("variables")
		if !section.Exists() {
			continue
		}
		if p.countExpansion(rule, section.Len(), 0) {
			branches = append(branches, s.gitlabVariables(env, []node{section}), env)
		}
	}
	env, branches = env.join(branches[:min(len(branches), maxChoices)]), nil
	for _, row := range j.own("parallel").Get("matrix").Items() {
		branches = append(branches, s.gitlabVariables(env, []node{row}))
	}
	return env.join(branches[:min(len(branches), maxChoices)])
}

// gitlabVariables adds sections of variables to env, or to the predefined ones if that is nil. The first section wins.
func (s scope) gitlabVariables(env *variables, sections []node) *variables {
	if env == nil {
		env = env.with("CI_PROJECT_DIR", word{text: workspace})
	}
	for _, section := range slices.Backward(sections) {
		if section.IsMap() {
			env = env.withFields(section, s.gitlabVariable)
			env.expandsReferences = true
		}
	}
	return env
}

// gitlabVariable reads `NAME: VALUE`, a matrix's `NAME: [A, B]`, and one that a person sets on starting a pipeline.
func (s scope) gitlabVariable(field node) word {
	value := s.value(field)
	if field.IsMap() {
		value = s.value(field.Get("value"))
	}
	var options []string
	for _, option := range append(field.Items(), field.Get("options").Items()...) {
		options = append(options, option.Text())
	}
	if options != nil || field.Get("description").Exists() {
		value = word{oneOf("inputs."+field.Key(), options...), field.keySpan()}
	}
	return value
}

// script flattens a script's nested lists and follows its !reference tags.
func (p *pipeline) script(n node, depth int) []word {
	if !n.Exists() {
		return nil
	}
	if !p.countExpansion(n, len(n.Text()), depth) {
		return nil
	}
	if n.IsScalar() {
		return []word{scalarWord(n)}
	}
	items := n.Items()
	if n.HasTag("!reference") && len(items) > 1 {
		if items[0].Text() == ".lockd-setup" && p.top[".lockd-setup"] == nil { // lockd's own, included from elsewhere
			return []word{{`eval "$(lockd shim DIR)"`, n.keySpan()}}
		}
		target := p.job(items[0].Text()).own(items[1].Text())
		for _, key := range items[2:] {
			p.countExpansion(key, target.Len(), depth)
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
