package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// groupBy returns the runs that have a key, in groups of the same key, in the order in which they first appear.
func groupBy[K comparable](runs []run, key func(run) (K, bool)) [][]run {
	var groups [][]run
	index := map[K]int{}
	for _, r := range runs {
		k, ok := key(r)
		if !ok {
			continue
		}
		i, seen := index[k]
		if !seen {
			i, groups = len(groups), append(groups, nil)
			index[k] = i
		}
		groups[i] = append(groups[i], r)
	}
	return groups
}

// atRisk reports whether the rule applies to the run: it changes a state that outlives the job, and no comment
// silences the rule.
func (r run) atRisk(rule string) bool {
	return r.applies && r.effectiveState().kind != ephemeral && !r.silences(rule)
}

// effectiveState is the run's state, corrected for its -lock=false and for a lockd run with a NAME around it.
func (r run) effectiveState() state {
	st := r.state
	switch {
	case r.lease != nil && r.lease.named && st.kind >= undecided:
		return state{} // whoever names a lock has something to guard
	case r.noLock.text != "" && r.lease == nil && st.kind < runsRemotely:
		st.kind = takesNoLock
	}
	return st
}

// mostAtRisk returns the runs that deserve a warning, worst first, or all of them if none does.
func mostAtRisk(runs []run) []run {
	runs = slices.Clone(runs)
	slices.SortStableFunc(runs, func(a, b run) int { return int(a.effectiveState().kind - b.effectiveState().kind) })
	end := slices.IndexFunc(runs, func(r run) bool { return r.effectiveState().kind >= runsRemotely })
	if end > 0 {
		return runs[:end]
	}
	return runs
}

// adjustedFor fits a problem's message and severity to what a kill would do to the state. Notes with the same
// reason get the same cause, so that they become one finding.
func (p problem) adjustedFor(st state) problem {
	const unsaved = "the state lacks whatever was created since it was last saved, and the next apply makes that again."
	switch st.kind {
	case keepsLock:
		if st.backend != "" {
			p.message += fmt.Sprintf("; the lock on its %s backend would stay behind", st.backend)
		}
	case takesNoLock:
		p.message += "; it holds no lock, but its state would not be saved"
		p.why = "A run that is killed cannot save. So " + unsaved
	case freesLock:
		p.message += fmt.Sprintf("; the lock on %s frees itself, but the state would not be saved",
			cmp.Or(st.backend, "its backend"))
		p.why = "This backend drops the lock of a run that is killed, so the next run starts with no warning. " +
			"But " + unsaved
	case runsRemotely:
		p.severity, p.cause = Note, "remote"
		p.message += "; this matters only if its workspace in HCP Terraform or the like executes locally"
	default:
		p.severity, p.cause = Note, st.whyUnsure
		p.message += "; whether its state is shared is not known, since " + st.whyUnsure
	}
	return p
}

func spansOf(runs []run) []span {
	var spans []span
	for _, r := range runs {
		spans = append(spans, r.entry, r.at)
	}
	return spans
}

func checkNesting(r run) []problem {
	if r.state.kind == ephemeral && r.lease == nil {
		return nil
	}
	var problems []problem
	all := values(r.limits)
	for i, inner := range r.limits {
		around := tightestAround(r.limits[:i], all, inner.kind)
		if inner.origin != written || !inner.known || around < 0 || inner.value < all[around] {
			continue
		}
		outer := r.limits[around]
		p := problem{
			rule: timeoutNotNested, at: inner.at, step: r.step.node, limits: r.limits[:i+1], fix: fitLimits(r.limits),
			message: fmt.Sprintf("%s is not below %s", inner, outer),
		}
		if outer.whyUnsure != "" {
			p.severity = Warning
			p.fix.advice += " If the run really has longer, say so in the job."
		}
		if !silences(timeoutNotNested, r.entry) {
			problems = append(problems, p)
		}
	}
	return problems
}

func checkCancellations(runs []run) []problem {
	var each []run
	for _, r := range runs {
		for _, c := range r.cancels {
			r.cancels = []*cancellation{c}
			each = append(each, r)
		}
	}
	var problems []problem
	bySetting := func(r run) (node, bool) { return r.cancels[0].at, r.atRisk(r.cancels[0].rule) }
	for _, group := range groupBy(each, bySetting) {
		group = mostAtRisk(group)
		first, c := group[0], group[0].cancels[0]
		message := fmt.Sprintf("%s that changes infrastructure: %s, on %s", c.message, first.name,
			first.at.describe(c.at.src))
		p := problem{rule: c.rule, at: c.at.keySpan(), places: spansOf(group), message: message, fix: c.fix}
		problems = append(problems, p.adjustedFor(first.effectiveState()))
	}
	return problems
}

// checkLocking finds backends that take no lock, and applies that run with -lock=false.
func checkLocking(r run) []problem {
	if !r.applies || r.lease != nil && r.lease.named || r.silences(stateNotLocked) {
		return nil
	}
	var problems []problem
	for _, b := range r.state.unlocked {
		problems = append(problems, problem{
			rule: stateNotLocked, at: b.at, places: []span{r.entry, r.at}, fix: turnOnLocking(b),
			message: fmt.Sprintf("this %s backend takes no lock, so two runs can write its state at once", b.kind),
		})
	}
	if r.noLock.text != "" && problems == nil && r.lease == nil && r.state.kind < runsRemotely {
		problems = append(problems, problem{
			rule: stateNotLocked, at: r.noLock.at, places: []span{r.entry},
			message: r.name + " runs with " + r.noLock.text + ", so two runs can write its state at once",
			fix: fix{
				advice: "Wait for the lock instead, with `-lock-timeout=5m`. A lock that a dead run left " +
					"has to be removed first.",
				edits: []edit{replace(r.noLock.part(r.noLock.text).at, "-lock-timeout=5m")},
			},
		})
	}
	return problems
}

func turnOnLocking(b *backend) fix {
	switch b.kind {
	case "http":
		return fix{advice: "Set `lock_address` and `unlock_address`, and the methods that the server wants."}
	case "consul":
		return fix{advice: "Remove `lock = false`."}
	case "oss":
		return fix{advice: "Set `tablestore_endpoint` and `tablestore_table`."}
	}
	f := fix{advice: "Set `use_lockfile = true`, and run `init -reconfigure` where the folder is already " +
		"initialised. It needs Terraform or OpenTofu 1.10, and the right to put and delete the object KEY.tflock. " +
		"With an older version, set `dynamodb_table`."}
	src, at := b.at.node.src, b.at.locate()
	line := strings.TrimRight(src.line(at.line), " \t")
	_, isSet := setting(b.settings, "use_lockfile")
	brace := strings.LastIndex(line, "{")
	if !strings.HasPrefix(b.at.text, "backend") || !hasSuffix(line, "{", "{}") || isSet {
		return f
	}
	indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
	opening := "{\n" + indent + "  use_lockfile = true"
	if strings.HasSuffix(line, "}") {
		opening += "\n" + indent
	}
	brace += b.at.offset - at.offset
	f.edits = []edit{replace(src.wordAt(brace, brace+1).at, opening)}
	return f
}
