package lint

import "strings"

// variables is a command's environment, as layers. A layer never changes, so scopes share them. Nil is empty.
type variables struct {
	own   map[string]word
	outer *variables
	// expandsReferences means that a value may name other variables, as in GitLab.
	expandsReferences bool
}

// maxReferences bounds how deep one variable is followed into others.
const maxReferences = 3

func (v *variables) with(name string, value word) *variables {
	return &variables{own: map[string]word{name: value.unlessTooLong()}, outer: v}
}

// withAssignment adds the variable of a word such as NAME=value.
func (v *variables) withAssignment(w word) *variables {
	name, value, ok := strings.Cut(w.text, "=")
	if !ok {
		return v
	}
	return v.with(name, w.part(value))
}

// withUnknown adds a variable whose value comes from somewhere that the file does not show.
func (v *variables) withUnknown(name string, from node) *variables {
	return v.with(name, word{unknown(name), scalarWord(from).at.find(name)})
}

// withFields adds the variables of a YAML mapping, each with the value that read gives it.
func (v *variables) withFields(mapping node, read func(field node) word) *variables {
	if !mapping.IsMap() {
		return v
	}
	layer := &variables{own: map[string]word{}, outer: v}
	for _, field := range mapping.Fields() {
		layer.own[field.Key()] = read(field).unlessTooLong()
	}
	return layer
}

// get returns a variable, or an empty word.
func (v *variables) get(name string) word {
	value, _ := v.lookUp(name)
	return value
}

func (v *variables) lookUp(name string) (word, bool) { return v.follow(name, maxReferences) }

func (v *variables) follow(name string, depth int) (word, bool) {
	for layer := v; layer != nil; layer = layer.outer {
		value, found := layer.own[name]
		if found && layer.expandsReferences && depth > 0 && strings.Count(value.text, "$") <= 8 {
			value.text = v.substitute(value.text, depth-1)
		}
		if found {
			return value.unlessTooLong(), true
		}
	}
	return word{}, false
}

// substitute fills in each $NAME and ${NAME} that is known.
func (v *variables) substitute(text string, depth int) string {
	return placeholder().ReplaceAllStringFunc(text, func(reference string) string {
		name := strings.TrimSuffix(strings.TrimPrefix(reference[1:], "{"), "}")
		value, found := v.follow(name, depth)
		if !found {
			return reference
		}
		return value.text
	})
}

// join returns the environment after a choice between branches that started from v.
func (v *variables) join(branches []*variables) *variables {
	joined := map[string]word{}
	for _, branch := range branches {
		for layer := branch; layer != v && layer != nil; layer = layer.outer {
			for name, value := range layer.own {
				joined[name] = value
			}
		}
	}
	if len(joined) == 0 {
		return v
	}
	for name, value := range joined {
		var texts []string
		for _, branch := range branches {
			texts = append(texts, branch.get(name).text)
		}
		joined[name] = word{oneOf(name, texts...), value.at}
	}
	return &variables{own: joined, outer: v}
}

// withLayers adds all the variables of other.
func (v *variables) withLayers(other *variables) *variables {
	if other == nil {
		return v
	}
	flat := &variables{own: map[string]word{}, outer: v}
	for layer := other; layer != nil; layer = layer.outer {
		for name, value := range layer.own {
			_, hidden := flat.own[name]
			if !hidden {
				flat.own[name] = value
			}
		}
	}
	return flat
}
