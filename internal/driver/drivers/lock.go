package drivers

import (
	"cmp"
	"fmt"
	"path/filepath"
	"time"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/pulumi"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/tfconfig"
	"github.com/lockd/lockd/pkg/lease"
)

// Choice names a job's driver and its input. It can be sent to another process, which then opens the same target.
type Choice struct {
	// Pulumi is the command line of a Pulumi job. For Terraform it is nil, and Backend is the backend's type, or empty.
	Pulumi  []string
	Backend string
	Request driver.Request
}

// Open returns the zero target if there is no lock to manage. An error says why lockd cannot manage the lock.
func (c Choice) Open() (driver.Target, error) {
	if c.Pulumi != nil {
		return pulumi.Open(c.Pulumi)
	}
	if c.Backend == "" {
		return driver.Target{}, nil
	}
	open := lookUp(c.Backend).open
	if open == nil {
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
		return found, fmt.Errorf("lockd does not know the argument %.40s, so it cannot be sure which state this is",
			j.Terraform.Unknown())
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

// withMigrationTarget adds the lock of the state that init migrates to. It reports no error if lockd does not cover
// either backend, since the migration may be the user's fix for that.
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
