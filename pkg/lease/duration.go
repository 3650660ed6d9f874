package lease

import (
	"fmt"
	"strconv"
	"time"
)

// Duration is a [time.Duration] that is written as text with a unit, such as "90s", and is never negative.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		if _, err := strconv.ParseFloat(string(text), 64); err == nil {
			return fmt.Errorf("duration %q has no unit: write %[1]ss for seconds or %[1]sm for minutes", text)
		}
		return fmt.Errorf("%.40q is not a duration: write it like 90s, 15m or 1h30m (the largest unit is h)", text)
	}
	if parsed < 0 {
		return fmt.Errorf("duration %q is negative", text)
	}
	*d = Duration(parsed)
	return nil
}
