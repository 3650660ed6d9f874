// Command lockd turns the locks of infrastructure-as-code runs into leases that free themselves.
package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/internal/run/launch"
	"github.com/lockd/lockd/internal/text"
)

func main() {
	if os.Args[0] == launch.KeeperName {
		os.Exit(run.Keeper())
	}
	if run.IsUnit(os.Args[0]) {
		os.Exit(run.Unit())
	}
	os.Exit(execute(rootCommand()))
}

var commands []func() *cobra.Command

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:               "lockd",
		Short:             "Locks for Terraform, OpenTofu and Pulumi runs that free themselves when the run dies",
		Version:           version(),
		SilenceErrors:     true,
		SilenceUsage:      true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error { return flagsFromEnvironment(cmd.Flags()) },
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(serveCommand(), runCommand(), statusCommand(), historyCommand(), policyCommand(),
		holdCommand(), releaseCommand(), cancelCommand(), envCommand(), stateCommand(), backupCommand(), restoreCommand(),
		tokenCommand(), lintCommand(), explainCommand())
	for _, command := range commands {
		root.AddCommand(command())
	}
	return root
}

// exitStatus ends lockd with that code and no message: the command has said all there is to say.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// failureCodes holds the exit code for errors of the commands where 1 means something else.
var failureCodes = map[string]int{"run": 125, "lint": 2}

func execute(root *cobra.Command) int {
	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	prefix := "lockd: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(root.ErrOrStderr(), prefix+text.Printable(strings.ReplaceAll(line, "\t", "  ")))
		prefix = "  "
	}
	return max(1, failureCodes[cmd.Name()])
}
