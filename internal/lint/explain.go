package lint

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/agext/levenshtein"
	"github.com/mitchellh/go-wordwrap"
)

// rule is what users are told about a rule: by findings, by lockd explain, in SARIF and in the docs.
type rule struct {
	name     string
	severity Severity
	finds    string // one line
	why      string // shown with every finding
	detail   string
	ignore   string
	bad      string
	good     string
}

// explanation is a rule as `lockd explain --json` prints it.
type explanation struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	Finds    string   `json:"finds"`
	Why      string   `json:"why"`
	Detail   string   `json:"detail"`
	Bad      string   `json:"bad"`
	Good     string   `json:"good"`
	Ignore   string   `json:"when_to_ignore"`
}

func findRule(name string) (rule, bool) {
	i := slices.IndexFunc(rules, func(r rule) bool { return r.name == strings.ToLower(name) })
	if i < 0 {
		return rule{}, false
	}
	return rules[i], true
}

// RuleNames returns the name of every rule.
func RuleNames() []string {
	names := make([]string, len(rules))
	for i, r := range rules {
		names[i] = r.name
	}
	return names
}

// ListRules writes one line for each rule, or each rule's whole explanation as JSON.
func ListRules(w io.Writer, asJSON bool) error {
	var all []explanation
	var list strings.Builder
	for _, r := range rules {
		all = append(all, r.explanation())
		fmt.Fprintf(&list, "%-30s %-8s %s\n", r.name, r.severity, r.finds)
	}
	if asJSON {
		return writeJSON(w, all)
	}
	_, err := io.WriteString(w, list.String())
	return err
}

// Explain writes why a rule exists, a bad and a good example, and when to ignore it.
func Explain(w io.Writer, name string, asJSON bool) error {
	r, ok := findRule(name)
	switch {
	case !ok:
		distance := func(known string) int { return levenshtein.Distance(fmt.Sprintf("%.40s", name), known, nil) }
		nearest := slices.MinFunc(RuleNames(), func(a, b string) int { return distance(a) - distance(b) })
		return fmt.Errorf("there is no rule %.40q; the nearest is %s, and `lockd explain` lists them all",
			name, nearest)
	case asJSON:
		return writeJSON(w, r.explanation())
	}
	_, err := io.WriteString(w, r.text())
	return err
}

func (r rule) explanation() explanation {
	return explanation{r.name, r.severity, r.finds, r.why, r.detail, r.bad, r.good, r.ignore}
}

func (r rule) text() string {
	indent := func(example string) string {
		return "    " + strings.ReplaceAll(strings.TrimSuffix(example, "\n"), "\n", "\n    ")
	}
	return fmt.Sprintf("%s (%s)\n%s\n\n%s\n\n%s\n\nBad:\n%s\n\nGood:\n%s\n\n%s\n",
		r.name, r.severity, r.finds, wrap("Why: "+r.why), wrap(r.detail), indent(r.bad), indent(r.good),
		wrap("When to ignore it: "+r.ignore))
}

func (r rule) markdown() string {
	return fmt.Sprintf("## %s\n\nSeverity: %s. %s\n\n%s\n\n%s\n\nBad:\n\n```yaml\n%s```\n\nGood:\n\n"+
		"```yaml\n%s```\n\n%s\n",
		r.name, r.severity, r.finds, wrap(r.why), wrap(r.detail), r.bad, r.good, wrap("When to ignore it: "+r.ignore))
}

func wrap(paragraph string) string { return wordwrap.WrapString(paragraph, textWidth) }
