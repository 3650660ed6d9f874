// Package drivers works out, from a tool's command line, folder and environment, which state it will open, and which
// driver can look after that state's lock. It calls nobody.
package drivers

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/pulumi"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// IsTool reports whether a program's file name is that of Terraform, OpenTofu or Pulumi.
func IsTool(program string) bool { return process.IsTerraform(program) || isPulumi(program) }

func isPulumi(program string) bool { return filepath.Base(program) == "pulumi" }

// IsBackendsName reports whether a name is of the form that a driver gives to a state.
func IsBackendsName(name string) bool {
	kind, _, hasPlace := strings.Cut(name, "/")
	return hasPlace && (kind == "pulumi" || terraformBackends[kind] != nil)
}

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

// Choice is the driver for a job, in a form from which another process gets the same target.
type Choice struct {
	// Pulumi is its command line. If that is nil, Backend is the type of Terraform's, or empty for none.
	Pulumi  []string
	Backend string
	Request driver.Request
}

// Open returns the zero target if there is nothing to look after. An error says why a lock is not looked after.
func (c Choice) Open() (driver.Target, error) {
	if c.Pulumi != nil {
		return pulumi.Open(c.Pulumi)
	}
	if c.Backend == "" {
		return driver.Target{}, nil
	}
	open, known := terraformBackends[c.Backend]
	if !known {
		return driver.Target{}, fmt.Errorf("lockd does not cover the backend %.40q", c.Backend)
	}
	return open(c.Request)
}

// JobLock is how a job is locked.
type JobLock struct {
	driver.Target
	Choice Choice
	// Argv is the command line to run once Lock is held.
	Argv []string
}

// FindLock finds the job's lock. An error says why the command must run with the tool's own lock, which a dead run may
// leave behind.
func (j Job) FindLock(ttl time.Duration) (JobLock, error) {
	found := JobLock{Argv: j.Argv}
	choice, err := j.choose(ttl)
	if err != nil {
		return found, err
	}
	target, err := choice.Open()
	if j.Terraform.IsInit() {
		return j.withMigrationTarget(JobLock{target, choice, j.Argv}, ttl), nil
	}
	if err != nil || (target.Lock == nil && target.Env == nil) {
		return found, err
	}
	if target.Lock != nil && j.Terraform.Unknown() != "" {
		return found, fmt.Errorf("lockd does not know the argument %.40s, so it cannot be sure which state this is", j.Terraform.Unknown())
	}
	argv := j.Argv
	if target.ReplacesLock {
		argv, err = j.Terraform.WithoutLock()
	}
	if err != nil {
		return found, err
	}
	return JobLock{target, choice, argv}, nil
}

func (j Job) choose(ttl time.Duration) (Choice, error) {
	c := j.Terraform
	switch {
	case !c.IsTerraform():
		return Choice{Pulumi: j.Argv}, nil
	case !j.MayLock(), j.Operation == lease.OperationPlan && c.DeclinesLock():
		return Choice{}, nil
	case j.unreadable != nil:
		return Choice{}, j.unreadable
	}
	return ChoiceFor(c, j.State, ttl), nil
}

// ChoiceFor returns the driver for a command on a state.
func ChoiceFor(c tfconfig.Command, state tfconfig.State, ttl time.Duration) Choice {
	dir, _ := filepath.Abs(c.Dir) // with no working directory, Terraform fails too
	return Choice{Backend: state.Type, Request: driver.Request{
		Config: state.Config, Workspace: state.Workspace, Dir: dir, OpenTofu: c.IsOpenTofu(), TTL: ttl,
		ToolLocks: c.Locking() != tfconfig.Replaceable, CreatesState: c.CreatesWorkspace(),
	}}
}

// withMigrationTarget adds the lock of the state that init moves to. Either backend may be one that lockd does not
// cover, which is no news: the move may be the cure.
func (j Job) withMigrationTarget(from JobLock, ttl time.Duration) JobLock {
	if !j.MayLock() {
		return from
	}
	declared, err := j.Terraform.DeclaredState()
	if err != nil {
		return from
	}
	to, err := ChoiceFor(j.Terraform, declared, ttl).Open()
	if err == nil && to.Lock != nil && to.Name != from.Name {
		from.Lock, from.Name = leaser.WithOptional(from.Lock, to.Lock), cmp.Or(from.Name, to.Name)
	}
	return from
}
