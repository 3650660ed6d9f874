package lint

import (
	"slices"
	"strings"
)

// A value is text in which placeholders stand for what the files do not show. They look like GitHub's expressions,
// so that a value can become part of a script and be parsed again:
//
//	${{?name}}  anything
//	${{+name}}  anything but the empty text
//	${{|a|b}}   one of these
//
// A shell's variable that is not known stays as it is written, and stands for anything too.
var placeholder = lazyRegexp(`\$\{\{.*?\}\}|\$\{[^}]*\}|\$\w*`)

// maxChoices bounds how many values one word may stand for.
const maxChoices = 256

var nameCleaner = strings.NewReplacer("{", "", "}", "", " ", "", "\n", "", "\t", "", "$", "", "|", "", "/", "")

func unknown(name string) string  { return "${{?" + nameCleaner.Replace(name) + "}}" }
func nonEmpty(name string) string { return "${{+" + nameCleaner.Replace(name) + "}}" }

// isExpression reports whether something fills in text later: a shell, a CI system or a template engine.
func isExpression(text string) bool {
	return strings.ContainsAny(text, "$`") || strings.Contains(text, "{{")
}

// oneOf returns a value that stands for any of these. If it cannot list them, it is the unknown of that name.
func oneOf(name string, values ...string) string {
	if len(values) > 0 && !slices.ContainsFunc(values, func(v string) bool { return v != values[0] }) {
		return values[0]
	}
	var all []string
	for _, value := range values {
		all = append(all, choices(value)...)
	}
	slices.Sort(all)
	all = slices.Compact(all)
	unlistable := func(value string) bool { return strings.ContainsAny(value, "$`{}| \t\n") }
	if len(all) == 0 || len(all) > maxChoices || slices.ContainsFunc(all, unlistable) {
		return unknown(name)
	}
	return "${{|" + strings.Join(all, "|") + "}}"
}

// choices lists each value that text may have. Unknown parts stay as placeholders.
func choices(text string) []string {
	before, rest, found := strings.Cut(text, "${{|")
	list, after, closed := strings.Cut(rest, "}}")
	if !found || !closed {
		return []string{text}
	}
	heads, tails := strings.Split(list, "|"), choices(after)
	if len(heads)*len(tails) > maxChoices {
		return []string{before + unknown("")}
	}
	var all []string
	for _, head := range heads {
		for _, tail := range tails {
			all = append(all, before+head+tail)
		}
	}
	return all
}

// truth is the three-valued result of a condition: the files may not show whether it holds.
type truth int

const (
	no truth = iota
	maybe
	yes
)

func (t truth) not() truth { return yes - t }

func truthOf(holds bool) truth {
	if holds {
		return yes
	}
	return no
}

// forChoices tests each value that text may have. It returns the answer if all agree, and otherwise maybe.
func forChoices(text string, test func(choice string) truth) truth {
	least, most := yes, no
	for _, choice := range choices(text) {
		answer := test(choice)
		least, most = min(least, answer), max(most, answer)
	}
	if least != most {
		return maybe
	}
	return least
}

func isEmpty(text string) truth {
	return forChoices(text, func(choice string) truth {
		switch {
		case choice == "":
			return yes
		case strings.Contains(choice, "${{+") || placeholder().ReplaceAllString(choice, "") != "":
			return no
		}
		return maybe
	})
}

func equals(a, b string) truth {
	if isExpression(b) {
		a, b = b, a
	}
	switch {
	case isExpression(b):
		return maybe
	case b == "":
		return isEmpty(a)
	}
	return forChoices(a, func(choice string) truth {
		if !isExpression(choice) {
			return truthOf(choice == b)
		}
		return min(maybe, truthOf(strings.HasPrefix(b, knownStart(choice))))
	})
}

// knownStart returns text up to its first placeholder.
func knownStart(text string) string {
	start, _, _ := strings.Cut(text, "$")
	return start
}

// word is a piece of text as a program receives it, and where it is written.
type word struct {
	text string
	at   span
}

func scalarWord(n node) word { return word{n.Text(), span{node: n, text: n.Text()}} }

// part returns the word for some of w's text.
func (w word) part(text string) word { return word{text, w.at.find(text)} }

// unlessTooLong returns w, or an unknown value if w is too long for a setting. Every job may read the same setting
// again, so a huge one would multiply the linter's work.
func (w word) unlessTooLong() word {
	if len(w.text) > maxLineBytes {
		return word{unknown(""), span{node: w.at.node, inexact: true}}
	}
	return w
}

// fields splits a word that holds arguments.
func fields(w word) []word {
	var words []word
	whole, from := w.part(w.text), 0
	for field := range strings.FieldsSeq(w.text) {
		from += strings.Index(w.text[from:], field)
		words = append(words, word{quoteRemover.Replace(field), whole.at.slice(from, from+len(field))})
		from += len(field)
	}
	return words
}

var quoteRemover = strings.NewReplacer(`"`, "", "'", "")

func hasWord(words []word, texts ...string) bool {
	return slices.ContainsFunc(words, func(w word) bool { return slices.Contains(texts, w.text) })
}
