package main

import (
	"errors"
	"fmt"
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
	isHiddenFlag := func(arg string) bool {
		name, _, _ := strings.Cut(arg, "=")
		return strings.HasPrefix(name, "-") && lint.IsUnknown(name)
	}
	flags := newCommand().Flags()
	set := func(flag *pflag.Flag, value string) error {
		if lint.IsUnknown(value) {
			flag.Changed = true
			return nil
		}
		useSwitchFlag(flag)
		return flags.Set(flag.Name, value)
	}
	err := flags.ParseAll(slices.DeleteFunc(slices.Clone(args[1:]), isHiddenFlag), set)
	if errors.Is(err, pflag.ErrHelp) {
		return nil, nil
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := "LOCKD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
		variable = append(flag.Annotations[variableAnnotation], variable)[0]
		if err != nil || flag.Changed || getenv(variable) == "" {
			return
		}
		err = set(flag, getenv(variable))
		if err != nil {
			err = fmt.Errorf("%s: %w", variable, err)
		}
	})
	if err != nil {
		return nil, err
	}
	operands, command := flags.Args(), []string(nil)
	dash := flags.ArgsLenAtDash()
	if dash >= 0 {
		operands, command = operands[:dash], slices.Concat([]string{"--"}, operands[dash:])
	}
	noDaemon := flags.Lookup("no-daemon")
	if dash == 1 && !lint.IsUnknown(operands[0]) && noDaemon != nil && noDaemon.Value.String() == "true" {
		return nil, errors.New("a NAME is a lease on a daemon, which --no-daemon (LOCKD_NO_DAEMON) rules out")
	}
	return operands, checkOperands(newCommand(), operands, command)
}

// checkOperands asks a command whether it takes these. A word that is not known may be a name, flags or nothing.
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
