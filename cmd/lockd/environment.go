package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/parse"
)

const (
	// variableAnnotation is the annotation in which [setVariable] keeps a flag's variable.
	variableAnnotation = "variable"
	// noVariable is the variable of a flag that has none.
	noVariable = ""
)

// flagsFromEnvironment fills each flag that was not given from its variable: --soft-timeout from LOCKD_SOFT_TIMEOUT.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	set := func(flag *pflag.Flag, value string) error { return setFlag(flags, flag, value) }
	return errors.Join(fillFromVariables(flags, os.Getenv, set)...)
}

// fillFromVariables calls set for each flag that was not given and whose variable is not blank.
func fillFromVariables(flags *pflag.FlagSet, getenv func(string) string, set func(*pflag.Flag, string) error) []error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag)
		value := parse.Trim(getenv(variable))
		if flag.Changed || value == "" {
			return
		}
		err := set(flag, value)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return failures
}

func setFlag(flags *pflag.FlagSet, flag *pflag.Flag, value string) error {
	useSwitchFlag(flag)
	return flags.Set(flag.Name, value)
}

// setVariable makes a flag read another variable than the one that its name implies.
func setVariable(cmd *cobra.Command, flag, variable string) {
	cmd.Flag(flag).Annotations = map[string][]string{variableAnnotation: {variable}}
}

// variableOf returns the environment variable that sets flag, or [noVariable].
func variableOf(flag *pflag.Flag) string {
	override := flag.Annotations[variableAnnotation]
	if override != nil {
		return override[0]
	}
	return "LOCKD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}
