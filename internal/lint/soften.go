package lint

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// soften returns the fix that gives each of a job's exposed runs a soft timeout. It never names a lock: lockd finds
// each state's own.
func soften(exposed, inJob []run) fix {
	f := fix{certain: true}
	for _, r := range exposed {
		killer, _ := r.killer()
		f = f.and(softenOne(r, killer, inJob))
	}
	// A wait for the lock has to fit inside the new soft timeout too.
	for _, r := range inJob {
		killer, isKilled := r.killer()
		if isKilled && killer.known && killer.origin == written {
			f = f.and(refitWaits(r, fitUnder(killer.value, limit{kind: hard})))
		}
	}
	return withoutSurprises(f, inJob)
}

func softenOne(r run, killer limit, inJob []run) fix {
	switch {
	case r.job.windows:
		return byHand("lockd does not run on Windows. Raise the limit far above the longest apply, or remove it.")
	case r.bypass == ownTool:
		return replaceAction(r, killer)
	case killer.covers == oneCommand && r.timer != nil:
		return replaceTimer(r, "--timeout")
	case r.job.platform == onGitLab:
		return coverScript(r, killer)
	case killer.covers == wholeJob && (r.bypass == "" || r.lease != nil):
		return coverJob(r, killer)
	case killer.covers == wholeJob:
		return coverJob(r, killer).and(wrapInLockd(r, "", killer))
	}
	return coverStep(r, killer, inJob)
}

func byHand(advice string) fix { return fix{advice: advice, edits: []edit{{kind: impossible}}} }

// timeoutUnder returns the hard timeout to give lockd under a limit. It fails if the files do not show that limit,
// or show it only for some of the callers.
func timeoutUnder(killer limit) (string, bool) {
	if !killer.known || isExpression(killer.at.node.Text()) {
		return "DURATION", false
	}
	return brief(fitUnder(killer.value, limit{kind: hard})), true
}

// under adds to a fix that holds the timeout from [timeoutUnder] what a person has to do if that failed.
func (f fix) under(killer limit) fix {
	_, known := timeoutUnder(killer)
	if known {
		return f
	}
	return f.and(byHand(fmt.Sprintf("For DURATION, write a time such as 27m that is a tenth below %s.", killer.name)))
}

// coverJob returns the fix that gives all of a GitHub job one deadline.
func coverJob(r run, killer limit) fix {
	timeout, _ := timeoutUnder(killer)
	if r.job.setup.Exists() {
		return fix{fmt.Sprintf("Give lockd's setup step the input `timeout: %s`.", timeout),
			[]edit{setField(r.job.setup, "with.timeout", timeout).below("uses")}, true}.under(killer)
	}
	advice := fmt.Sprintf("Make `uses: %s@main` the job's first step, with the input `timeout: %s`. That "+
		"is one deadline for all the steps, with a gentle stop before it.", setupAction, timeout)
	item := fmt.Sprintf("uses: %s@main\nwith:\n  timeout: %s", setupAction, timeout)
	return fix{advice, []edit{prepend(r.job.node.Get("steps"), item)}, !r.job.container}.under(killer)
}

// install returns the fix that brings lockd into a run's job, if it is not there.
func install(r run) fix {
	switch {
	case r.lease != nil || r.job != nil && (r.job.setup.Exists() || r.job.shim.on):
		return fix{certain: true}
	case r.job == nil || r.job.platform == onGitLab:
		return fix{advice: "The image, or the runner, needs lockd on its PATH."}
	}
	return fix{fmt.Sprintf("Make `uses: %s@main` the job's first step, to install lockd.", setupAction),
		[]edit{prepend(r.job.node.Get("steps"), "uses: "+setupAction+"@main")}, !r.job.container}
}

// coverStep returns the fix for a GitHub step that has a limit of its own.
func coverStep(r run, killer limit, inJob []run) fix {
	timeout, _ := timeoutUnder(killer)
	inStep := slices.DeleteFunc(slices.Clone(inJob), func(other run) bool { return other.step.node != r.step.node })
	commands := groupBy(inStep, func(other run) (spot, bool) { return other.at, other.name != "lockd run" })
	isAlone := len(commands) == 1
	var f fix
	switch {
	case r.lease != nil && r.lease.inputs.Exists():
		minutes := fmt.Sprintf("%.3g", fitUnder(killer.value, limit{kind: hard}).Minutes())
		f = fix{"Give the action the input `timeout-minutes: " + minutes + "`; it then picks a soft timeout by itself.",
			[]edit{setField(r.lease.inputs, "timeout-minutes", minutes)}, true}
	case r.lease != nil && (isAlone || strings.HasPrefix(r.step.shell, "lockd ")):
		dash := r.lease.words[len(r.lease.words)-1]
		f = fix{fmt.Sprintf("Give lockd run `--timeout %s`; it then picks a soft timeout by itself.", timeout),
			[]edit{insertBefore(dash.at, "--timeout "+timeout+" ")}, true}
	case r.step.shell != "":
		return install(r).and(wrapInLockd(r, "--timeout "+timeout+" ", killer))
	case isAlone && r.bypass == "":
		f = install(r).and(fix{fmt.Sprintf("Set `LOCKD_TIMEOUT: %s` in the step's env.", timeout),
			[]edit{setField(r.step.node, "env.LOCKD_TIMEOUT", timeout).below("uses")}, true})
	case r.bypass == "" && strings.HasSuffix(r.step.script.Text(), "\n"):
		line := shimLine(r.step.script, timeout)
		advice := fmt.Sprintf("Start the command with `%s`.", line)
		f = install(r).and(fix{advice, []edit{prepend(r.step.script, line)}, true})
	default:
		return byHand(fmt.Sprintf("This step's commands cannot be given one deadline from outside. Move "+
			"its limit to the job, and make `uses: %s@main` the first step, with a `timeout` that is a tenth below it.",
			setupAction))
	}
	return f.under(killer)
}

// wrapInLockd returns the fix that runs a whole GitHub step under lockd.
func wrapInLockd(r run, flags string, killer limit) fix {
	if r.step.shell == "" {
		return byHand(fmt.Sprintf("lockd's shim does not see %s, since %s: put `lockd run --` before it.", r.name,
			r.bypass))
	}
	shell := "lockd run " + flags + "-- " + r.step.shell
	f := fix{fmt.Sprintf("Run the step under lockd with `shell: %s`.", shell),
		[]edit{setField(r.step.node, "shell", shell).above("run")}, r.bypass == ""}
	if r.bypass != "" {
		f.advice += fmt.Sprintf(" That stops %s gently, but cannot free its lock, since %s.", r.name, r.bypass)
	}
	return f.under(killer)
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

// coverScript returns the fix for a GitLab job: one line at the start of the script.
func coverScript(r run, killer limit) fix {
	f := fix{certain: true}
	if killer.covers == afterScript && killer.origin == byDefault {
		room := min(30*time.Minute, r.limits[0].value/2).Truncate(time.Minute)
		if r.limits[0].covers != wholeJob || !r.limits[0].known {
			room = 30 * time.Minute
		}
		if room > killer.value {
			killer.value = room
			advice := fmt.Sprintf("Set the variable `%s: %s`, or move the work to a job of its own with "+
				"`when: always`.", afterScriptLimit, brief(room))
			f = fix{advice: advice, edits: []edit{setField(r.job.node, "variables."+afterScriptLimit, brief(room))}}
		}
	}
	timeout, known := timeoutUnder(killer)
	if r.shimmed {
		return f.and(fix{fmt.Sprintf("Set the variable `LOCKD_JOB_TIMEOUT: %s`, which lockd shim reads.", timeout),
			[]edit{setField(r.job.node, "variables.LOCKD_JOB_TIMEOUT", timeout)},
			killer.covers == wholeJob}).under(killer)
	}
	// A template's jobs may each have another timeout.
	if killer.covers == wholeJob && (!known || r.step.script != r.job.node.Get(r.step.script.Key())) {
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
		cover = cover.under(killer)
	}
	return f.and(cover).and(install(r))
}

// replaceTimer returns the fix that puts lockd run in the place of timeout(1).
func replaceTimer(r run, flag string) fix {
	t := r.timer
	duration := brief(t.limit.value)
	if !t.limit.known {
		advice := fmt.Sprintf("In place of timeout, write `lockd run %s DURATION --`; DURATION needs a unit.", flag)
		return byHand(advice).and(install(r))
	}
	command := fmt.Sprintf("lockd run %s %s --", flag, duration)
	f := fix{advice: fmt.Sprintf("In place of timeout, write `%s`; it signals only the tool, once.", command),
		edits: []edit{replace(t.at, command)}}
	return f.and(install(r))
}

// replaceAction is the fix for an action that brings its own tool, which nothing can be put around.
func replaceAction(r run, killer limit) fix {
	f := byHand(fmt.Sprintf("lockd cannot get around this action. Raise the limit far above the longest apply; or "+
		"install the tool, and in place of the action write `run: %s`, with its inputs as flags.", r.step.equivalent))
	if r.job.shim.stop.inForce() {
		return f
	}
	return f.and(coverJob(r, killer))
}

// refitWaits returns the fix that shortens a run's waits for its lock, to fit under a new hard timeout.
func refitWaits(r run, timeout time.Duration) fix {
	limits := []limit{{kind: soft, value: softFor(timeout), known: true}}
	for _, l := range r.limits {
		if l.kind == wait {
			limits = append(limits, l)
		}
	}
	waits := refit(limits)
	if len(waits.edits) == 0 {
		return fix{certain: true}
	}
	if r.job.node.src.patch(waits.edits) == nil { // they are in another file, and get a finding of their own there
		waits.edits, waits.certain = nil, false
	}
	return waits
}

// withoutSurprises mends what the parts of a job's fix cannot see: that only one of them needs to install lockd, and
// that lockd refuses a run whose own soft timeout lies past the job's deadline.
func withoutSurprises(f fix, inJob []run) fix {
	setsDeadline := func(e edit) bool {
		return strings.HasPrefix(e.text, "uses: ") && strings.Contains(e.text, "timeout")
	}
	if !slices.ContainsFunc(f.edits, setsDeadline) {
		return f
	}
	plain := install(run{job: &job{node: inJob[0].job.node}})
	f.advice = strings.Join(strings.Fields(strings.Replace(f.advice, plain.advice, "", 1)), " ")
	f.edits = slices.DeleteFunc(f.edits, func(e edit) bool { return e.text == plain.edits[0].text })
	for _, r := range inJob {
		for _, l := range r.limits {
			if l.kind == soft && l.origin == written && r.lease != nil {
				advice := fmt.Sprintf("Remove %s on %s: lockd refuses a soft timeout that lies past the deadline.",
					l.name, l.at.describe(r.job.node.src))
				return f.and(byHand(advice))
			}
		}
	}
	return f
}
