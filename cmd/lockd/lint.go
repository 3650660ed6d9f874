package main

import (
	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/lint"
)

func lintCommand() *cobra.Command {
	var format string
	var asJSON, fix bool
	cmd := &cobra.Command{
		Use:   "lint [PATH...]",
		Short: "Find the settings in pipelines and manifests that would kill an apply or orphan its lock",
		Long: `Check GitHub workflows, GitLab CI files, Kubernetes manifests and lockd's configuration for what would
kill an apply or leave its state unlocked. It follows each job into the repository's scripts, Makefiles and backends.
A PATH is a file, a folder (default .) or - for standard input. It needs no daemon and no network.

To silence a finding, put "# lockd:ignore RULE reason" on its line or above it.

Exit codes: 0 clean, notes aside; 1 a warning or an error; 2 a named file could not be read, or fixed.`,
		Example: `  lockd lint
  lockd lint --fix
  helm template ./chart | lockd lint -
  lockd lint --format sarif > lockd.sarif`,
		RunE: func(cmd *cobra.Command, paths []string) error {
			if asJSON && !cmd.Flags().Changed("format") {
				format = "json"
			}
			write, err := lint.FormatNamed(format)
			if err != nil {
				return err
			}
			if len(paths) == 0 {
				paths = []string{"."}
			}
			var report *lint.Report
			var unreadable error
			if fix {
				report, unreadable = lint.Fix(paths, parseLine)
			} else {
				report, unreadable = lint.Run(paths, cmd.InOrStdin(), parseLine)
			}
			if report == nil {
				return unreadable
			}
			err = write(cmd.OutOrStdout(), report)
			if err != nil {
				return err
			}
			if unreadable == nil && !report.Clean() {
				return exitStatus(1)
			}
			return unreadable
		},
	}
	cmd.Flags().StringVar(&format, "format", "text", "the output format: text, json or sarif")
	cmd.Flags().BoolVar(&asJSON, "json", false, "the same as --format json")
	cmd.Flags().BoolVar(&fix, "fix", false, "edit the files where a fix needs no judgement, and report the rest")
	return cmd
}
