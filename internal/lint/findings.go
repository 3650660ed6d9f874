package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Severity says how much a finding matters. Only notes leave a report clean.
type Severity string

// The severities, as SARIF spells them too.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
	Note    Severity = "note"
)

// Finding is one fault, at the line where it can be fixed.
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
	// Patch is the fix as new lines of File, where the linter can write it.
	Patch []Replacement `json:"patch,omitempty"`
	// Places are the other lines that the same fault concerns.
	Places []Place `json:"places,omitempty"`

	advice, sourceLine string
	certain            bool
	// cause is the same for findings that are to be reported as one.
	cause string
	// ifWebhookSelects holds a pod's labels, if the finding counts only where a webhook's Service selects them.
	ifWebhookSelects map[string]string
}

// Limit is one link in a finding's chain of limits.
type Limit struct {
	Name  string `json:"name"`
	Value string `json:"value"`
	// File is empty for the finding's own, and Line is zero for a default.
	File    string `json:"file,omitempty"`
	Line    int    `json:"line,omitempty"`
	Default bool   `json:"default,omitempty"`
}

// Place is a line of a file.
type Place struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// problem is a finding as a rule states it, before it has been placed in its file.
type problem struct {
	rule     string
	severity Severity // if not the rule's own
	why      string   // if not the rule's own
	at       span
	step     node // an ignore comment may stand at its start too
	places   []span
	message  string
	limits   []limit
	fix      fix
	// Problems with the same cause become one finding. If cause is empty, those at the same span do.
	cause            string
	ifWebhookSelects map[string]string
}

func (m *model) problems() []problem {
	all := slices.Concat(checkHardTimeouts(m.runs), checkSharedBudget(m.runs), checkCancellations(m.runs))
	all = append(all, checkSignals(m.runs)...)
	for _, r := range m.runs {
		all = append(all, slices.Concat(checkNesting(r), checkTimeoutCall(r), checkLocking(r))...)
	}
	for _, r := range m.refusals {
		all = append(all, problem{
			rule: commandCannotStart, at: r.at, step: r.step.node, message: r.message, fix: r.fix,
		})
	}
	for _, p := range m.pods {
		all = append(append(all, checkProbes(p)...), checkGrace(p)...)
	}
	for _, w := range m.webhooks {
		all = append(all, checkWebhook(w)...)
	}
	return all
}

// toFindings turns problems into findings, less the silenced ones.
func toFindings(problems []problem) []Finding {
	type identity struct {
		rule, message string
		at            span
	}
	var findings []Finding
	seen := map[identity]bool{}
	for _, p := range problems {
		id := identity{p.rule, p.message, p.at}
		again := seen[id] && len(p.places) == 0 // as when many jobs share a template
		seen[id] = true
		if !again && p.at.node.src != nil && (p.rule == ignoreInvalid || !silences(p.rule, p.at, p.step.keySpan())) {
			findings = append(findings, p.finding())
		}
	}
	return findings
}

func (p problem) finding() Finding {
	rule, _ := findRule(p.rule)
	src, at := p.at.node.src, p.at.locate()
	f := Finding{
		Rule: p.rule, Severity: cmp.Or(p.severity, rule.severity), File: src.Name, Line: at.line, Message: p.message,
		Why: cmp.Or(p.why, rule.why), advice: p.fix.advice,
		sourceLine: excerpt(src.line(at.line)), ifWebhookSelects: p.ifWebhookSelects,
		cause: p.rule + " " + cmp.Or(p.cause, p.at.identity()),
	}
	f.setPatch(src.patch(p.fix.edits))
	f.certain = p.fix.certain && f.Patch != nil && f.Severity != Note
	for _, l := range p.limits {
		link := Limit{Name: l.name, Value: l.shownValue(), Default: l.at.node.src == nil}
		link.Line = l.at.locate().line
		if !link.Default && l.at.node.src != src {
			link.File = l.at.node.src.Name
		}
		f.Limits = append(f.Limits, link)
	}
	for _, other := range p.places {
		if other.node.src != nil {
			f.Places = append(f.Places, Place{other.node.src.Name, other.locate().line})
		}
	}
	return f
}

// identity is a key for the span that does not depend on the path by which its file was reached.
func (s span) identity() string {
	at := s.locate()
	return fmt.Sprint(absolute(s.node.src.Name), ":", at.line, ":", at.offset)
}

// describe returns "line N" for a span in the file from, and "FILE:N" for one in another file.
func (s span) describe(from *source) string {
	if s.node.src == from || s.node.src == nil {
		return fmt.Sprint("line ", s.locate().line)
	}
	return fmt.Sprintf("%s:%d", s.node.src.Name, s.locate().line)
}

// merge reports each cause once, with all its places, in the order of files and lines.
func merge(findings []Finding) []Finding {
	rank := func(f Finding) int { return slices.Index([]Severity{Error, Warning, Note}, f.Severity) }
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(rank(a)-rank(b), comparePlaces(a.place(), b.place()))
	})
	merged := []Finding{}
	index := map[string]int{}
	for _, f := range findings {
		i, again := index[f.cause]
		if !again {
			index[f.cause], merged = len(merged), append(merged, f)
			continue
		}
		merged[i].Places = append(append(merged[i].Places, f.place()), f.Places...)
	}
	merged = mergeDuplicates(merged)
	for i, f := range merged {
		slices.SortFunc(f.Places, comparePlaces)
		merged[i].Places = slices.DeleteFunc(slices.Compact(f.Places), func(p Place) bool { return p == f.place() })
	}
	slices.SortStableFunc(merged, func(a, b Finding) int { return comparePlaces(a.place(), b.place()) })
	return merged
}

// mergeDuplicates joins the findings of a file that have the same message and advice, as those of copied jobs do.
func mergeDuplicates(findings []Finding) []Finding {
	type duplicateKey struct {
		file, message, advice string
		patched, certain      bool
	}
	merged := []Finding{}
	index := map[duplicateKey]int{}
	for _, f := range findings {
		key := duplicateKey{f.File, f.Message, f.advice, f.Patch != nil, f.certain}
		i, isDuplicate := index[key]
		patch := slices.Clone(f.Patch)
		if isDuplicate {
			patch = deduplicate(append(patch, merged[i].Patch...))
		}
		slices.SortFunc(patch, func(a, b Replacement) int { return a.Line - b.Line })
		lines := slices.CompactFunc(slices.Clone(patch), func(a, b Replacement) bool { return a.Line == b.Line })
		if !isDuplicate || len(lines) < len(patch) || len(patch) > maxPatchLines {
			index[key], merged = len(merged), append(merged, f)
			continue
		}
		merged[i].Places = append(append(merged[i].Places, f.place()), f.Places...)
		merged[i].setPatch(patch)
	}
	return merged
}

// maxPatchLines bounds the patch of one finding.
const maxPatchLines = 200

func (f *Finding) setPatch(patch []Replacement) {
	var text strings.Builder
	for _, r := range patch {
		fmt.Fprintf(&text, "\nReplace line %d with:\n%s", r.Line, r.Text)
	}
	f.Patch, f.Fix = patch, f.advice+text.String()
}

func (f Finding) place() Place { return Place{f.File, f.Line} }

func comparePlaces(a, b Place) int { return cmp.Or(strings.Compare(a.File, b.File), a.Line-b.Line) }

// excerpt copies the start of a line, so that a finding does not keep its whole file in memory.
func excerpt(line string) string {
	shown := fmt.Sprintf("%.200s", line)
	if len(shown) < len(line) {
		shown += "…"
	}
	return strings.TrimSpace(shown)
}
