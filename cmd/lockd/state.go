package main

import (
	"strconv"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

func stateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "state", Short: "Look at the versions of a state", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(stateVersionsCommand(), stateGetCommand())
	return cmd
}

func stateGetCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "get NAME", Short: "Print a state, byte for byte", Args: oneName}
	number := cmd.Flags().Uint64("version", 0, "the version, which may be a refused one (default the current one)")
	// CI jobs often set LOCKD_VERSION to say which lockd to install.
	cmd.Flag("version").Annotations = map[string][]string{variableAnnotation: {"LOCKD_STATE_VERSION"}}
	return calling(cmd, func(c caller, args []string) error { return c.ReadState(c.ctx, args[0], *number, c.out) })
}

func stateVersionsCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "versions NAME", Short: "List the kept versions of a state, newest first", Args: oneName}
	return calling(cmd, func(c caller, args []string) error {
		kept, err := c.Versions(c.ctx, args[0], 0)
		if err != nil {
			return err
		}
		return show(c, kept, func() {
			if len(kept.Versions) == 0 {
				c.line("%s has never had a state", args[0])
				return
			}
			rows := [][]string{{"VERSION", "WRITTEN", "BYTES", "WHO", "LEASE", "NOTE"}}
			for _, v := range kept.Versions {
				rows = append(rows, []string{
					strconv.FormatUint(v.Number, 10), localTime(v.WrittenAt), strconv.FormatInt(v.Size, 10),
					describe.Author(v.Who, v.Identity), v.LeaseID, noteOn(v, kept.Current),
				})
			}
			c.table(rows)
		})
	})
}

func noteOn(v lease.Version, current uint64) string {
	switch {
	case v.Number == current:
		return "current"
	case v.Deleted:
		return "the state was deleted"
	case v.Refused != "":
		return "refused: " + v.Refused
	}
	return ""
}
