package parse

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// maxDurationText keeps the work on a value from the network small.
const maxDurationText = 100

// durationPart is one number with its unit, and what may separate it from the next.
var durationPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(\d+\.?\d*|\.\d+)[\s\pZ]*(\pL+)(?:,?[\s\pZ]+(?:and[\s\pZ]+)?)?`)
})

// Duration reads all that [time.ParseDuration] does, and also days, weeks, units as words, and spaces: "1d",
// "5 min", "1h 30m". A day is 24 hours. It refuses a negative duration, and a number with no unit other than 0.
func Duration(text string) (time.Duration, error) {
	clean := Unquote(text)
	d, err := time.ParseDuration(clean)
	if err != nil {
		d, err = spelledDuration(clean)
	}
	if err != nil {
		return 0, err
	}
	if d < 0 {
		return 0, fmt.Errorf("duration %.40q is negative", text)
	}
	return d, nil
}

func spelledDuration(text string) (time.Duration, error) {
	malformed := fmt.Errorf("%.40q is not a duration: write it like 90s, 15m, 1h30m or 3d", text)
	rest, negative := strings.CutPrefix(text, "-")
	if rest == "" || len(rest) > maxDurationText {
		return 0, malformed
	}
	_, err := strconv.ParseFloat(text, 64)
	if err == nil {
		return 0, fmt.Errorf("duration %q has no unit: write %[1]ss for seconds or %[1]sm for minutes", text)
	}
	var total time.Duration
	for rest != "" {
		part := durationPart().FindStringSubmatch(rest)
		if part == nil {
			return 0, malformed
		}
		unit, times := durationUnit(part[2])
		if times == 0 {
			return 0, malformed
		}
		d, err := time.ParseDuration(part[1] + unit)
		if err != nil || d > (math.MaxInt64-total)/times {
			return 0, fmt.Errorf("duration %.40q is too long: the limit is 292 years", text)
		}
		total += d * times
		rest = rest[len(part[0]):]
	}
	if negative {
		return -total, nil
	}
	return total, nil
}

// durationUnit returns a word as a multiple of one of Go's units. The multiple is zero for an unknown word.
func durationUnit(word string) (unit string, times time.Duration) {
	if word == "M" {
		return "", 0 // to many tools this is a month
	}
	word = strings.ToLower(word)
	switch word {
	case "ns", "us", "µs", "μs":
		return word, 1
	case "ms", "msec", "millisecond", "milliseconds":
		return "ms", 1
	case "s", "sec", "secs", "second", "seconds":
		return "s", 1
	case "m", "min", "mins", "minute", "minutes":
		return "m", 1
	case "h", "hr", "hrs", "hour", "hours":
		return "h", 1
	case "d", "day", "days":
		return "h", 24
	case "w", "week", "weeks":
		return "h", 7 * 24
	}
	return "", 0
}
