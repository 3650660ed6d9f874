package lease

import (
	"time"

	"github.com/lockd/lockd/internal/parse"
)

// Duration is a [time.Duration] that is written as text with a unit, such as "90s", and is never negative.
type Duration time.Duration

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalText implements [encoding.TextMarshaler].
func (d Duration) MarshalText() ([]byte, error) { return []byte(d.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler]. Beside Go's form it reads the likes of "3d", "5 min" and
// "1h 30m".
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := parse.Duration(string(text))
	if err != nil {
		return err
	}
	*d = Duration(parsed)
	return nil
}
