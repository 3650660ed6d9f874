package pulumi

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/lockd/lockd/pkg/lease"
)

// Flags are written LONG or LONG:SHORT.
const (
	// switches take no value, so the word after them may be the subcommand or a stack.
	switches = `emoji:e fully-qualify-stack-names:Q disable-integrity-checking logflow logtostderr non-interactive
		help:h yes:y force:f debug:d json:j no-select preserve-config remove-backups remote-config esc-config
		preview-only dry-run stateless create`
	// valueFlags name a stack or a folder, or have a value that could be taken for such a flag.
	valueFlags = "stack:s cwd:C source dest target:t message:m config:c parallel:p verbose:v refresh:r"
)

// command is a command line of Pulumi's, with the variables that stand for its flags.
type command struct{ flags *pflag.FlagSet }

func parse(argv []string) (command, error) {
	flags := pflag.NewFlagSet("pulumi", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	for name := range strings.FieldsSeq(valueFlags) {
		long, short, _ := strings.Cut(name, ":")
		flags.StringP(long, short, option(long), "")
	}
	flags.Lookup("refresh").NoOptDefVal = "true"
	for name := range strings.FieldsSeq(switches) {
		long, short, _ := strings.Cut(name, ":")
		isOn := option(long) == "1" || strings.EqualFold(option(long), "true")
		flags.BoolP(long, short, isOn && long != "help", "")
	}
	err := flags.Parse(spellOutCreate(argv[1:]))
	return command{flags}, err
}

// option returns the variable that stands for a flag which is not given.
func option(flag string) string {
	return os.Getenv("PULUMI_OPTION_" + strings.ToUpper(strings.ReplaceAll(flag, "-", "_")))
}

// spellOutCreate is for `stack select`, whose -c is a switch. Elsewhere -c is --config, and takes a value.
func spellOutCreate(args []string) []string {
	selectAt := slices.Index(args, "select")
	createAt := slices.Index(args, "-c")
	if selectAt < 1 || args[selectAt-1] != "stack" || createAt < 0 {
		return args
	}
	return slices.Replace(slices.Clone(args), createAt, createAt+1, "--create")
}

func (c command) value(flag string) string { return c.flags.Lookup(flag).Value.String() }

func (c command) isOn(flag string) bool { return c.value(flag) == "true" }

// is reports whether the command's first words are among the given ones, such as is("stack", "rm remove").
func (c command) is(choices ...string) bool {
	for i, choice := range choices {
		if !slices.Contains(strings.Fields(choice), c.flags.Arg(i)) {
			return false
		}
	}
	return true
}

func (c command) previews() bool {
	return c.is("preview pre") ||
		(c.is("refresh destroy down dn import") && c.isOn("preview-only")) ||
		(c.is("do") && c.isOn("dry-run"))
}

// stacks returns the stacks that the command locks, as it names them. The selected stack is "".
func (c command) stacks() []string {
	switch {
	case c.isOn("help"), c.previews():
		return nil
	case c.is("stack", "init new create setup rm remove delete"), c.is("stack", "select") && c.isOn("create"):
		return []string{cmp.Or(c.flags.Arg(2), c.value("stack"))}
	case c.is("stack", "migrate"):
		// It only reads the stack that it comes from, whose last name the new one gets by default.
		source := c.flags.Arg(3)
		return []string{cmp.Or(c.value("target"), source[strings.LastIndex(source, "/")+1:])}
	case c.is("state", "move mv"):
		return []string{c.value("source"), c.value("dest")}
	case c.is("do") && !c.isOn("stateless") && slices.ContainsFunc(c.flags.Args(), changesResource):
		return []string{""} // a --stack here would be an input of the resource
	case c.is("up update refresh destroy down dn import watch"),
		c.is("stack", "rename import change-secrets-provider"),
		c.is("state", "delete rm remove rename protect unprotect taint untaint repair edit update modify promote"):
		return []string{c.value("stack")}
	}
	return nil
}

func changesResource(verb string) bool {
	return slices.Contains([]string{"create", "upsert", "patch", "delete"}, verb)
}

// Operation says what a command line of Pulumi's does, in a lease's words.
func Operation(argv []string) string {
	c, err := parse(argv)
	switch {
	case err != nil:
		return ""
	case c.isOn("help"):
		return "help"
	case c.previews():
		return lease.OperationPlan
	case c.is("up update"):
		return lease.OperationApply
	case c.is("destroy down dn"):
		return lease.OperationDestroy
	}
	return c.flags.Arg(0)
}
