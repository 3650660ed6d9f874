package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/lease"
)

func stateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "state",
		Short: "List, read and restore the versions of the states that lockd stores",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(
		stateListCommand(), stateVersionsCommand(), stateGetCommand(), statePutCommand(),
		stateRestoreCommand(), stateDiffCommand(), stateRekeyCommand(), statePurgeCommand(),
	)
	return cmd
}

func stateGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Print a state, byte for byte", Args: oneName}
	number := cmd.Flags().Uint64("version", 0, "the version to print, even a refused one (default the current one)")
	// CI jobs often set LOCKD_VERSION to say which lockd to install.
	setVariable(cmd, "version", "LOCKD_STATE_VERSION")
	return callsDaemon(cmd, func(c caller, args []string) error { return c.ReadState(c.ctx, args[0], *number, c.out) })
}

func stateVersionsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List the kept versions of a state, newest first", Args: oneName}
	return callsDaemon(cmd, func(c caller, args []string) error {
		kept, err := c.Versions(c.ctx, args[0], 0)
		if err != nil {
			return err
		}
		return show(c, kept, func() {
			if len(kept.Versions) == 0 {
				c.line("%s has never had a state, or all of it was purged", args[0])
				return
			}
			rows := [][]string{{"VERSION", "WRITTEN", "BYTES", "WHO", "LEASE", "KEY", "NOTE"}}
			for _, v := range kept.Versions {
				rows = append(rows, append(versionCells(v), v.LeaseID, v.Key, noteOn(v, kept.Current)))
			}
			c.table(rows)
		})
	})
}

func noteOn(v lease.Version, current uint64) string {
	var notes []string
	switch {
	case v.Number == current:
		notes = []string{"current"}
	case v.Deleted:
		notes = []string{"the state was deleted"}
	case v.Refused != "":
		notes = []string{"refused: " + v.Refused}
	}
	if v.RestoredFrom != 0 {
		notes = append(notes, fmt.Sprint("a copy of version ", v.RestoredFrom))
	}
	return strings.Join(notes, "; ")
}
