package lint

import (
	"slices"
	"strings"
)

// githubContext is what a workflow's expressions can name, when one event starts it.
type githubContext struct {
	event string // empty if the workflow has an unknown caller
	ref   string
	// inputs gives the inputs of this workflow or action, and eventInputs those of a workflow_dispatch event.
	inputs, eventInputs func(name string) string
	matrix              node
	actionPath          string
}

// maxBranches bounds for how many of a push's branches a workflow is read.
const maxBranches = 4

// githubEvents returns a context for each way in which a workflow can start.
func githubEvents(root node) []githubContext {
	on := root.Get("on")
	anyInput := func(name string) string { return unknown("inputs." + name) }
	noInput := func(name string) string {
		if on.Get("workflow_dispatch", "inputs", name).Exists() || on.Get("workflow_call", "inputs", name).Exists() {
			return ""
		}
		return anyInput(name)
	}
	called := githubContext{ref: nonEmpty("github.ref"), inputs: anyInput, eventInputs: anyInput}
	events := on.Fields()
	if !on.IsMap() {
		events = on.oneOrMany()
	}
	var contexts []githubContext
	for _, event := range events {
		c := githubContext{event: event.Key(), ref: called.ref, inputs: noInput, eventInputs: noInput}
		if !on.IsMap() {
			c.event = event.Text()
		}
		switch c.event {
		case "workflow_call":
			c = called
		case "workflow_dispatch":
			c.inputs = func(name string) string { return manualInput(event.Get("inputs", name), name) }
			c.eventInputs = c.inputs
		case "pull_request":
			// Once it is merged, the ref is that of the base branch.
			if !slices.ContainsFunc(event.Get("types").oneOrMany(), func(n node) bool { return n.Text() == "closed" }) {
				c.ref = "refs/pull/" + nonEmpty("number") + "/merge"
			}
		}
		for _, ref := range pushedRefs(event, c) {
			c.ref = ref
			contexts = append(contexts, c)
		}
	}
	if len(contexts) == 0 {
		return []githubContext{called}
	}
	return contexts
}

// pushedRefs returns the branches that a push is limited to, if it lists a few plain names, or else c's ref.
func pushedRefs(event node, c githubContext) []string {
	var refs []string
	for _, branch := range event.Get("branches").oneOrMany() {
		refs = append(refs, "refs/heads/"+branch.Text())
	}
	listed := len(refs) > 0 && len(refs) <= maxBranches && !strings.ContainsAny(strings.Join(refs, ""), "*?+![")
	if c.event != "push" || !listed || event.Get("tags").Exists() {
		return []string{c.ref}
	}
	return refs
}

func manualInput(declaration node, name string) string {
	var options []string
	for _, option := range declaration.Get("options").Items() {
		options = append(options, option.Text())
	}
	return oneOf("inputs."+name, options...)
}

// with returns the context in which env is known too.
func (c githubContext) with(env *variables) expressionContext {
	return func(name string) string {
		section, rest, _ := strings.Cut(name, ".")
		input, isEventInput := strings.CutPrefix(name, "github.event.inputs.")
		switch {
		case section == "inputs":
			return c.inputs(rest)
		case isEventInput:
			return c.eventInputs(input)
		case section == "matrix":
			return matrixValue(c.matrix, rest)
		case section == "github":
			return c.github(rest)
		}
		value, isSet := env.lookUp(rest)
		if section == "env" && isSet {
			return value.text
		}
		return unknown(name)
	}
}

func (c githubContext) github(name string) string {
	full := "github." + name
	ofPullRequest := slices.Contains([]string{"head_ref", "base_ref", "event.number", "event.pull_request",
		"event.pull_request.number", "event.pull_request.head.ref"}, name)
	switch {
	case name == "workspace":
		return workspace
	case name == "action_path":
		return c.actionPath
	case name == "ref":
		return c.ref
	case name == "ref_name" && c.ref != nonEmpty("github.ref"):
		return strings.TrimPrefix(strings.TrimPrefix(c.ref, "refs/heads/"), "refs/pull/")
	case slices.Contains([]string{"run_id", "run_number", "sha", "workflow", "ref_name", "repository"}, name):
		return nonEmpty(full)
	case c.event == "":
		return unknown(full)
	case name == "event_name":
		return c.event
	case ofPullRequest && strings.HasPrefix(c.event, "pull_request"):
		return nonEmpty(full)
	case ofPullRequest || strings.HasPrefix(name, "event.pull_request.") && !strings.HasPrefix(c.event, "pull_request"):
		return ""
	}
	return unknown(full)
}

// matrixValue returns all that matrix.NAME is in any of a matrix's jobs.
func matrixValue(matrix node, name string) string {
	keys := strings.Split(name, ".")
	axis, extras := matrix.Get(keys[0]), matrix.Get("include")
	if axis.IsScalar() || extras.IsScalar() || axis.Len()+extras.Len() > maxChoices {
		return unknown("matrix." + name)
	}
	var values []string
	for _, item := range axis.Items() {
		values = append(values, item.Get(keys[1:]...).Text())
	}
	for _, extra := range extras.Items() {
		value := extra.Get(keys...)
		if value.IsScalar() {
			values = append(values, value.Text())
		}
	}
	if slices.ContainsFunc(values, isExpression) {
		return unknown("matrix." + name)
	}
	return oneOf("matrix."+name, values...)
}
