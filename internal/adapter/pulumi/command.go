package pulumi

import (
	"io"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// command is what a command line of Pulumi's says about locking.
type command struct {
	locks bool
	// stack is empty for the selected one, and dir for the present one.
	stack, dir string
}

// These take no value, so the word after them may be the subcommand or a stack.
var switches = strings.Fields(`emoji:e fully-qualify-stack-names:Q disable-integrity-checking logflow logtostderr non-interactive
	help:h yes:y force:f debug:d json:j no-select preserve-config remove-backups`)

func parse(argv []string) (c command, err error) {
	flags := pflag.NewFlagSet("pulumi", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVarP(&c.stack, "stack", "s", "", "")
	flags.StringVarP(&c.dir, "cwd", "C", "", "")
	// The values of these may hold an "s" that is no flag.
	for _, name := range strings.Fields("message:m config:c target:t parallel:p verbose:v") {
		long, short, _ := strings.Cut(name, ":")
		flags.StringP(long, short, "", "")
	}
	for _, name := range switches {
		long, short, _ := strings.Cut(name, ":")
		flags.BoolP(long, short, false, "")
	}
	if err := flags.Parse(argv[1:]); err != nil || flags.Changed("help") {
		return c, err
	}
	among := func(i int, words string) bool { return slices.Contains(strings.Fields(words), flags.Arg(i)) }
	namesStack := among(0, "stack") && among(1, "init new create setup rm remove delete")
	if namesStack && flags.Arg(2) != "" {
		c.stack = flags.Arg(2)
	}
	c.locks = namesStack || among(0, "up update refresh destroy down dn import watch") ||
		(among(0, "stack") && among(1, "rename import change-secrets-provider")) ||
		(among(0, "state") && among(1, "delete rm remove rename protect unprotect taint untaint repair edit"))
	return c, nil
}
