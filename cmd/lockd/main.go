// Command lockd turns the locks of infrastructure-as-code runs into leases that free themselves.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/supervise/launch"
	"github.com/lockd/lockd/internal/text"
)

// startingGCPercent lets a short command end before its first collection, which would cost it a tenth of its time.
const startingGCPercent = 200

func main() {
	if len(os.Args) < 2 || os.Args[1] != "serve" { // the daemon paces its own
		debug.SetGCPercent(startingGCPercent)
	}
	if os.Args[0] == launch.KeeperName {
		os.Exit(run.Keeper())
	}
	if shim.Is(os.Args[0]) {
		os.Exit(run.Shim(shimSpec))
	}
	os.Exit(execute(rootCommand()))
}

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
	root.AddCommand(
		runCommand(), shimCommand(), doctorCommand(), locksCommand(), reapCommand(), lintCommand(), explainCommand(),
		statusCommand(), historyCommand(), ackCommand(), policyCommand(), envCommand(), stateCommand(),
		holdCommand(), releaseCommand(), cancelCommand(), freezeCommand(), thawCommand(),
		serveCommand(), backupCommand(), restoreCommand(), checkCommand(), tokenCommand(), versionCommand(),
	)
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
