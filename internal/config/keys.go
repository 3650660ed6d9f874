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

// readKeys hands each field of a mapping to its key. An error that has no place yet gets that of the field.
func readKeys(file yamlfile.File, mapping yamlfile.Node, what string, keys []key) error {
	names := make([]string, len(keys))
	for i, k := range keys {
		names[i] = k.name
	}
	if !mapping.IsMap() {
		return file.Errorf(mapping, "%s must hold `key: value` lines, starting with `%s:`", what, names[0])
	}
	if first, again := mapping.RepeatedKey(); again.Exists() {
		return file.Errorf(again, "the key %.40q is already set on line %d; remove one, or start a new entry with a dash",
			again.Key(), first.Line())
	}
	for _, field := range mapping.Fields() {
		i := slices.Index(names, field.Key())
		if i < 0 {
			return file.Errorf(field, "unknown key %.40q in %s; %s", field.Key(), what, suggest(field.Key(), names))
		}
		err := keys[i].read(field)
		if _, placed := errors.AsType[*yamlfile.Error](err); placed {
			return err
		} else if err != nil {
			return file.Errorf(field, "%s: %v", field.Key(), err)
		}
	}
	return nil
}

// suggest names the choice that typed is a likely slip for, or else all of them.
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

// oneOf returns a parser for a fixed set of words, in any letter case.
func oneOf[T ~string](choices ...T) func(string) (T, error) {
	return func(text string) (T, error) {
		words := make([]string, len(choices))
		for i, choice := range choices {
			if words[i] = string(choice); strings.EqualFold(text, words[i]) {
				return choice, nil
			}
		}
		return "", fmt.Errorf("unknown value %.40q; %s", text, suggest(text, words))
	}
}
