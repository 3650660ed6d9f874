package lint

import (
	"fmt"
	"strings"
	"time"
)

// String names a limit and its value in a message.
func (l limit) String() string {
	value := l.shownValue()
	if l.origin == byDefault {
		value += " by default"
	}
	if l.whyUnsure != "" {
		value += ", " + l.whyUnsure
	}
	return fmt.Sprintf("%s (%s)", l.name, value)
}

func (l limit) shownValue() string {
	if !l.known {
		return "not known"
	}
	return formatDuration(l.value)
}

func values(limits []limit) []time.Duration {
	all := make([]time.Duration, len(limits))
	for i, l := range limits {
		all[i] = l.value
	}
	return all
}

// tightestAround returns the index of the shortest known limit that one of that kind has to fit inside, or -1.
// A hard limit may outlast a soft one further out: that only starts the stop.
func tightestAround(outer []limit, values []time.Duration, kind limitKind) int {
	tightest := -1
	for i, l := range outer {
		encloses := l.kind == hard || l.kind == soft && kind != hard
		if encloses && l.known && (tightest < 0 || values[i] <= values[tightest]) {
			tightest = i
		}
	}
	return tightest
}

// fitUnder returns a round value for l that leaves outer time to act. It is zero if l's unit is too coarse.
func fitUnder(outer time.Duration, l limit) time.Duration {
	fitting := [...]time.Duration{hard: outer - outer/10, soft: softFor(outer), wait: outer / 2}[l.kind]
	if fitting >= 4*time.Minute {
		return fitting.Truncate(time.Minute)
	}
	return fitting.Truncate(max(l.unit, time.Second))
}

// fitLimits lowers each limit that does not fit, from the outside in, so that fixing one does not break the next.
func fitLimits(limits []limit) fix {
	fitted := values(limits)
	for i, l := range limits {
		around := tightestAround(limits[:i], fitted, l.kind)
		switch {
		case l.origin == derived:
			fitted[i] = softFor(fitted[i-1])
		case l.origin == written && l.known && around >= 0 && fitted[i] >= fitted[around]:
			fitted[i] = fitUnder(fitted[around], l)
			if fitted[i] == 0 {
				outer, room := limits[around], (2 * l.value).Round(max(limits[around].unit, time.Second))
				return setLimitsFix([]limit{outer}, []time.Duration{room})
			}
		}
	}
	return setLimitsFix(limits, fitted)
}

// setLimitsFix returns the fix that gives limits new values.
func setLimitsFix(limits []limit, to []time.Duration) fix {
	f := fix{certain: true}
	var steps []string
	for i, l := range limits {
		was, now, name := l.value, to[i], l.name
		if l.followsNext && i+1 < len(limits) {
			was, now = was-limits[i+1].value, now-to[i+1]
			_, name, _ = strings.Cut(name, " plus ")
		}
		if l.origin == written && l.known && now != was {
			steps = append(steps, name+" to "+l.formatValue(now))
			f.edits = append(f.edits, replace(l.at, l.formatValue(now)))
		}
		if l.whyUnsure != "" {
			f.certain = false
		}
	}
	f.advice = "Set " + strings.Join(steps, ", and ") + "."
	if len(steps) == 0 {
		f.advice = "Raise the outer limit."
	}
	return f
}
