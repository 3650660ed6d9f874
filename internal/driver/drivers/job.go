// Package drivers works out, from a tool's command line, folder and environment, which state it will open, and which
// driver manages that state's lock. [Inspect] reads the command, and [Job.FindLock] picks the driver from table.go.
package drivers

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/lockd/lockd/internal/driver/pulumi"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// IsTool reports whether a program's file name is that of Terraform, OpenTofu or Pulumi.
func IsTool(program string) bool { return process.IsTerraform(program) || isPulumi(program) }

func isPulumi(program string) bool { return filepath.Base(program) == "pulumi" }

// Job is one command of a tool.
type Job struct {
	Argv      []string
	Operation string
	// Terraform and State are zero for Pulumi.
	Terraform tfconfig.Command
	State     tfconfig.State

	// unreadable is why State is not known.
	unreadable error
	// pulumiLocks reads the Pulumi project at its first call only. It is nil for Terraform.
	pulumiLocks func() bool
}

// Inspect takes argv[0] for Terraform, whatever its name, unless it is Pulumi.
func Inspect(argv []string) Job {
	if isPulumi(argv[0]) {
		locks := sync.OnceValue(func() bool {
			target, err := pulumi.Open(argv)
			return target.Lock != nil || err != nil
		})
		return Job{Argv: argv, Operation: pulumi.Operation(argv), pulumiLocks: locks}
	}
	return InspectTerraform(argv, tfconfig.ParseTerraform(argv))
}

// InspectTerraform is [Inspect] for a command line that has been parsed.
func InspectTerraform(argv []string, c tfconfig.Command) Job {
	j := Job{Argv: argv, Operation: c.Operation, Terraform: c}
	if c.Locking() != tfconfig.Stateless {
		j.State, j.unreadable = c.State()
	}
	return j
}

// MayLock reports whether the command is of a kind that takes a state's lock.
func (j Job) MayLock() bool {
	if j.Terraform.IsTerraform() {
		return j.Terraform.Locking() >= tfconfig.OwnLock
	}
	if Applies(j.Operation) || j.Operation == lease.OperationPlan {
		return true
	}
	return j.pulumiLocks != nil && j.pulumiLocks()
}

// Applies reports whether an operation makes the infrastructure match its configuration, or destroys it.
func Applies(operation string) bool {
	return operation == lease.OperationApply || operation == lease.OperationDestroy
}

// HTTPAddress returns that of the http backend which the command will open, if it will open one. It may be empty.
func (j Job) HTTPAddress() (address string, isHTTP bool) {
	if !j.Terraform.IsTerraform() || j.Terraform.Locking() == tfconfig.Stateless {
		return "", false
	}
	address, isHTTP = j.State.HTTPSetting(tfconfig.Address), j.State.Type == "http"
	if j.Terraform.IsInit() || j.unreadable != nil {
		backend, _ := j.Terraform.Backend() // Terraform will say what is wrong with it
		isHTTP = slices.Contains(backend.Types, "http")
		for _, setting := range backend.Settings {
			if setting.Key == tfconfig.Address {
				address = setting.Value
			}
		}
	}
	return cmp.Or(address, os.Getenv(tfconfig.VariableOf(tfconfig.Address))), isHTTP
}
