package config

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/pkg/lease"
)

// Timeout is a soft_timeout or timeout key. Field is absent if it is not set.
type Timeout struct {
	Value time.Duration
	Field yamlfile.Node
}

// Conflict is a soft timeout that does not come before the hard one.
type Conflict struct {
	Soft, Hard Timeout
	// Name is a name that gets the two from different entries. It is empty when one entry sets both.
	Name string
}

// Conflicts checks a file as [Parse] does, but returns timeouts that do not nest instead of refusing them.
// Each soft_timeout is reported once at most, against its shortest timeout.
// A pair from two entries is reported only with a name that proves it.
func Conflicts(file string, data []byte) ([]Conflict, error) {
	config, err := decode(file, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var conflicts []Conflict
	for i := range config.policies {
		if conflict, ok := config.conflictOf(&config.policies[i]); ok {
			conflicts = append(conflicts, conflict)
		}
	}
	return conflicts, nil
}

func (c *Config) conflictOf(e *entry) (Conflict, bool) {
	if own := (Conflict{Soft: e.soft, Hard: e.hard}); own.exists() || e.soft.Value == 0 {
		return own, own.exists()
	}
	var tightest Conflict
	for i := range c.policies {
		other := &c.policies[i]
		conflict := Conflict{Soft: e.soft, Hard: other.hard}
		// An entry that sets both keys replaces both, so only an entry that sets one can mix with another.
		if !conflict.exists() || e.hard.Field.Exists() && other.soft.Field.Exists() {
			continue
		}
		if tightest.exists() && tightest.Hard.Value <= other.hard.Value {
			continue
		}
		if name, ok := e.match.sharedName(other.match); ok && c.timeoutsOf(name) == conflict {
			tightest, tightest.Name = conflict, name
		}
	}
	return tightest, tightest.exists()
}

// timeoutsOf returns the two keys that are in force for name.
func (c *Config) timeoutsOf(name string) Conflict {
	var last Conflict
	for _, e := range slices.Backward(c.policies) {
		if !e.match.matches(name) {
			continue
		}
		last.Soft, last.Hard = cmp.Or(last.Soft, e.soft), cmp.Or(last.Hard, e.hard)
		if last.Soft.Field.Exists() && last.Hard.Field.Exists() {
			break
		}
	}
	return last
}

func (c Conflict) exists() bool { return c.Hard.Value > 0 && c.Soft.Value >= c.Hard.Value }

func (c Conflict) refusal() string {
	fitting, _, _ := lease.DefaultPolicy().Timeouts(0, c.Hard.Value) // fails only above a ceiling, and the defaults have none
	return fmt.Sprintf("soft_timeout %v is not before the timeout of %v on line %d, so a run would be killed "+
		"with no time to save its state; try soft_timeout: %v", c.Soft.Value, c.Hard.Value, c.Hard.Field.Line(), fitting)
}
