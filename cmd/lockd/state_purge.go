package main

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/client"
)

func statePurgeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "purge NAME",
		Short: "Remove old versions of a state for good, to free space",
		Args:  oneName,
		Long: "Remove a state's old versions for good, and free their space at once. It works on a full store.\n" +
			"The current version stays, and so do refused writes that came after it, which may await recovery.",
		Example: "  lockd state purge prod/network --keep 5\n  lockd state purge preview/pr-12 --all",
	}
	var options client.PurgeOptions
	flags := cmd.Flags()
	flags.UintVar(&options.Keep, "keep", 0, "keep the newest `N` of the old versions")
	flags.Uint64Var(&options.Version, "version", 0, "remove only this `VERSION`")
	all := flags.Bool("all", false, "remove every version, the current one too: Terraform then finds no state")
	// What is removed for good is never chosen by a variable that was set for another command.
	for _, name := range []string{"keep", "version", "all"} {
		setVariable(cmd, name, noVariable)
	}
	cmd.MarkFlagsMutuallyExclusive("keep", "version", "all")
	request := leaseFlags(cmd, "state purge")
	return callsDaemon(cmd, func(c caller, args []string) error {
		if flags.Changed("version") && options.Version == 0 {
			return errors.New("versions start at 1; `lockd state versions NAME` lists them")
		}
		var purged client.Purged
		var err error
		if *all {
			purged, err = c.purgeAll(args[0], *request)
		} else {
			purged, err = c.Purge(c.ctx, args[0], options)
		}
		if err != nil {
			return err
		}
		return show(c, purged, func() {
			c.line("removed %s of %s, which took %s",
				counted(purged.Versions, "version"), args[0], mebibytes(purged.Bytes))
		})
	})
}

func mebibytes(bytes int64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

// purgeAll deletes the state and then removes its versions. It holds the lease, so that no run is using the state.
func (c caller) purgeAll(name string, request client.Request) (purged client.Purged, err error) {
	err = c.underLease(name, request, func(ctx context.Context, l *client.Lease) error {
		// This removes nothing. It fails for a caller who may not purge, before the state is deleted.
		_, err := c.Purge(ctx, name, client.PurgeOptions{Keep: math.MaxInt32})
		if err != nil {
			return err
		}
		err = l.DeleteState(ctx)
		if err != nil {
			return err
		}
		purged, err = c.Purge(ctx, name, client.PurgeOptions{Refused: true})
		return err
	})
	return purged, err
}
