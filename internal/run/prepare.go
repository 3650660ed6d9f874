package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os/exec"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/pkg/lease"
)

// prepare checks all that can be checked, and only then waits for the lease and the lock.
func (r *runner) prepare(ctx context.Context) (cmd command, err error) {
	spec := r.spec
	_, _, err = spec.timeouts(lease.DefaultPolicy())
	if err != nil {
		return cmd, err
	}
	r.Grace = spec.Grace
	r.leaser.Holder = leaser.Holder{
		ID: "lockd-" + strings.ToLower(rand.Text()), TTL: spec.ttl(),
		Who: cmp.Or(spec.Who, identity.Who()), Reason: spec.Reason, URL: cmp.Or(spec.URL, identity.RunURL()),
	}
	cmd = command{argv: spec.Argv, env: ownEnvironment()}
	// Nested runs inherit the deadlines as variables, even if this run got them as flags.
	deadlines := map[string]time.Time{"LOCKD_DEADLINE": spec.Deadline, "LOCKD_SOFT_DEADLINE": spec.SoftDeadline}
	for variable, deadline := range deadlines {
		if !deadline.IsZero() {
			cmd.env[variable] = deadline.Format(time.RFC3339Nano)
		}
	}
	program := spec.Argv[0]
	if spec.Shim == nil && !drivers.IsTool(program) {
		cmd.path, err = exec.LookPath(program)
		if err != nil && !errors.Is(err, exec.ErrDot) { // a shell, too, runs what PATH finds in "."
			return cmd, cannotRun(program, errors.Unwrap(err))
		}
		err = r.prepareScript(ctx, &cmd)
		return cmd, err
	}
	cmd.path, err = shim.Real(program)
	if err != nil {
		return cmd, cannotRun(program, err)
	}
	err = r.prepareTool(ctx, &cmd)
	return cmd, err
}

// prepareTool is for a command that is Terraform, OpenTofu or Pulumi itself.
func (r *runner) prepareTool(ctx context.Context, cmd *command) error {
	job := drivers.Inspect(cmd.argv)
	r.Work = workOf(job)
	stored, err := r.findStored(ctx, job, cmd.env)
	if err != nil {
		return err
	}
	found, whyNoLock := drivers.JobLock{Argv: job.Argv}, stored.conflict
	if !stored.isOpened && whyNoLock == nil {
		found, whyNoLock = job.FindLock(r.spec.ttl())
	}
	if found.Lock != nil && found.Name == cmd.env[heldVariable] {
		// A wrapper that calls lockd run would otherwise wait for the lock that its own caller holds.
		found = drivers.JobLock{Argv: job.Argv}
	}
	if found.Lock != nil && r.spec.Name != "" && r.spec.Name != found.Name {
		return r.prepareToolUnderName(ctx, cmd)
	}
	r.SingleTool = true
	cmd.env["PATH"] = shim.Without(cmd.env["PATH"])
	maps.Copy(cmd.env, found.Env)
	err = r.passThrough(whyNoLock, job)
	switch {
	case err != nil:
		return err
	case found.Lock != nil:
		return r.takeBackendLock(ctx, job, found, cmd)
	case stored.name != "":
		return r.takeName(ctx, stored, job.Terraform, cmd.env)
	case r.spec.Shim == nil && job.MayLock():
		err = r.requireDaemon(ctx)
	}
	if err != nil {
		return err
	}
	_, err = r.setLimits(lease.DefaultPolicy())
	return err
}

// passThrough lets a command run with the tool's own locking, after a warning. why is the reason that lockd cannot
// manage the lock, or nil if there is nothing to warn of.
func (r *runner) passThrough(why error, job drivers.Job) error {
	switch {
	case why == nil || !job.MayLock():
	case r.spec.Strict:
		return notStarted(supervise.ExitFailed, "%w, so a dead run would leave its lock, which --strict refuses", why)
	default:
		r.once(why.Error(), func() {
			r.out.Warn("%v; the command runs with its own locking, so if it is killed its lock may be left behind", why)
		})
	}
	return nil
}
