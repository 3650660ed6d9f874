package lint

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// softTimeoutsFix returns the fix that gives each of a job's exposed runs a soft timeout.
// It never names a lock: lockd finds each state's own.
func softTimeoutsFix(exposed, inJob []run) fix {
	f := fix{certain: true}
	for _, r := range exposed {
		fatalLimit, _ := r.fatalLimit()
		f = f.and(softTimeoutFix(r, fatalLimit, inJob))
	}
	// A wait for the lock has to fit inside the new soft timeout too.
	for _, r := range inJob {
		fatalLimit, isKilled := r.fatalLimit()
		if isKilled && fatalLimit.known && fatalLimit.origin == written {
			f = f.and(fitWaits(r, fitUnder(fatalLimit.value, limit{kind: hard})))
		}
	}
	return reconcileJobFix(f, inJob)
}

func softTimeoutFix(r run, fatalLimit limit, inJob []run) fix {
	switch {
	case r.job.windows:
		return manualFix("lockd does not run on Windows. Raise the limit far above the longest apply, or remove it.")
	case r.bypass == ownTool:
		return replaceAction(r, fatalLimit)
	case fatalLimit.covers == oneCommand && r.timeoutCall != nil:
		return replaceTimeoutCall(r, "--timeout")
	case r.job.platform == onGitLab:
		return scriptDeadlineFix(r, fatalLimit)
	case fatalLimit.covers == wholeJob && (r.bypass == "" || r.lease != nil):
		return jobDeadlineFix(r, fatalLimit)
	case fatalLimit.covers == wholeJob:
		return jobDeadlineFix(r, fatalLimit).and(wrapInLockd(r, "", fatalLimit))
	}
	return stepDeadlineFix(r, fatalLimit, inJob)
}

func manualFix(advice string) fix { return fix{advice: advice, edits: []edit{{kind: impossible}}} }

// timeoutUnder returns the hard timeout to give lockd under a limit. It fails if the files do not show that limit,
// or show it only for some of the callers.
func timeoutUnder(fatalLimit limit) (string, bool) {
	if !fatalLimit.known || isExpression(fatalLimit.at.node.Text()) {
		return "DURATION", false
	}
	return formatDuration(fitUnder(fatalLimit.value, limit{kind: hard})), true
}

// withDurationAdvice tells the reader how to fill in DURATION, if [timeoutUnder] could not work out a timeout.
func (f fix) withDurationAdvice(fatalLimit limit) fix {
	_, known := timeoutUnder(fatalLimit)
	if known {
		return f
	}
	advice := fmt.Sprintf("For DURATION, write a time such as 27m that is a tenth below %s.", fatalLimit.name)
	return f.and(manualFix(advice))
}

// jobDeadlineFix returns the fix that gives all of a GitHub job one deadline.
func jobDeadlineFix(r run, fatalLimit limit) fix {
	timeout, _ := timeoutUnder(fatalLimit)
	if r.job.setup.Exists() {
		return fix{fmt.Sprintf("Give lockd's setup step the input `timeout: %s`.", timeout),
			[]edit{setField(r.job.setup, "with.timeout", timeout).below("uses")}, true}.withDurationAdvice(fatalLimit)
	}
	advice := fmt.Sprintf("Make `uses: %s@main` the job's first step, with the input `timeout: %s`. That "+
		"is one deadline for all the steps, with a gentle stop before it.", setupAction, timeout)
	item := fmt.Sprintf("uses: %s@main\nwith:\n  timeout: %s", setupAction, timeout)
	return fix{advice, []edit{prepend(r.job.node.Get("steps"), item)}, !r.job.container}.withDurationAdvice(fatalLimit)
}

// installFix returns the fix that brings lockd into a run's job, if it is not there.
func installFix(r run) fix {
	switch {
	case r.lease != nil || r.job != nil && (r.job.setup.Exists() || r.job.shim.on):
		return fix{certain: true}
	case r.job == nil || r.job.platform == onGitLab:
		return fix{advice: "The image, or the runner, needs lockd on its PATH."}
	}
	return fix{fmt.Sprintf("Make `uses: %s@main` the job's first step, to install lockd.", setupAction),
		[]edit{prepend(r.job.node.Get("steps"), "uses: "+setupAction+"@main")}, !r.job.container}
}

// stepDeadlineFix returns the fix for a GitHub step that has a limit of its own.
func stepDeadlineFix(r run, fatalLimit limit, inJob []run) fix {
	timeout, _ := timeoutUnder(fatalLimit)
	inStep := slices.DeleteFunc(slices.Clone(inJob), func(other run) bool { return other.step.node != r.step.node })
	commands := groupBy(inStep, func(other run) (span, bool) { return other.at, other.name != "lockd run" })
	isAlone := len(commands) == 1
	var f fix
	switch {
	case r.lease != nil && r.lease.inputs.Exists():
		minutes := fmt.Sprintf("%.3g", fitUnder(fatalLimit.value, limit{kind: hard}).Minutes())
		f = fix{"Give the action the input `timeout-minutes: " + minutes + "`; it then picks a soft timeout by itself.",
			[]edit{setField(r.lease.inputs, "timeout-minutes", minutes)}, true}
	case r.lease != nil && (isAlone || strings.HasPrefix(r.step.shell, "lockd ")):
		dash := r.lease.words[len(r.lease.words)-1]
		f = fix{fmt.Sprintf("Give lockd run `--timeout %s`; it then picks a soft timeout by itself.", timeout),
			[]edit{insertBefore(dash.at, "--timeout "+timeout+" ")}, true}
	case r.step.shell != "":
		return installFix(r).and(wrapInLockd(r, "--timeout "+timeout+" ", fatalLimit))
	case isAlone && r.bypass == "":
		f = installFix(r).and(fix{fmt.Sprintf("Set `LOCKD_TIMEOUT: %s` in the step's env.", timeout),
			[]edit{setField(r.step.node, "env.LOCKD_TIMEOUT", timeout).below("uses")}, true})
	case r.bypass == "" && strings.HasSuffix(r.step.script.Text(), "\n"):
		line := shimLine(r.step.script, timeout)
		advice := fmt.Sprintf("Start the command with `%s`.", line)
		f = installFix(r).and(fix{advice, []edit{prepend(r.step.script, line)}, true})
	default:
		return manualFix(fmt.Sprintf("This step's commands cannot be given one deadline from outside. Move "+
			"its limit to the job, and make `uses: %s@main` the first step, with a `timeout` that is a tenth below it.",
			setupAction))
	}
	return f.withDurationAdvice(fatalLimit)
}

// wrapInLockd returns the fix that runs a whole GitHub step under lockd.
func wrapInLockd(r run, flags string, fatalLimit limit) fix {
	if r.step.shell == "" {
		return manualFix(fmt.Sprintf("lockd's shim does not see %s, since %s: put `lockd run --` before it.", r.name,
			r.bypass))
	}
	shell := "lockd run " + flags + "-- " + r.step.shell
	f := fix{fmt.Sprintf("Run the step under lockd with `shell: %s`.", shell),
		[]edit{setField(r.step.node, "shell", shell).above("run")}, r.bypass == ""}
	if r.bypass != "" {
		f.advice += fmt.Sprintf(" That stops %s gently, but cannot free its lock, since %s.", r.name, r.bypass)
	}
	return f.withDurationAdvice(fatalLimit)
}

// shimLine gives the rest of a script one deadline, and fails if lockd does.
// A script that installs its tool needs shims for what is not there.
func shimLine(script node, timeout string) string {
	all := ""
	for _, item := range script.oneOrMany() {
		if containsAny(item.Text(), "install", "unzip", "apk add") {
			all = " --all"
		}
	}
	return fmt.Sprintf(`eval "$(lockd shim "$(mktemp -d)"%s --timeout %s || echo false)"`, all, timeout)
}

// scriptDeadlineFix returns the fix for a GitLab job: one line at the start of the script.
func scriptDeadlineFix(r run, fatalLimit limit) fix {
	f := fix{certain: true}
	if fatalLimit.covers == afterScript && fatalLimit.origin == byDefault {
		room := min(30*time.Minute, r.limits[0].value/2).Truncate(time.Minute)
		if r.limits[0].covers != wholeJob || !r.limits[0].known {
			room = 30 * time.Minute
		}
		if room > fatalLimit.value {
			fatalLimit.value = room
			advice := fmt.Sprintf("Set the variable `%s: %s`, or move the work to a job of its own with "+
				"`when: always`.", afterScriptLimit, formatDuration(room))
			setLimit := setField(r.job.node, "variables."+afterScriptLimit, formatDuration(room))
			f = fix{advice: advice, edits: []edit{setLimit}}
		}
	}
	timeout, known := timeoutUnder(fatalLimit)
	if r.shimmed {
		return f.and(fix{fmt.Sprintf("Set the variable `LOCKD_JOB_TIMEOUT: %s`, which lockd shim reads.", timeout),
			[]edit{setField(r.job.node, "variables.LOCKD_JOB_TIMEOUT", timeout)},
			fatalLimit.covers == wholeJob}).withDurationAdvice(fatalLimit)
	}
	// A template's jobs may each have another timeout.
	if fatalLimit.covers == wholeJob && (!known || r.step.script != r.job.node.Get(r.step.script.Key())) {
		timeout, known = "$((CI_JOB_TIMEOUT * 9 / 10))s", true
	}
	line := shimLine(r.step.script, timeout)
	key := "before_script"
	if r.step.script.Exists() {
		key = r.step.script.Key()
	}
	cover := fix{fmt.Sprintf("Start the job's %s with `%s`. That is one deadline for all its commands, with a gentle "+
		"stop before it.", key, line), []edit{prepend(r.step.script, line)}, true}
	if r.bypass != "" && r.lease == nil {
		cover = cover.and(fix{advice: fmt.Sprintf("Put `lockd run --` before %s, since %s.", r.name, r.bypass),
			edits: []edit{insertBefore(r.start, "lockd run -- ")}})
	}
	if !known {
		cover = cover.withDurationAdvice(fatalLimit)
	}
	return f.and(cover).and(installFix(r))
}

// replaceTimeoutCall returns the fix that puts lockd run in the place of timeout(1).
func replaceTimeoutCall(r run, flag string) fix {
	t := r.timeoutCall
	duration := formatDuration(t.limit.value)
	if !t.limit.known {
		advice := fmt.Sprintf("In place of timeout, write `lockd run %s DURATION --`; DURATION needs a unit.", flag)
		return manualFix(advice).and(installFix(r))
	}
	command := fmt.Sprintf("lockd run %s %s --", flag, duration)
	f := fix{advice: fmt.Sprintf("In place of timeout, write `%s`; it signals only the tool, once.", command),
		edits: []edit{replace(t.at, command)}}
	return f.and(installFix(r))
}

// replaceAction is the fix for an action that brings its own tool, which nothing can be put around.
func replaceAction(r run, fatalLimit limit) fix {
	f := manualFix(fmt.Sprintf("lockd cannot get around this action. Raise the limit far above the longest apply; or "+
		"install the tool, and in place of the action write `run: %s`, with its inputs as flags.", r.step.equivalent))
	if r.job.shim.stop.inForce() {
		return f
	}
	return f.and(jobDeadlineFix(r, fatalLimit))
}

// fitWaits returns the fix that shortens a run's waits for its lock, to fit under a new hard timeout.
func fitWaits(r run, timeout time.Duration) fix {
	limits := []limit{{kind: soft, value: softFor(timeout), known: true}}
	for _, l := range r.limits {
		if l.kind == wait {
			limits = append(limits, l)
		}
	}
	waits := fitLimits(limits)
	if len(waits.edits) == 0 {
		return fix{certain: true}
	}
	if r.job.node.src.patch(waits.edits) == nil { // they are in another file, and get a finding of their own there
		waits.edits, waits.certain = nil, false
	}
	return waits
}

// reconcileJobFix corrects a job's combined fix for two things that its parts cannot see. Only one of them needs to
// install lockd, and lockd refuses a run whose own soft timeout lies past the job's deadline.
func reconcileJobFix(f fix, inJob []run) fix {
	setsDeadline := func(e edit) bool {
		return strings.HasPrefix(e.text, "uses: ") && strings.Contains(e.text, "timeout")
	}
	if !slices.ContainsFunc(f.edits, setsDeadline) {
		return f
	}
	plain := installFix(run{job: &job{node: inJob[0].job.node}})
	f.advice = strings.Join(strings.Fields(strings.Replace(f.advice, plain.advice, "", 1)), " ")
	f.edits = slices.DeleteFunc(f.edits, func(e edit) bool { return e.text == plain.edits[0].text })
	for _, r := range inJob {
		for _, l := range r.limits {
			if l.kind == soft && l.origin == written && r.lease != nil {
				advice := fmt.Sprintf("Remove %s on %s: lockd refuses a soft timeout that lies past the deadline.",
					l.name, l.at.describe(r.job.node.src))
				return f.and(manualFix(advice))
			}
		}
	}
	return f
}
