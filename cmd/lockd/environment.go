package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lockd/lockd/internal/parse"
)

const (
	// variableAnnotation gives a flag another variable than its name implies.
	variableAnnotation = "variable"
	// noVariable is the variable of a flag that has none.
	noVariable = ""
)

// flagsFromEnvironment fills each flag that was not given from its variable: --soft-timeout from LOCKD_SOFT_TIMEOUT.
func flagsFromEnvironment(flags *pflag.FlagSet) error {
	var failures []error
	flags.VisitAll(func(flag *pflag.Flag) {
		variable := variableOf(flag)
		value := parse.Trim(os.Getenv(variable))
		if flag.Changed || value == "" {
			return
		}
		useSwitchFlag(flag)
		err := flags.Set(flag.Name, value)
		if err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", variable, err))
		}
	})
	return errors.Join(failures...)
}

// variableOf returns the environment variable that sets flag, or [noVariable].
func variableOf(flag *pflag.Flag) string {
	override := flag.Annotations[variableAnnotation]
	if override != nil {
		return override[0]
	}
	return "LOCKD_" + strings.ToUpper(strings.ReplaceAll(flag.Name, "-", "_"))
}
