package lint

import (
	"fmt"
	"slices"
	"strings"
)

// blockedSignal says that a shell stands between the platform's stop signal and a lockd run.
type blockedSignal struct {
	// byLastCommand means that each shell on the way is at its last command, so an exec in each delivers the signal.
	byLastCommand bool
	execEdits     []edit
}

func checkSignals(runs []run) []problem {
	var problems []problem
	for _, inStep := range groupBy(runs, func(r run) (node, bool) { return r.step.node, r.step.node.Exists() }) {
		blocked := slices.DeleteFunc(slices.Clone(inStep), func(r run) bool {
			return r.blocked == nil || r.silences(signalNotDelivered)
		})
		if len(blocked) == 0 {
			continue
		}
		first := blocked[0]
		p := problem{
			rule: signalNotDelivered, at: first.entry, places: spansOf(blocked),
			message: "the stop signal goes to the shell, which does not pass it on to lockd run",
			fix:     fix{advice: "Start the command with `exec`.", certain: true},
		}
		for _, r := range blocked {
			p.fix.edits = append(p.fix.edits, r.blocked.execEdits...)
		}
		elsewhere := func(e edit) bool { return e.at.node.src != first.entry.node.src }
		if slices.ContainsFunc(blocked, func(r run) bool { return !r.blocked.byLastCommand }) ||
			slices.ContainsFunc(p.fix.edits, elsewhere) {
			p.fix = wrapStep(first, inStep)
		}
		problems = append(problems, p)
	}
	return problems
}

// wrapStep returns the fix that makes lockd the first process of a step.
func wrapStep(first run, inStep []run) fix {
	const because = "The script goes on after this command, or pipes it, so exec cannot help. "
	if first.step.shell == "" {
		return fix{advice: because + "Put lockd around all of it: " +
			"`exec lockd run -- sh -c 'COMMAND | tee log; THE REST'`."}
	}
	// A NAME may go around the whole step only if all that the step locks is under that one NAME already.
	command := ""
	for _, w := range first.lease.words {
		command += w.text + " "
	}
	isPlain := !strings.ContainsAny(command, "$`#'\"\n\t:") && len(strings.Fields(command)) == len(first.lease.words)
	isOther := func(r run) bool {
		return r.lease == nil || len(r.lease.words) == 0 || r.lease.words[0].at != first.lease.words[0].at
	}
	if !isPlain || slices.ContainsFunc(inStep, isOther) {
		command = "lockd run -- "
	}
	shell := command + first.step.shell
	return fix{
		advice: fmt.Sprintf("%sRun the whole step under lockd with `shell: %s`.", because, shell),
		edits:  []edit{setField(first.step.node, "shell", shell).above("run")},
	}
}

// checkTimeoutCall finds a timeout(1) that signals an apply twice.
func checkTimeoutCall(r run) []problem {
	t := r.timeoutCall
	if t == nil || !t.wholeGroup || t.limit.kind == hard || r.lease != nil || r.shimmed ||
		!r.atRisk(timeoutSignalsTwice) {
		return nil
	}
	p := problem{
		rule: timeoutSignalsTwice, at: t.at, places: []span{r.entry, r.at}, limits: []limit{t.limit},
		message: fmt.Sprintf("timeout signals %s and its providers all at once, which aborts it", r.name),
		fix:     replaceTimeoutCall(r, "--soft-timeout"),
	}
	if t.direct && (r.job == nil || !r.job.wrapsTerraform) {
		program := t.at.slice(0, min(len(t.at.text), strings.IndexAny(t.at.text+" ", " \t")))
		p.message = fmt.Sprintf("timeout signals %s twice, which aborts it, and signals its providers too", r.name)
		p.fix = fix{
			advice: "Give timeout `--foreground`, so that it signals only its child, once. BusyBox's " +
				"timeout does so anyway.",
			edits:   []edit{replace(program, program.text+" --foreground")},
			certain: r.job != nil && r.job.platform == onGitHub && !r.job.container,
		}
	}
	return []problem{p.adjustedFor(r.effectiveState())}
}
