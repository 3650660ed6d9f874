package lint

import (
	"fmt"
	"slices"
	"time"
)

// usualTimeout is offered when the limit to fit under is an expression.
const usualTimeout = 20 * time.Minute

func checkHardTimeoutOnly(r run) []problem {
	explicit := slices.IndexFunc(r.limits, func(l limit) bool { return l.kind == hard && l.origin == written })
	if !r.applies || r.soften == nil || explicit < 0 || slices.ContainsFunc(r.limits, func(l limit) bool { return l.kind == soft }) {
		return nil
	}
	killer, tightest := r.limits[explicit], tightestAround(r.limits, values(r.limits), hard)
	if tightest >= 0 && r.limits[tightest].origin == written {
		killer = r.limits[tightest]
	}
	offered, caveat := usualTimeout, fmt.Sprintf(" Keep the timeout below %s.", killer.name)
	if killer.known {
		offered, caveat = fitUnder(r.limits[tightest].value, limit{kind: hard}), ""
	}
	f := r.soften(offered)
	f.advice += caveat
	// A wait for the lock has to fit inside the new soft timeout too.
	softened := []limit{{kind: soft, value: softFor(offered), known: true}}
	for _, l := range r.limits {
		if l.kind == wait {
			softened = append(softened, l)
		}
	}
	if waits := refit(softened); len(waits.edits) > 0 {
		f.advice, f.edits = f.advice+" "+waits.advice, slices.Concat(f.edits, waits.edits)
	}
	return []problem{{
		rule: hardTimeoutOnly, at: r.at, step: r.step, limits: r.limits, fix: f, oncePerFix: true,
		message: fmt.Sprintf("%s is killed at %s, with no soft timeout before it", r.name, killer),
	}}
}

func checkNesting(r run) []problem {
	var problems []problem
	all := values(r.limits)
	for i, inner := range r.limits {
		around := tightestAround(r.limits[:i], all, inner.kind)
		if inner.origin != written || !inner.known || around < 0 || inner.value < all[around] {
			continue
		}
		outer := r.limits[around]
		p := problem{
			rule: timeoutNotNested, at: inner.at, step: r.step, limits: r.limits[:i+1], fix: refit(r.limits),
			message: fmt.Sprintf("%s is not below %s", inner, outer),
		}
		if outer.doubt != "" {
			p.severity = Warning
			p.fix.advice += " If the run really has longer, say so in the job."
		}
		problems = append(problems, p)
	}
	return problems
}

func checkCancellation(r run) []problem {
	if !r.applies || r.cancel == nil {
		return nil
	}
	setting := r.cancel.setting.Key()
	if r.cancel.setting != r.cancel.at {
		setting += fmt.Sprintf(" (from line %d)", r.cancel.setting.Line())
	}
	return []problem{{
		rule: cancelInProgress, field: r.cancel.at, fix: r.cancel.fix, cause: r.at, causeName: r.name,
		message: setting + " lets a newer run cancel a job that changes infrastructure",
	}}
}

func checkSignal(r run) []problem {
	if r.unreachable == nil {
		return nil
	}
	return []problem{{
		rule: signalNotDelivered, at: r.at, step: r.step, fix: *r.unreachable, oncePerFix: true,
		message: "the stop signal goes to the shell, which does not pass it on to lockd run",
	}}
}
