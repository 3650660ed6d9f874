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

// Conflicts checks a file as [Parse] does, but returns each [Conflict] instead of refusing the file for it.
// Each soft_timeout is reported once at most, against its shortest timeout.
// A pair from two entries is reported only if a name is found that gets both.
func Conflicts(file string, data []byte) ([]Conflict, error) {
	config, err := decode(file, bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var conflicts []Conflict
	for i := range config.policies {
		conflict := config.conflictOf(&config.policies[i])
		if conflict.exists() {
			conflicts = append(conflicts, conflict)
		}
	}
	return conflicts, nil
}

// conflictOf pairs the soft timeout of e with the shortest timeout that it conflicts with, if there is any.
func (c *Config) conflictOf(e *policyEntry) Conflict {
	own := Conflict{Soft: e.soft, Hard: e.hard}
	if own.exists() || e.soft.Value == 0 {
		return own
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
		name, found := e.match.sharedName(other.match)
		if found && c.timeoutsOf(name) == conflict {
			tightest = conflict
			tightest.Name = name
		}
	}
	return tightest
}

// timeoutsOf returns the two keys that are in force for name.
func (c *Config) timeoutsOf(name string) Conflict {
	var last Conflict
	for _, e := range slices.Backward(c.policies) {
		if !e.match.matches(name) {
			continue
		}
		last.Soft = cmp.Or(last.Soft, e.soft)
		last.Hard = cmp.Or(last.Hard, e.hard)
		if last.Soft.Field.Exists() && last.Hard.Field.Exists() {
			break
		}
	}
	return last
}

func (c Conflict) exists() bool { return c.Hard.Value > 0 && c.Soft.Value >= c.Hard.Value }

func (c Conflict) explain() string {
	// Timeouts fails only above a policy's ceiling, and the default policy has none.
	suggestion, _, _ := lease.DefaultPolicy().Timeouts(0, c.Hard.Value)
	return fmt.Sprintf("soft_timeout %v is not before the timeout of %v on line %d, "+
		"so a run would be killed with no time to save its state; try soft_timeout: %v",
		c.Soft.Value, c.Hard.Value, c.Hard.Field.Line(), suggestion)
}
