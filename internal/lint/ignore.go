package lint

import (
	"fmt"
	"slices"
	"strings"
)

// ignores holds the `# lockd:ignore RULE reason` comments of a file, by the line that each one covers.
type ignores map[ignore]bool

type ignore struct {
	rule string
	line int
}

func (ig ignores) cover(rule string, lines ...int) bool {
	return slices.ContainsFunc(lines, func(line int) bool { return ig[ignore{rule, line}] })
}

// readIgnores reads lines rather than YAML comments, so that a comment inside a script counts too.
// A comment after text covers its own line; one that stands alone covers the next line that has text.
func (src source) readIgnores() (ignores, []Finding) {
	found := ignores{}
	var faults []Finding
	var pending []string
	for i, line := range src.lines {
		if rule, fault, ok := parseIgnore(line); fault != "" {
			faults = append(faults, src.finding(problem{rule: ignoreInvalid, message: fault,
				fix: fix{advice: "Write `# lockd:ignore RULE reason`, with a rule that `lockd explain` lists."}}, i+1))
		} else if ok {
			pending = append(pending, rule)
		}
		if trimmed := strings.TrimSpace(line); trimmed != "" && !strings.HasPrefix(trimmed, "#") {
			for _, rule := range pending {
				found[ignore{rule, i + 1}] = true
			}
			pending = nil
		}
	}
	return found, faults
}

func parseIgnore(line string) (rule, fault string, ok bool) {
	before, after, ok := strings.Cut(line, "lockd:ignore")
	if !ok || !strings.HasSuffix(strings.TrimRight(before, " \t"), "#") {
		return "", "", false
	}
	words := append(strings.Fields(after), "", "")
	rule = strings.ToLower(strings.TrimRight(words[0], ":,"))
	if _, known := findRule(rule); !known {
		return "", fmt.Sprintf("this comment silences nothing: there is no rule %.40q", rule), false
	}
	if words[1] == "" {
		return "", "this comment silences nothing: it gives no reason", false
	}
	return rule, "", true
}
