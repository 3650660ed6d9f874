// Command lockd turns the locks of infrastructure-as-code runs into leases that free themselves.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/supervise/launch"
	"github.com/lockd/lockd/internal/text"
)

func main() {
	if os.Args[0] == launch.KeeperName {
		os.Exit(run.Keeper())
	}
	if shim.Is(os.Args[0]) {
		os.Exit(run.Shim(shimSpec))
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
		tokenCommand(), lintCommand(), explainCommand(), shimCommand(), doctorCommand(), versionCommand())
	for _, command := range commands {
		root.AddCommand(command())
	}
	useSwitchFlags(root)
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
	status, saidAll := errors.AsType[exitStatus](err)
	if saidAll {
		return int(status)
	}
	code := max(1, failureCodes[cmd.Name()])
	if wantsJSON(cmd) {
		_ = json.NewEncoder(root.ErrOrStderr()).Encode(jsonError{err.Error(), code}) // as with any other line of output
		return code
	}
	prefix := "lockd: "
	for line := range strings.SplitSeq(strings.TrimSpace(err.Error()), "\n") {
		fmt.Fprintln(root.ErrOrStderr(), prefix+text.Printable(strings.ReplaceAll(line, "\t", "  ")))
		prefix = "  "
	}
	return code
}

// jsonError is how a command fails under --json.
type jsonError struct {
	Error    string `json:"error"`
	ExitCode int    `json:"exit_code"`
}

// wantsJSON also looks at the words themselves, since a bad flag ends the parsing before those that follow it.
func wantsJSON(cmd *cobra.Command) bool {
	flag := cmd.Flags().Lookup("json")
	return flag != nil && (flag.Value.String() == "true" || slices.Contains(os.Args, "--json"))
}
