package lint

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const nameAdvice = "For STATE_NAME, write the lock's name, or nothing in a folder with an S3 or Pulumi backend."

// lockdPrefix is what a fix puts before a command.
func lockdPrefix(hard time.Duration) string {
	return "lockd run STATE_NAME --timeout " + brief(hard) + " -- "
}

// softFor returns the soft timeout that lockd run picks when it is given only a hard one.
func softFor(hard time.Duration) time.Duration {
	picked, _, _ := lease.DefaultPolicy().Timeouts(0, hard) // fails only above a ceiling, and the defaults have none
	return picked
}

// readLockd reads `lockd run [NAME] [flags] -- COMMAND`.
func (s scope) readLockd(args []word) {
	end := slices.IndexFunc(args, func(w word) bool { return w.text == "--" })
	if end < 0 {
		return
	}
	flags := args[1:end]
	if !slices.ContainsFunc(flags, func(w word) bool { return w.text == "run" }) {
		return
	}
	given := func(flag string, kind limitKind) limit {
		if value, ok := lastOption(flags, flag); ok {
			return writtenLimit(flag, kind, value, goDuration)
		}
		return s.variableLimit("LOCKD_"+strings.ToUpper(strings.ReplaceAll(flag[2:], "-", "_")), kind)
	}
	grace := given("--grace", hard)
	inner := s.underLease(given("--timeout", hard), given("--soft-timeout", soft), grace)
	if hidden := hiddenFlags(flags); hidden.text != "" {
		inner = inner.within(writtenLimit("flags of lockd run", soft, hidden, goDuration))
	}
	if s.inCI {
		inner.soften = func(hard time.Duration) fix {
			flag := "--timeout " + brief(hard)
			return fix{fmt.Sprintf("Give lockd run `%s`; it then picks a soft timeout by itself.", flag),
				[]edit{insertBefore(args[end].at, flag+" ")}}
		}
	}
	inner = inner.within(given("--wait", wait))
	inner.readCommand(args[end+1:])

	r := inner.run("lockd run", args[0].at, false)
	r.grace, r.unreachable = grace, s.signalFix(args[:end+1])
	s.add(r)
}

// hiddenFlags returns a variable that stands after the name of a lockd run, and so may hold limits.
func hiddenFlags(args []word) word {
	positional := 0
	for i, arg := range args {
		previous := args[max(i-1, 0)].text
		isValue := strings.HasPrefix(previous, "-") && !strings.Contains(previous, "=") && previous != "--shared"
		if strings.HasPrefix(arg.text, "-") || isValue {
			continue
		}
		if positional++; positional > 2 && isExpression(arg.text) { // after "run" and the name
			return arg
		}
	}
	return word{}
}

// variableLimit reads a limit of lockd run from the environment. A nested run shares those of the outer one.
func (s scope) variableLimit(name string, kind limitKind) limit {
	if s.leased {
		return limit{}
	}
	return writtenLimit(name, kind, s.env[name], goDuration)
}

// underLease returns the scope inside a lockd run that has these limits.
func (s scope) underLease(kill, stop, grace limit) scope {
	s = s.within(s.variableLimit("LOCKD_DEADLINE", soft))
	switch {
	case !kill.inForce():
		kill = killLimit(stop, grace)
	case !stop.inForce():
		stop = limit{name: "soft timeout", kind: soft, origin: derived, value: softFor(kill.value), known: kill.known}
	}
	s.leased, s.signal = true, signalForAll
	return s.within(kill, stop)
}

// signalFix returns the way to get the stop signal to a lockd run, or nil if it arrives. lockd ends with "--".
func (s scope) signalFix(lockd []word) *fix {
	switch s.signal {
	case signalForAll, signalOpen:
		return nil
	case signalBlocked:
		return &fix{"Start the command with `exec`.", s.execs}
	}
	command, plain := "", true
	for _, w := range lockd {
		command += w.text + " "
		plain = plain && !strings.ContainsAny(w.text, " \t\n$`#'\"")
	}
	if s.wrapScript == nil || !plain {
		return &fix{advice: "The script goes on after this command, or pipes it, so exec cannot help as it stands. " +
			"Move the rest inside: `exec lockd run NAME -- sh -c 'COMMAND | tee log; THE REST'`."}
	}
	wrap := s.wrapScript(command)
	return &fix{fmt.Sprintf("The script goes on after this command, or pipes it, so exec cannot help. Run the whole step "+
		"under lockd with `shell: %s`; the inner lockd run joins its lease.", wrap.text), []edit{wrap}}
}
