package main

import (
	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/lint"
)

func explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:       "explain [RULE]",
		Short:     "Say why a lint rule exists and how to satisfy it, or list the rules",
		Example:   "  lockd explain hard-timeout-only",
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: lint.RuleNames(),
	}
	asJSON := jsonFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return lint.ListRules(cmd.OutOrStdout(), *asJSON)
		}
		return lint.Explain(cmd.OutOrStdout(), args[0], *asJSON)
	}
	return cmd
}
