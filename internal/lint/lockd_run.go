package lint

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// Parser reads the arguments of lockd, from the subcommand on, as lockd itself would. It returns the operands before
// "--", and the error with which lockd would refuse to start. It must pass over any value that [IsUnknown].
type Parser func(args []string, getenv func(name string) string) (operands []string, err error)

// IsUnknown reports whether a word is filled in only when its pipeline runs.
func IsUnknown(text string) bool { return isExpression(text) }

// softFor returns the soft timeout that lockd run picks when it is given only a hard one.
func softFor(hard time.Duration) time.Duration {
	picked, _, _ := lease.DefaultPolicy().Timeouts(0, hard) // fails only above a ceiling, and the defaults have none
	return picked
}

func (s scope) readLockd(args []word) {
	if len(args) < 2 || hasWord(args[:min(3, len(args))], "-h", "--help") {
		return
	}
	switch args[1].text {
	case "run":
		s.readLockdRun(args)
	case "shim":
		s.readShim(args)
	}
}

// readLockdRun reads `lockd run [NAME] [flags] -- COMMAND`.
func (s scope) readLockdRun(args []word) {
	operands, starts := s.parseLockd(args)
	end := slices.IndexFunc(args, func(w word) bool { return w.text == "--" })
	if end < 0 || !starts {
		return
	}
	flags := args[2:end]
	given := func(flag string, kind limitKind) limit {
		value := lastOption(flags, flag)
		if value.text != "" {
			return writtenLimit(flag, kind, value, lockdDuration)
		}
		return s.variableLimit(variableOf(flag), kind)
	}
	grace := given("--grace", hard)
	inner := s.withLimits(deadline("--deadline", lastOption(flags, "--deadline", "--soft-deadline")))
	inner = inner.underLease(given("--timeout", hard), given("--soft-timeout", soft), grace)
	if len(operands) > 1 { // a variable after the name, which may hold limits
		inner = inner.withLimits(deadline("flags of lockd run", args[0]))
	}
	inner = inner.withLimits(given("--wait", wait))
	inner.lease = &lockdRun{named: len(operands) > 0 || s.lease != nil && s.lease.named, words: args[:end+1]}
	inner.readCommand(args[end+1:])

	r := inner.run("lockd run", args[0].at)
	r.grace = grace
	if (s.signal == signalBlocked || s.signal == signalLost) && !s.shim.on {
		r.blocked = &blockedSignal{byLastCommand: s.signal == signalBlocked, execEdits: s.execEdits}
	}
	s.add(r)
}

// parseLockd returns the operands of a lockd command, and whether it starts. If not, it says why.
func (s scope) parseLockd(args []word) (operands []string, starts bool) {
	var texts []string
	for _, arg := range args[1:] {
		texts = append(texts, arg.text)
	}
	operands, err := s.model.parse(texts, func(name string) string { return s.env.get(name).text })
	if err == nil {
		return operands, true
	}
	at, f := s.lockdCommandFix(args, err.Error())
	s.refuse(at, fmt.Sprintf("lockd %s does not start: %.300s", args[1].text, err), f)
	return nil, false
}

// lockdCommandFix returns where a lockd command is wrong, and the fix if it is a common mistake.
func (s scope) lockdCommandFix(args []word, reason string) (span, fix) {
	end := slices.IndexFunc(args, func(w word) bool { return w.text == "--" })
	if end < 0 {
		end = len(args)
	}
	for _, flag := range []string{"--timeout", "--soft-timeout", "--grace", "--wait", "--ttl"} {
		value := cmp.Or(lastOption(args[:end], flag), s.env.get(variableOf(flag)))
		_, err := strconv.ParseFloat(value.text, 64)
		if err == nil && strings.Contains(reason, strconv.Quote(value.text)) {
			at := value.part(value.text).at
			return at, fix{advice: "Give it a unit: s for seconds, or m for minutes.",
				edits: []edit{replace(at, value.text+"s")}}
		}
	}
	command := slices.IndexFunc(args[2:], func(w word) bool { return kindOf(w.text) != otherProgram })
	if end == len(args) && command >= 0 && args[1].text == "run" {
		// A NAME such as prod/terraform looks like the command, so the fix is certain only for a bare program.
		first := args[2+command]
		isBare := !strings.Contains(first.text, "/")
		return args[0].at, fix{"Put `--` before the command.", []edit{insertBefore(first.at, "-- ")}, isBare}
	}
	return args[0].at, fix{advice: "Write the line as `lockd " + args[1].text + " --help` shows it."}
}

func variableOf(flag string) string {
	return "LOCKD_" + strings.ToUpper(strings.ReplaceAll(flag[2:], "-", "_"))
}

// variableLimit reads a limit of lockd run from the environment. A nested run shares those of the outer one.
func (s scope) variableLimit(name string, kind limitKind) limit {
	if s.lease != nil {
		return limit{}
	}
	return writtenLimit(name, kind, s.env.get(name), lockdDuration)
}

// deadline returns the soft limit that a deadline implies. Its length is unknown, since a deadline is a point in time.
func deadline(name string, value word) limit {
	if value.text == "" {
		return limit{}
	}
	return limit{name: name, kind: soft, origin: inherited, at: value.at, covers: wholeJob}
}

// underLease returns the scope inside a lockd run, or behind its shim, that has these limits.
func (s scope) underLease(kill, stop, grace limit) scope {
	if s.lease == nil {
		variable := cmp.Or(s.env.get("LOCKD_DEADLINE"), s.env.get("LOCKD_SOFT_DEADLINE"))
		s = s.withLimits(deadline("LOCKD_DEADLINE", variable))
		s = s.withLimits(s.shim.stop)
	}
	switch {
	case !kill.inForce():
		kill = killLimit(stop, grace)
	case !stop.inForce():
		stop = limit{name: "soft timeout", kind: soft, origin: derived, value: softFor(kill.value), known: kill.known}
	}
	s.signal = signalForAll
	return s.withLimits(kill, stop)
}

// readShim reads `lockd shim DIR`.
func (s scope) readShim(args []word) {
	_, starts := s.parseLockd(args)
	if !starts || s.job == nil {
		return
	}
	kill := writtenLimit("--timeout", hard, cmp.Or(lastOption(args, "--timeout"), s.env.get("LOCKD_JOB_TIMEOUT")),
		lockdDuration)
	stop := writtenLimit("--soft-timeout", soft,
		cmp.Or(lastOption(args, "--soft-timeout"), s.env.get("LOCKD_JOB_SOFT_TIMEOUT")), lockdDuration)
	s.job.printedShim = s.startShim(args[0].at, kill, stop)
}

// startShim returns the shim that gives all later commands these limits. It also records a run, so that the limits
// are checked on the line that sets them.
func (s scope) startShim(at span, kill, stop limit) shim {
	s.shim, s.env, s.lease = shim{}, nil, nil
	limits := s.underLease(kill, stop, limit{}).limits
	s.add(run{name: "lockd shim", at: at, entry: at, step: s.step, job: s.job, limits: limits})
	started := shim{on: true}
	if kill.inForce() || stop.inForce() {
		started.stop = limits[len(limits)-1]
		started.stop.name, started.stop.origin, started.stop.covers = "the shim's soft timeout", inherited, wholeJob
	}
	return started
}
