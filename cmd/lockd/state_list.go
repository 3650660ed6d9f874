package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func (c caller) allStates(prefix string) ([]lease.State, error) {
	all := []lease.State{}
	for page := (lease.Page{Limit: 1000}); ; {
		states, err := c.States(c.ctx, prefix, page)
		if all, page.After = append(all, states.States...), states.Next; err != nil || states.Next == "" {
			return all, err
		}
	}
}

func stateListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the names that have a state, or have had one", Args: cobra.NoArgs}
	prefix := cmd.Flags().String("prefix", "", "show only the names that start with this")
	return calling(cmd, func(c caller, _ []string) error {
		states, err := c.allStates(*prefix)
		if err != nil {
			return err
		}
		return show(c, lease.States{States: states}, func() {
			if len(states) == 0 {
				c.line("there are no states")
				return
			}
			rows := [][]string{{"NAME", "VERSION", "WRITTEN", "BYTES", "WHO", "KEPT", "KEYS"}}
			for _, s := range states {
				current := []string{"none", "", "", ""}
				if v := s.Current; v != nil {
					current = versionCells(*v)
				}
				rows = append(rows, append(append([]string{s.Name}, current...), strconv.Itoa(s.Versions), strings.Join(s.Keys, ",")))
			}
			c.table(rows)
		})
	})
}

func versionCells(v lease.Version) []string {
	return []string{strconv.FormatUint(v.Number, 10), localTime(v.WrittenAt), strconv.FormatInt(v.Size, 10), describe.Author(v.Who, v.Identity)}
}

func stateRekeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rekey [NAME]", Short: "Store all kept versions under the daemon's first key, and in its bucket", Args: cobra.MaximumNArgs(1),
		Long: "Store the kept versions of a state, or of all, as a new one would be: under the first key of the daemon's\n" +
			"key file, and in its bucket if it has one. Their content and numbers stay, and runs need not stop.",
	}
	prefix := cmd.Flags().String("prefix", "", "without NAME, take only the names that start with this")
	return calling(cmd, func(c caller, names []string) error {
		if len(names) == 0 {
			states, err := c.allStates(*prefix)
			if err != nil {
				return err
			}
			for _, s := range states {
				names = append(names, s.Name)
			}
		}
		var result struct {
			Rekeyed int `json:"rekeyed"`
		}
		var failures []error
		progress := c.progress("rekeying")
		for i, name := range names {
			count, err := c.Rekey(c.ctx, name)
			if result.Rekeyed += count; err != nil {
				failures = append(failures, fmt.Errorf("%s: %w", name, err))
			}
			if len(failures) == maxRekeyFailures {
				failures = append(failures, fmt.Errorf("gave up with %s to go", counted(len(names)-i-1, "name")))
				break
			}
			progress.say(fmt.Sprintf("%d of %d names", i+1, len(names)))
		}
		if len(failures) > 0 {
			return errors.Join(failures...)
		}
		return show(c, result, func() {
			c.line("stored %s anew, in %s", counted(result.Rekeyed, "version"), counted(len(names), "name"))
		})
	})
}

// maxRekeyFailures lets a few damaged names pass, but not a daemon that is down.
const maxRekeyFailures = 10
