package run

import (
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/notice"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/pkg/lease"
)

// ShimCall is how this program came to be started in a tool's place.
type ShimCall struct {
	// Folder is where the shim lies.
	Folder string
	// HardAt is when an enclosing run will kill this one, or zero.
	HardAt time.Time
	// Terragrunt is the parent, if that is Terragrunt.
	Terragrunt process.ID
}

// Shim is the main function of this program when it is started in a tool's place. specOf reads the flags that the
// enclosing runs hand down, and the variables, as lockd run does.
func Shim(specOf func(flags []string) (Spec, error)) int {
	call := &ShimCall{Folder: shim.OwnFolder(os.Args[0])}
	parent, err := process.Inspect(os.Getppid())
	if err == nil && shim.IsTerragrunt(parent.Program()) {
		call.Terragrunt = parent.ID
	}
	job, code, err := call.run(specOf)
	if err != nil {
		out := notice.NewWriter()
		out.Say("%v", err)
		out.Flush()
		code = exitCodeOf(err)
	}
	if code > 2 && call.Terragrunt.PID != 0 && job.Terraform.HasDetailedExitCode() {
		return 1 // Terragrunt takes any other code for success
	}
	return code
}

// run replaces this process with the real tool if that takes no lock, and else becomes the front of a run.
func (c *ShimCall) run(specOf func(flags []string) (Spec, error)) (job drivers.Job, code int, err error) {
	program, err := shim.Real(os.Args[0])
	if err != nil {
		return job, 0, cannotRun(os.Args[0], err)
	}
	job = drivers.Inspect(slices.Concat([]string{program}, os.Args[1:]))
	enclosing := enclosingRunDirs(c)
	var flags []string
	for _, f := range slices.Backward(enclosing) {
		s := f.settings()
		// Terragrunt is not told of a stop, so it goes on to its next units. Another script may be cleaning up, and is
		// refused only an apply.
		if f.has(stoppingFile) && (s.Terragrunt || job.Operation == lease.OperationApply) {
			return job, 0, notStarted(supervise.ExitFailed, "the run is stopping")
		}
		flags = append(flags, s.Flags...)
		if c.HardAt.IsZero() || (!s.HardAt.IsZero() && s.HardAt.Before(c.HardAt)) {
			c.HardAt = s.HardAt
		}
	}
	_, isHTTP := job.HTTPAddress()
	// An http backend may need the address of an enclosing NAME, and a unit's init its lease as the password.
	needsLease := isHTTP && len(enclosing) > 0 && (os.Getenv(nameVariable) != "" || enclosing[0].settings().Terragrunt)
	if !job.MayLock() && !needsLease {
		env := ownEnvironment()
		env["PATH"] = shim.Without(env["PATH"])
		return job, 0, cannotRun(program, syscall.Exec(program, job.Argv, env.list()))
	}
	spec, err := specOf(flags)
	if err != nil {
		return job, 0, err
	}
	spec.Argv, spec.Shim = job.Argv, c
	if len(enclosing) > 0 {
		spec.leaveTimeoutsTo(c.HardAt)
	}
	code, err = Front(spec)
	return job, code, err
}

// leaveTimeoutsTo drops a nested run's timeouts, since the enclosing run enforces them and kills it at hardAt.
func (s *Spec) leaveTimeoutsTo(hardAt time.Time) {
	s.SoftTimeout, s.Timeout = 0, 0
	s.SoftDeadline, s.Deadline = time.Time{}, time.Time{}
	if s.Grace == nil && !hardAt.IsZero() {
		s.Grace = new(time.Until(hardAt)) // so that this one kills no sooner
	}
}
