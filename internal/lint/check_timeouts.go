package lint

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// fatalLimit returns the limit that would kill the run with no soft timeout before it. Of the defaults, only that
// of GitLab's after_script counts, because it is so short.
func (r run) fatalLimit() (limit, bool) {
	var tightest limit
	for _, l := range r.limits {
		explicit := l.kind == hard && (l.origin == written || l.covers == afterScript)
		if explicit && (tightest.origin == absent || !l.known || !tightest.known || l.value <= tightest.value) {
			tightest = l
		}
	}
	hasSoftLimit := slices.ContainsFunc(r.limits, func(l limit) bool {
		// A soft timeout for the whole job does nothing for a step that has less time than that.
		comesLate := l.origin == inherited && l.known && tightest.known && l.value >= tightest.value
		return l.kind == soft && !comesLate
	})
	return tightest, tightest.origin != absent && !hasSoftLimit
}

// checkHardTimeouts gives one finding for each job, since one change covers a job.
func checkHardTimeouts(runs []run) []problem {
	var problems []problem
	for _, inJob := range byJob(runs) {
		exposed := slices.DeleteFunc(slices.Clone(inJob), func(r run) bool {
			_, isKilled := r.fatalLimit()
			return !isKilled || !r.atRisk(hardTimeoutOnly)
		})
		if len(exposed) == 0 {
			continue
		}
		exposed = mostAtRisk(exposed)
		first := exposed[0]
		fatalLimit, _ := first.fatalLimit()
		p := problem{
			rule: hardTimeoutOnly, at: first.entry, places: spansOf(exposed), limits: first.limits,
			message: fmt.Sprintf("%s is killed at %s, with no soft timeout before it", first.name, fatalLimit),
			fix:     softTimeoutsFix(exposed, inJob),
		}
		if first.job.platform == onGitHub {
			p.cause = first.job.node.keySpan().identity()
		} else {
			p = p.atScript(first)
		}
		if !slices.ContainsFunc(exposed, func(r run) bool { return !r.shimmed }) {
			p.severity = Note
			p.message += "; lockd would free its lock, but its state would not be saved"
			problems = append(problems, p)
			continue
		}
		problems = append(problems, p.adjustedFor(first.effectiveState()))
	}
	return problems
}

// atScript moves a problem of a GitLab job to the script that the job takes from another file, where the fix goes.
func (p problem) atScript(r run) problem {
	script := r.step.script
	if !r.shimmed && script.Exists() && script.src != r.entry.node.src && r.at.node.src == script.src {
		p.at = r.at
	}
	return p
}

func byJob(runs []run) [][]run {
	return groupBy(runs, func(r run) (node, bool) {
		if r.job == nil {
			return node{}, false
		}
		return r.job.node, true
	})
}

// checkSharedBudget finds steps whose own timeouts each fit into their job, but not all together.
func checkSharedBudget(runs []run) []problem {
	var problems []problem
	for _, inJob := range groupBy(runs, func(r run) (*job, bool) { return r.job, r.job != nil && r.lease != nil }) {
		var counted []run
		var total time.Duration
		for _, inLease := range groupBy(inJob, func(r run) (*step, bool) { return r.step, r.ownTimeout() > 0 }) {
			counted, total = append(counted, inLease[0]), total+inLease[0].ownTimeout()
		}
		if len(counted) < 2 {
			continue
		}
		last, whole := counted[len(counted)-1], counted[0].limits[0]
		applies := slices.ContainsFunc(inJob, func(r run) bool {
			return r.step == last.step && r.atRisk(timeoutNotNested)
		})
		fitsAlone := !slices.ContainsFunc(counted, func(r run) bool { return r.ownTimeout() >= whole.value })
		if !applies || !fitsAlone || whole.covers != wholeJob || whole.origin != written || total < whole.value {
			continue
		}
		problems = append(problems, problem{
			rule: timeoutNotNested, severity: Warning, at: last.entry, places: spansOf(counted), limits: []limit{whole},
			message: fmt.Sprintf("the timeouts of %d steps add up to %s, which is not below %s",
				len(counted), formatDuration(total), whole),
			fix: reconcileJobFix(jobDeadlineFix(last, whole), inJob),
		})
	}
	return problems
}

// ownTimeout returns the hard timeout of a lockd run in a GitHub step that has no condition. It returns zero for any
// other run, and in a job that has a deadline.
func (r run) ownTimeout() time.Duration {
	var timeout time.Duration
	for _, l := range r.limits {
		if l.origin == inherited {
			return 0
		}
		if l.kind == hard && l.covers == oneCommand && l.known {
			timeout = cmp.Or(timeout, l.value)
		}
	}
	if r.step.node.Get("if").Exists() || r.job.platform != onGitHub {
		return 0
	}
	return timeout
}
