// Package tfconfig works out what a Terraform command will do, and where it will look for its state.
package tfconfig

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

// Command is what can be told from a command line. Of a script, that is only its name.
type Command struct {
	// Operation is the subcommand of an infrastructure tool, or else the program's name. It never holds an
	// argument, which could be a secret.
	Operation string
	// Dir is where Terraform would run.
	Dir string

	// head is Terraform's command line up to the end of its subcommand, such as "state mv", and tail is the rest.
	head, tail []string
	subcommand string
	// flags and operands include those of TF_CLI_ARGS, which come first.
	flags    []flag
	operands []string
	// fromVariables is how many words those variables gave.
	fromVariables int
}

type flag struct {
	name, value string
	// at counts words from the subcommand on.
	at int
}

var operations = map[string]string{
	"plan": lease.OperationPlan, "preview": lease.OperationPlan,
	"apply": lease.OperationApply, "up": lease.OperationApply, "update": lease.OperationApply,
	"destroy": lease.OperationDestroy,
	"init":    "init", "refresh": "refresh", "import": "import", "state": "state",
}

// valueFlags take the next word if they have no "=". The value of one that is missing here passes for an operand,
// which lockd refuses as a plan that it cannot read.
var valueFlags = strings.Fields(`backend-config backup backup-out config deprecation exclude exclude-file from-module
	generate-config-out invoke json-into lock-timeout lockfile out parallelism plugin-dir replace state state-out
	target target-file test-directory var var-file`)

// Parse finds the tool in argv, which may follow a wrapper such as env or aws-vault.
func Parse(argv []string) Command {
	c := Command{Operation: filepath.Base(argv[0]), Dir: "."}
	at := slices.IndexFunc(argv, func(arg string) bool {
		return process.IsTerraform(arg) || filepath.Base(arg) == "terragrunt" || filepath.Base(arg) == "pulumi"
	})
	if at < 0 {
		return c
	}
	if process.IsTerraform(argv[at]) {
		c.readTerraform(argv, at)
	} else if i := slices.IndexFunc(argv[at:], func(arg string) bool { return operations[arg] != "" }); i > 0 {
		c.Operation = operations[argv[at+i]]
	}
	return c
}

// ParseTerraform takes argv[0] for Terraform, whatever its name.
func ParseTerraform(argv []string) Command {
	c := Command{Operation: filepath.Base(argv[0]), Dir: "."}
	c.readTerraform(argv, 0)
	return c
}

func (c *Command) readTerraform(argv []string, program int) {
	end := program + 1
	for ; end < len(argv) && strings.HasPrefix(argv[end], "-"); end++ {
		if dir, ok := strings.CutPrefix(argv[end], "-chdir="); ok {
			c.Dir = dir
		}
	}
	if end < len(argv) {
		c.subcommand, end = argv[end], end+1
	}
	if operation, ok := operations[c.subcommand]; ok {
		c.Operation = operation
	}
	if (c.subcommand == "state" || c.subcommand == "workspace") && end < len(argv) {
		c.subcommand, end = c.subcommand+" "+argv[end], end+1
	}
	c.head, c.tail = argv[:end], argv[end:]

	var words []string
	for _, variable := range []string{"TF_CLI_ARGS_" + strings.NewReplacer(" ", "_", "-", "_").Replace(c.subcommand), "TF_CLI_ARGS"} {
		more, _ := shellwords.Parse(os.Getenv(variable)) // Terraform refuses what does not split
		words = append(words, more...)
	}
	c.fromVariables = len(words)
	c.readFlags(append(words, c.tail...))
}

// readFlags reads as Go's flag package does, which stops at the first operand.
func (c *Command) readFlags(words []string) {
	for at := 0; at < len(words); at++ {
		word := words[at]
		if word == "--" {
			c.operands = words[at+1:]
			return
		}
		if word == "-" || !strings.HasPrefix(word, "-") {
			c.operands = words[at:]
			return
		}
		name, value, joined := strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
		f := flag{name, value, at}
		if !joined && slices.Contains(valueFlags, name) && at+1 < len(words) {
			at++
			f.value = words[at]
		}
		c.flags = append(c.flags, f)
	}
}

func (c Command) hasFlag(names ...string) bool {
	return slices.ContainsFunc(c.flags, func(f flag) bool { return slices.Contains(names, f.name) })
}
