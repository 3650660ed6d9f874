package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/lockd/lockd/internal/run"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

func shimCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "shim DIR",
		Short: "Make every terraform, tofu and pulumi in a shell or a job run under lockd",
		Long: `Write shims for terraform, tofu and pulumi into DIR, and print the line that puts them first on PATH.
Each command that takes a lock then runs as it would under lockd run, with its settings from the LOCKD_ variables.
Any other command goes straight to the real program. Only programs that are on PATH get a shim, so install them first.`,
		Example: `  eval "$(lockd shim /tmp/lockd-shims)" && make deploy
  eval "$(lockd shim .lockd --timeout 55m)"`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || args[0] == "" {
				return errors.New("give one DIR to write the shims into, as in: " +
					`eval "$(lockd shim /tmp/lockd-shims)"`)
			}
			return nil
		},
	}
	var soft, hard time.Duration
	durationVar(cmd, &soft, "soft-timeout", "this long from now, stop gently what still runs, and start nothing more")
	durationVar(cmd, &hard, "timeout", "this long from now, kill what still runs")
	// LOCKD_TIMEOUT is each command's own limit, and must not become one for the whole shell.
	setVariable(cmd, "soft-timeout", "LOCKD_JOB_SOFT_TIMEOUT")
	setVariable(cmd, "timeout", "LOCKD_JOB_TIMEOUT")
	all := cmd.Flags().Bool("all", false, "also write shims for the programs that are not installed yet")
	setVariable(cmd, "all", "LOCKD_SHIM_ALL")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		deadlines, err := jobDeadlines(soft, hard)
		if err != nil {
			return err
		}
		dir, err := filepath.Abs(args[0])
		if err != nil {
			return err
		}
		names := shim.Tools
		if !*all {
			names = shim.Installed(names)
		}
		names = slices.Concat(names, shim.VersionedTools())
		err = shim.Write(dir, names)
		if err != nil {
			return fmt.Errorf("writing the shims: %w", err)
		}
		if len(names) == 0 {
			fmt.Fprintf(cmd.ErrOrStderr(), "lockd: none of %s is on PATH, so there are no shims; call this again "+
				"after installing one, or add --all\n", strings.Join(shim.Tools, ", "))
		}
		path := tfconfig.Variable{Name: "PATH", Value: shim.InFront(dir, os.Getenv("PATH"))}
		for _, v := range append([]tfconfig.Variable{path}, deadlines...) {
			fmt.Fprintf(cmd.OutOrStdout(), "export %s=%s\n", v.Name, text.ShellWord(v.Value))
		}
		return nil
	}
	return cmd
}

// jobDeadlines returns the variables that give every later run the same limits, counted from now.
func jobDeadlines(soft, hard time.Duration) (variables []tfconfig.Variable, err error) {
	soft, hard, err = lease.DefaultPolicy().Timeouts(soft, hard)
	now := time.Now().UTC()
	add := func(name string, timeout time.Duration) {
		if timeout > 0 {
			deadline := now.Add(timeout).Format(time.RFC3339Nano)
			variables = append(variables, tfconfig.Variable{Name: name, Value: deadline})
		}
	}
	add("LOCKD_SOFT_DEADLINE", soft)
	add("LOCKD_DEADLINE", hard)
	return variables, err
}

// shimSpec reads the settings of a run that a shim starts: the flags that are handed down, and then the variables.
func shimSpec(flags []string) (run.Spec, error) {
	cmd := &cobra.Command{}
	read := runFlags(cmd)
	err := errors.Join(cmd.Flags().Parse(flags), flagsFromEnvironment(cmd.Flags()))
	return read(), err
}
