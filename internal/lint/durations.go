package lint

import (
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/lockd/lockd/internal/parse"
)

const day = 24 * time.Hour

// durationParser reads a duration in one program's syntax.
type durationParser func(text string) (time.Duration, bool)

// writtenLimit is the limit that w sets. It is absent when w is empty.
func writtenLimit(name string, kind limitKind, w word, read durationParser) limit {
	if w.text == "" {
		return limit{}
	}
	value, known := read(strings.TrimSpace(w.unlessTooLong().text))
	at := w.unlessTooLong().part(w.text).at
	return limit{name: name, kind: kind, origin: written, value: value, known: known, at: at}
}

// numberLimit is the hard limit that is written as a number of units.
func numberLimit(name string, number word, unit time.Duration) limit {
	l := writtenLimit(name, hard, number, func(text string) (time.Duration, bool) { return scale(text, unit) })
	l.unit = unit
	return l
}

// orDefault returns l, or a default in its place if it is absent.
func (l limit) orDefault(name string, value time.Duration, whyUnsure string) limit {
	if l.origin != absent {
		return l
	}
	return limit{name: name, origin: byDefault, value: value, known: true, unit: l.unit, whyUnsure: whyUnsure}
}

// covering returns l as a limit on a command, a step or a whole job.
func (l limit) covering(covers coverage) limit {
	l.covers = covers
	return l
}

// inForce reports whether l limits anything. Wherever a run is concerned, zero means no limit.
func (l limit) inForce() bool { return l.origin != absent && (!l.known || l.value > 0) }

// formatValue writes d in the unit that l is written in.
func (l limit) formatValue(d time.Duration) string {
	if l.unit == 0 {
		return formatDuration(d)
	}
	return strconv.FormatInt(int64(d/l.unit), 10)
}

// formatDuration writes d in Go's form without the parts that are zero: 20m, 1h30m.
func formatDuration(d time.Duration) string {
	text := d.String()
	if d != 0 && d%time.Minute == 0 {
		text = strings.TrimSuffix(text, "0s")
	}
	if d != 0 && d%time.Hour == 0 {
		text = strings.TrimSuffix(text, "0m")
	}
	return text
}

// scale multiplies a number by unit. It stops at ten years, so that sums cannot overflow.
func scale(number string, unit time.Duration) (time.Duration, bool) {
	const longest = float64(3650 * day)
	n, err := strconv.ParseFloat(number, 64)
	if err != nil || math.IsNaN(n) {
		return 0, false
	}
	return time.Duration(max(-longest, min(n*float64(unit), longest))), true
}

func goDuration(text string) (time.Duration, bool) {
	d, err := time.ParseDuration(text)
	return d, err == nil
}

func lockdDuration(text string) (time.Duration, bool) {
	d, err := parse.Duration(text)
	return d, err == nil
}

// coreutilsDuration reads what timeout(1) and sleep(1) take: 90, 1.5h, 2d.
func coreutilsDuration(text string) (time.Duration, bool) {
	number := strings.TrimRight(text, "smhd")
	unit, ok := unitNamed(text[len(number):])
	d, isNumber := scale(number, unit)
	return d, ok && isNumber
}

// gitlabDuration reads "3600 seconds", "one hour", "3h 30m", "1 hour and 5 minutes" and "1:30:00".
func gitlabDuration(text string) (time.Duration, bool) {
	clock := strings.Split(text, ":")
	if len(clock) == 3 {
		text = clock[0] + "h" + clock[1] + "m" + clock[2]
	}
	var spaced strings.Builder
	wasLetter := false
	for _, r := range strings.ToLower(strings.ReplaceAll(text, ",", " ")) {
		if unicode.IsLetter(r) != wasLetter {
			spaced.WriteByte(' ')
		}
		wasLetter = unicode.IsLetter(r)
		spaced.WriteRune(r)
	}
	words := slices.DeleteFunc(strings.Fields(spaced.String()), func(w string) bool { return w == "and" })
	if len(words)%2 == 1 {
		words = append(words, "seconds")
	}
	if len(words) == 0 || len(words) > 10 {
		return 0, false
	}
	numerals := strings.Fields("zero one two three four five six seven eight nine ten eleven twelve")
	var total time.Duration
	for pair := range slices.Chunk(words, 2) {
		i := slices.Index(numerals, pair[0])
		if i >= 0 {
			pair[0] = strconv.Itoa(i)
		}
		unit, ok := unitNamed(pair[1])
		d, isNumber := scale(pair[0], unit)
		if !ok || !isNumber {
			return 0, false
		}
		total += d
	}
	return total, true
}

func unitNamed(name string) (time.Duration, bool) {
	switch name {
	case "", "s", "sec", "secs", "second", "seconds":
		return time.Second, true
	case "m", "min", "mins", "minute", "minutes":
		return time.Minute, true
	case "h", "hr", "hrs", "hour", "hours":
		return time.Hour, true
	case "d", "day", "days":
		return day, true
	case "w", "wk", "wks", "week", "weeks":
		return 7 * day, true
	}
	return 0, false
}
