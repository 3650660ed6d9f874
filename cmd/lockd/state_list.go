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
	return allPages(lease.Page{Limit: largestPage}, func(page lease.Page) ([]lease.State, string, error) {
		states, err := c.States(c.ctx, prefix, page)
		return states.States, states.Next, err
	})
}

func stateListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the names that have a state, or have had one", Args: cobra.NoArgs}
	prefix := cmd.Flags().String("prefix", "", "show only the names that start with this")
	return callsDaemon(cmd, func(c caller, _ []string) error {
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
				if s.Current != nil {
					current = versionCells(*s.Current)
				}
				row := append([]string{s.Name}, current...)
				rows = append(rows, append(row, strconv.Itoa(s.Versions), strings.Join(s.Keys, ",")))
			}
			c.table(rows)
		})
	})
}

func versionCells(v lease.Version) []string {
	return []string{
		strconv.FormatUint(v.Number, 10),
		localTime(v.WrittenAt),
		strconv.FormatInt(v.Size, 10),
		describe.Author(v.Who, v.Identity),
	}
}

func stateRekeyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "rekey [NAME]",
		Short: "Store old versions again, with the daemon's current key and bucket",
		Long: `Store the kept versions of one state, or of all states, again as a new version would be stored:
encrypted with the first key in the daemon's key file, and in the daemon's bucket if it has one.
Their content and numbers stay the same, and runs need not stop.`,
		Args: cobra.MaximumNArgs(1),
	}
	prefix := cmd.Flags().String("prefix", "", "without NAME, rekey only the names that start with this")
	return callsDaemon(cmd, func(c caller, names []string) error {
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
			result.Rekeyed += count
			if err != nil {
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

// maxRekeyFailures lets a rekey go on past a few damaged names, and stops it if the daemon is down.
const maxRekeyFailures = 10
