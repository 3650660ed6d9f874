package main

import (
	"errors"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/lint"
)

// parseLine is the linter's [lint.Parser]: it reads a line with the real command's flags, and runs nothing.
func parseLine(args []string, getenv func(string) string) ([]string, error) {
	newCommand, ok := map[string]func() *cobra.Command{"run": runCommand, "shim": shimCommand}[args[0]]
	if !ok {
		return nil, nil
	}
	isUnknownFlag := func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return strings.HasPrefix(name, "-") && lint.IsUnknown(name)
	}
	flags := newCommand().Flags()
	set := func(flag *pflag.Flag, value string) error {
		if lint.IsUnknown(value) {
			flag.Changed = true
			return nil
		}
		return setFlag(flags, flag, value)
	}
	err := flags.ParseAll(slices.DeleteFunc(slices.Clone(args[1:]), isUnknownFlag), set)
	if errors.Is(err, pflag.ErrHelp) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	failures := fillFromVariables(flags, getenv, set)
	if len(failures) > 0 {
		return nil, failures[0]
	}
	operands, command := flags.Args(), []string(nil)
	dash := flags.ArgsLenAtDash()
	if dash >= 0 {
		operands, command = operands[:dash], slices.Concat([]string{"--"}, operands[dash:])
	}
	noDaemon := flags.Lookup("no-daemon")
	if dash == 1 && !lint.IsUnknown(operands[0]) && noDaemon != nil && noDaemon.Value.String() == "true" {
		return nil, errNameNeedsDaemon
	}
	return operands, checkOperands(newCommand(), operands, command)
}

// checkOperands checks operands as cmd itself would. It leaves out each word that is filled in at run time, since
// that may turn out to be a name, flags or nothing.
func checkOperands(cmd *cobra.Command, operands, command []string) error {
	known := slices.DeleteFunc(slices.Clone(operands), lint.IsUnknown)
	if command == nil && len(known) < len(operands) && len(known) <= 1 {
		return nil // it may hold the "--" too
	}
	err := cmd.Flags().Parse(slices.Concat(known, command))
	if err != nil {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}
