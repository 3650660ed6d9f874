package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/pkg/lease"
)

func releaseCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "release NAME", Short: "End a hold, or with --force any lease", Args: oneName}
	force := cmd.Flags().Bool("force", false, "revoke a run's lease too, even if the run is alive. "+
		"Its writes are then refused only where lockd stores the state; elsewhere it can write until it has stopped")
	i := interventionFlags(cmd)
	return callsDaemon(cmd, func(c caller, args []string) error {
		if *force {
			return intervene(c, args[0], *i, c.Revoke, "revoked the lease of")
		}
		err := intervene(c, args[0], *i, c.Unhold, "ended the hold of")
		held, isHeld := errors.AsType[*lease.HeldError](err)
		if isHeld {
			held.Reason += ", so only --force would end it"
		}
		return err
	})
}
