package main

import "github.com/spf13/cobra"

func cancelCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cancel NAME",
		Short: "Ask the run that holds a name to stop gently; it keeps its lease until it has stopped",
		Args:  oneName,
	}
	i := interventionFlags(cmd)
	return callsDaemon(cmd, func(c caller, args []string) error {
		return intervene(c, args[0], *i, c.Cancel, "asked for a gentle stop of")
	})
}
