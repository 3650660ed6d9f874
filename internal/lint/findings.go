package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// Severity says how much a finding matters. Only notes leave a report clean.
type Severity string

// The severities, as SARIF spells them too.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Finding is one fault in one place.
type Finding struct {
	Rule     string   `json:"rule"`
	Severity Severity `json:"severity"`
	File     string   `json:"file"`
	Line     int      `json:"line"`
	Message  string   `json:"message"`
	Why      string   `json:"why"`
	// Fix is the advice, followed by the lines of Patch.
	Fix string `json:"fix"`
	// Limits is the chain of limits that the finding is about, outermost first.
	Limits []Limit `json:"limits,omitempty"`
	// Patch is the fix as new lines, where the linter can write it.
	Patch []Replacement `json:"patch,omitempty"`

	advice, sourceLine string
}

// Limit is one link in a finding's chain of limits.
type Limit struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// Line is zero for a default.
	Line    int  `json:"line,omitempty"`
	Default bool `json:"default,omitempty"`
}

// problem is a finding as a rule states it, before it has been placed in the file.
type problem struct {
	rule     string
	severity Severity // if not the rule's own
	// It is reported at the key of field, or else at a spot.
	field yamlfile.Node
	at    spot
	step  yamlfile.Node // an ignore comment may stand at its start too
	// cause is a command elsewhere in the file that the message should point to.
	cause     spot
	causeName string
	message   string
	limits    []limit
	fix       fix
	// oncePerFix drops the problem if one that is already reported has the same fix.
	oncePerFix bool
}

func (m *model) problems() []problem {
	var all []problem
	for _, r := range m.runs {
		all = append(all, slices.Concat(checkNesting(r), checkHardTimeoutOnly(r), checkCancellation(r), checkSignal(r))...)
	}
	for _, p := range m.pods {
		all = append(all, slices.Concat(checkProbes(p), checkGrace(p))...)
	}
	for _, w := range m.webhooks {
		all = append(all, checkWebhook(w)...)
	}
	return all
}

// findings places problems in the file, less the silenced ones. What several jobs share is reported once.
func (src source) findings(problems []problem, silenced ignores) []Finding {
	type identity struct {
		position yamlfile.Position
		line     int
		offset   int
		message  string
	}
	var findings []Finding
	seen, offered := map[identity]bool{}, map[edit]bool{}
	for _, p := range problems {
		position, _ := cmp.Or(p.field, p.at.node).TextStart()
		id := identity{position, p.field.Line(), p.at.offset, p.message}
		sharesFix := p.oncePerFix && len(p.fix.edits) == 1
		if seen[id] || sharesFix && offered[p.fix.edits[0]] {
			continue
		}
		seen[id] = true
		line := p.field.Line()
		if line == 0 {
			line = src.locate(p.at).line
		}
		if silenced.cover(p.rule, line, p.at.node.Line(), p.step.Line()) {
			continue
		}
		findings = append(findings, src.finding(p, line))
		if sharesFix {
			offered[p.fix.edits[0]] = true
		}
	}
	return findings
}

func (src source) finding(p problem, line int) Finding {
	rule, _ := findRule(p.rule)
	f := Finding{
		Rule: p.rule, Severity: cmp.Or(p.severity, rule.severity), File: src.Name, Line: line, Message: p.message, Why: rule.why,
		Fix: p.fix.advice, Patch: src.patch(p.fix.edits), advice: p.fix.advice, sourceLine: excerpt(src.line(line)),
	}
	if p.causeName != "" {
		f.Message += fmt.Sprintf(": %s, on line %d", p.causeName, src.locate(p.cause).line)
	}
	for _, r := range f.Patch {
		f.Fix += fmt.Sprintf("\nReplace line %d with:\n%s", r.Line, r.Text)
	}
	for _, l := range p.limits {
		link := Limit{Name: l.name, Value: l.shownValue(), Default: l.origin != written}
		if l.origin == written {
			link.Line = src.locate(l.at).line
		}
		f.Limits = append(f.Limits, link)
	}
	return f
}

// excerpt copies the start of a line, so that a finding does not keep its whole file in memory.
func excerpt(line string) string {
	shown := fmt.Sprintf("%.200s", line)
	if len(shown) < len(line) {
		shown += "…"
	}
	return strings.TrimSpace(shown)
}
