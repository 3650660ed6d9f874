package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agext/levenshtein"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// key is one key that a mapping may have.
type key struct {
	name string
	read func(yamlfile.Node) error
}

// keyInto returns a key that stores what read makes of its field.
func keyInto[T any](name string, target *T, read func(yamlfile.Node) (T, error)) key {
	return key{name, func(field yamlfile.Node) (err error) {
		*target, err = read(field)
		return err
	}}
}

// readKeys hands each field of a mapping to its key. what names the mapping in errors.
// An error that has no line yet gets that of its field.
func readKeys(file yamlfile.File, mapping yamlfile.Node, what string, keys []key) error {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	if !mapping.IsMap() {
		return file.Errorf(mapping, "%s must hold `key: value` lines, starting with `%s:`", what, names[0])
	}
	first, again := mapping.RepeatedKey()
	if again.Exists() {
		return file.Errorf(again, "the key %.40q is already set on line %d; "+
			"remove one, or start a new entry with a dash", again.Key(), first.Line())
	}
	for _, field := range mapping.Fields() {
		i := slices.Index(names, field.Key())
		if i < 0 {
			return file.Errorf(field, "unknown key %.40q in %s; %s", field.Key(), what, suggest(field.Key(), names))
		}
		err := keys[i].read(field)
		_, hasLine := errors.AsType[*yamlfile.Error](err)
		if hasLine {
			return err
		}
		if err != nil {
			return file.Errorf(field, "%s: %v", field.Key(), err)
		}
	}
	return nil
}

// suggest names the choice of which typed is a likely misspelling, or else all of them.
func suggest(typed string, choices []string) string {
	typed = strings.ToLower(fmt.Sprintf("%.40s", typed))
	distance := func(choice string) int { return levenshtein.Distance(typed, choice, nil) }
	nearest := slices.MinFunc(choices, func(a, b string) int { return distance(a) - distance(b) })
	if distance(nearest) <= max(2, len(nearest)/3) {
		return fmt.Sprintf("did you mean %q?", nearest)
	}
	return "use one of " + strings.Join(choices, ", ")
}

// scalar returns the text of a field that must have one value.
func scalar(field yamlfile.Node) (string, error) {
	switch {
	case field.IsNull():
		return "", errors.New("the value is missing; give one, or remove the key")
	case !field.IsScalar():
		return "", errors.New("this takes a single value, not a list or a mapping")
	}
	return field.Text(), nil
}

// eachValue reads a field that has one value, or a list of them.
func eachValue(file yamlfile.File, field yamlfile.Node, read func(yamlfile.Node) error) error {
	values := []yamlfile.Node{field}
	if field.IsList() {
		values = field.Items()
	}
	if slices.ContainsFunc(values, func(v yamlfile.Node) bool { return v.IsMap() || v.IsList() }) {
		return errors.New("this takes a value, or a list of values")
	}
	for _, value := range values {
		_, err := scalar(value)
		if err == nil {
			err = read(value)
		}
		if err != nil {
			return file.Errorf(value, "%.40s: %v", field.Key(), err)
		}
	}
	return nil
}

// readMatchEntries reads a list whose entries each start with a match, as those of policies and notify do.
func readMatchEntries[T any](file yamlfile.File, list yamlfile.Node, read entryReader[T]) ([]T, error) {
	if !list.IsList() && !list.IsNull() {
		return nil, errors.New(`this must be a list; start each entry with a dash, as in - match: "prod/**"`)
	}
	var entries []T
	for _, item := range list.Items() {
		entry, err := read(file, item)
		if err != nil {
			return nil, err
		}
		entries = append(entries, entry)
	}
	return entries, nil
}

type entryReader[T any] func(file yamlfile.File, item yamlfile.Node) (T, error)

// oneOf returns a parser for a fixed set of words, in any letter case.
func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		words := make([]string, len(choices))
		for i, choice := range choices {
			words[i] = string(choice)
			if strings.EqualFold(text, words[i]) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("unknown value %.40q; %s", text, suggest(text, words))
	}
}
