// Package tfconfig works out what a Terraform command will do, and where it will look for its state.
package tfconfig

import (
	"cmp"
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
	head, tail          []string
	program, subcommand string
	// unknown is the first argument that lockd does not understand, without its value.
	unknown string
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

// These are the flags that lockd understands. valueFlags take the next word if they have no "=".
var (
	valueFlags = strings.Fields(`backend-config backup backup-out config deprecation exclude exclude-file from-module
		generate-config-out invoke json-into lock-timeout lockfile out parallelism plugin-dir replace state state-out
		target target-file test-directory var var-file`)
	switches = strings.Fields(`allow-deferral allow-missing allow-missing-config auto-approve backend cloud
		compact-warnings concise consolidate-errors consolidate-warnings create-default-workspace destroy
		detailed-exitcode dry-run force force-copy get ignore-remote-version input json lock migrate-state no-color plan
		reconfigure refresh refresh-only show-sensitive suppress-forget-errors upgrade`)
)

// transparentWrappers run the command that follows them, and nothing else.
var transparentWrappers = strings.Fields("env timeout time nice nohup stdbuf setsid sudo aws-vault doppler op")

// Parse finds the tool in argv, which may follow a wrapper such as env or aws-vault. It does not guess from the words
// of any other program: those of `make -C infra/terraform plan apply` would pass for a plan.
func Parse(argv []string) Command {
	c := Command{Operation: filepath.Base(argv[0]), Dir: "."}
	at := slices.IndexFunc(argv, func(arg string) bool {
		return process.IsTerraform(arg) || filepath.Base(arg) == "terragrunt" || filepath.Base(arg) == "pulumi"
	})
	if at < 0 || (at > 0 && (!slices.Contains(transparentWrappers, c.Operation) || isFolder(argv[at]))) {
		return c
	}
	if process.IsTerraform(argv[at]) {
		c.readTerraform(argv, at)
		return c
	}
	// A word such as "plan" may be a flag's value here, so one that writes counts first.
	var found []string
	for _, word := range argv[at+1:] {
		if operations[word] != "" {
			found = append(found, operations[word])
		}
	}
	writing := slices.IndexFunc(found, func(operation string) bool { return operation != lease.OperationPlan })
	if len(found) > 0 {
		c.Operation = found[max(writing, 0)]
	}
	return c
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir() && strings.Contains(path, "/")
}

// ParseTerraform takes argv[0] for Terraform, whatever its name.
func ParseTerraform(argv []string) Command {
	c := Command{Operation: filepath.Base(argv[0]), Dir: "."}
	c.readTerraform(argv, 0)
	return c
}

func (c *Command) readTerraform(argv []string, program int) {
	c.program = argv[program]
	end := c.readGlobalFlags(argv, program+1)
	if end < len(argv) {
		c.subcommand = argv[end]
		end++
	}
	c.Operation = cmp.Or(operations[c.subcommand], c.Operation)
	if (c.subcommand == "state" || c.subcommand == "workspace") && end < len(argv) {
		c.subcommand += " " + argv[end]
		end++
	}
	c.head, c.tail = argv[:end], argv[end:]

	var words []string
	suffix := strings.NewReplacer(" ", "_", "-", "_").Replace(c.subcommand)
	for _, variable := range []string{"TF_CLI_ARGS_" + suffix, "TF_CLI_ARGS"} {
		more, _ := shellwords.Parse(os.Getenv(variable)) // Terraform refuses what does not split
		words = append(words, more...)
	}
	c.fromVariables = len(words)
	c.readFlags(append(words, c.tail...))
}

// readGlobalFlags reads those before the subcommand, and returns where that is. OpenTofu takes -chdir in every
// spelling that a flag has; to a program that does not, the others are errors.
func (c *Command) readGlobalFlags(argv []string, at int) int {
	for ; at < len(argv) && strings.HasPrefix(argv[at], "-"); at++ {
		name, value, joined := splitFlag(argv[at])
		switch {
		case name == "chdir" && joined:
			c.Dir = value
		case name == "chdir" && at+1 < len(argv):
			at++
			c.Dir = argv[at]
		default:
			c.unknown = cmp.Or(c.unknown, "-"+name)
		}
	}
	return at
}

func splitFlag(word string) (name, value string, joined bool) {
	return strings.Cut(strings.TrimPrefix(word[1:], "-"), "=")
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
			c.noteLateFlags()
			return
		}
		name, value, joined := splitFlag(word)
		if !slices.Contains(valueFlags, name) && !slices.Contains(switches, name) {
			c.unknown = cmp.Or(c.unknown, "-"+name)
		}
		f := flag{name, value, at}
		if !joined && slices.Contains(valueFlags, name) && at+1 < len(words) {
			at++
			f.value = words[at]
		}
		c.flags = append(c.flags, f)
	}
}

// noteLateFlags is for flags after an operand, which one version refuses and the next may obey.
func (c *Command) noteLateFlags() {
	for _, word := range c.operands {
		if len(word) > 1 && word[0] == '-' {
			name, _, _ := splitFlag(word)
			c.unknown = cmp.Or(c.unknown, "-"+name)
		}
	}
}

// Unknown returns an argument that lockd does not understand, or "". It might choose another state than lockd thinks.
func (c Command) Unknown() string { return c.unknown }

// IsOpenTofu goes by the program's name.
func (c Command) IsOpenTofu() bool { return strings.Contains(filepath.Base(c.program), "tofu") }

func (c Command) hasFlag(names ...string) bool {
	return slices.ContainsFunc(c.flags, func(f flag) bool { return slices.Contains(names, f.name) })
}

// IsTerraform reports whether the command is Terraform or OpenTofu, perhaps behind a wrapper that changes nothing.
func (c Command) IsTerraform() bool { return c.program != "" }

// Program is Terraform's or OpenTofu's name, without its folder.
func (c Command) Program() string { return filepath.Base(c.program) }

// SeenIn returns the command of another process whose working directory was seen to be dir. That may have been before
// the process obeyed its -chdir, or after.
func (c Command) SeenIn(dir string) Command {
	c.Dir = inDir(dir, c.Dir)
	if !isFolder(c.Dir) {
		c.Dir = dir
	}
	return c
}
