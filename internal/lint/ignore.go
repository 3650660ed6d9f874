package lint

import (
	"fmt"
	"slices"
	"strings"
)

// ignores holds the `# lockd:ignore RULE reason` comments of a file.
type ignores struct {
	covered map[ignore]bool
	faults  []problem
}

type ignore struct {
	rule string
	line int
}

// silences reports whether a comment turns the rule off at any of the spans, or on the first line of a span's scalar.
func silences(rule string, spans ...span) bool {
	return slices.ContainsFunc(spans, func(at span) bool {
		if at.node.src == nil {
			return false
		}
		covered := at.node.src.ignores().covered
		return len(covered) > 0 && (covered[ignore{rule, at.locate().line}] || covered[ignore{rule, at.node.Line()}])
	})
}

func (r run) silences(rule string) bool { return silences(rule, r.at, r.entry, r.step.node.keySpan()) }

// readIgnores reads lines rather than YAML comments, so that a comment inside a script counts too.
// A comment after text covers its own line; one that stands alone covers the next line that has text.
func (src *source) readIgnores() ignores {
	found := ignores{covered: map[ignore]bool{}}
	if !strings.Contains(src.Text, "lockd:ignore") {
		return found
	}
	var pending []string
	offset := 0
	for i, line := range src.lines {
		rule, fault := parseIgnore(line)
		if fault != "" {
			found.faults = append(found.faults, problem{
				rule: ignoreInvalid, at: src.wordAt(offset, offset).at, message: fault,
				fix: fix{advice: "Write `# lockd:ignore RULE reason`, with a rule that `lockd explain` lists."},
			})
		}
		if rule != "" {
			pending = append(pending, rule)
		}
		trimmed := strings.TrimSpace(line)
		if trimmed != "" && !strings.HasPrefix(trimmed, "#") {
			for _, rule := range pending {
				found.covered[ignore{rule, i + 1}] = true
			}
			pending = nil
		}
		offset += len(line) + 1
	}
	return found
}

// parseIgnore returns the rule that a line's comment silences, or what is wrong with the comment, or neither.
func parseIgnore(line string) (rule, fault string) {
	before, after, ok := strings.Cut(line, "lockd:ignore")
	if !ok || !strings.HasSuffix(strings.TrimRight(before, " \t"), "#") {
		return "", ""
	}
	words := append(strings.Fields(after), "", "")
	rule = strings.ToLower(strings.TrimRight(words[0], ":,"))
	_, known := findRule(rule)
	switch {
	case !known:
		return "", fmt.Sprintf("this comment silences nothing: there is no rule %.40q", rule)
	case words[1] == "":
		return "", "this comment silences nothing: it gives no reason"
	}
	return rule, ""
}
