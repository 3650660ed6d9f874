// Package tfconfig works out what a Terraform command will do, and where it will look for its state.
package tfconfig

import (
	"path/filepath"
	"slices"
	"strings"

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
	// args follows Terraform's own name.
	args []string
}

var operations = map[string]string{
	"plan": lease.OperationPlan, "preview": lease.OperationPlan,
	"apply": lease.OperationApply, "up": lease.OperationApply, "update": lease.OperationApply,
	"destroy": lease.OperationDestroy,
	"init":    "init", "refresh": "refresh", "import": "import", "state": "state",
}

// Parse finds the tool in argv, which may follow a wrapper such as env or aws-vault.
func Parse(argv []string) Command {
	c := Command{Operation: filepath.Base(argv[0]), Dir: "."}
	at := slices.IndexFunc(argv, func(arg string) bool {
		return process.IsTerraform(arg) || filepath.Base(arg) == "terragrunt" || filepath.Base(arg) == "pulumi"
	})
	if at < 0 {
		return c
	}
	isTerraform := process.IsTerraform(argv[at])
	if isTerraform {
		c.args = argv[at+1:]
	}
	for _, arg := range argv[at+1:] {
		if dir, ok := strings.CutPrefix(arg, "-chdir="); ok {
			c.Dir = dir
		} else if operation, ok := operations[arg]; ok {
			c.Operation = operation
			break
		} else if isTerraform && !strings.HasPrefix(arg, "-") {
			break
		}
	}
	return c
}
