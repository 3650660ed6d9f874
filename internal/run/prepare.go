package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/shim"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/pkg/client"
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
	r.place.Holder = leaser.Holder{
		ID: "lockd-" + strings.ToLower(rand.Text()), TTL: spec.ttl(),
		Who: cmp.Or(spec.Who, identity.Who()), Reason: spec.Reason, URL: cmp.Or(spec.URL, identity.RunURL()),
	}
	cmd = command{argv: spec.Argv, env: ownEnvironment()}
	// They may have come as flags, and nested runs inherit them.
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
	cover, uncovered := drivers.Cover{Argv: job.Argv}, stored.conflict
	if !stored.isOpened && uncovered == nil {
		cover, uncovered = job.Cover(r.spec.ttl())
	}
	if cover.Lock != nil && cover.Name == cmd.env[heldVariable] {
		cover = drivers.Cover{Argv: job.Argv} // as in a wrapper that calls lockd run, which would wait for its own caller
	}
	if cover.Lock != nil && r.spec.Name != "" && r.spec.Name != cover.Name {
		return r.prepareToolUnderName(ctx, cmd)
	}
	r.Direct = true
	cmd.env["PATH"] = shim.Without(cmd.env["PATH"])
	maps.Copy(cmd.env, cover.Env)
	err = r.passThrough(uncovered, job)
	switch {
	case err != nil:
		return err
	case cover.Lock != nil:
		return r.takeBackendLock(ctx, job, cover, cmd)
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

// passThrough lets a command run with the tool's own lock, which why says that lockd cannot look after.
func (r *runner) passThrough(why error, job drivers.Job) error {
	switch {
	case why == nil || !job.MayLock():
	case r.spec.Strict:
		return notStarted(supervise.ExitFailed, "%w, so a dead run would leave its lock, which --strict refuses", why)
	case r.once(why.Error()):
		r.out.Warn("%v; the command runs with its own locking, so if it is killed its lock may be left behind", why)
	}
	return nil
}

// requireDaemon is for a run that takes no lease itself: a daemon that was asked for must be there all the same.
func (r *runner) requireDaemon(ctx context.Context) error {
	if r.spec.Mode != WithDaemon {
		return nil
	}
	c, err := r.spec.Client("")
	if err == nil {
		_, err = c.StoreID(ctx)
	}
	return err
}

// takeBackendLock takes the state's lease if there is a daemon, and then the backend's own lock.
func (r *runner) takeBackendLock(ctx context.Context, job drivers.Job, cover drivers.Cover, cmd *command) error {
	r.place.Name, r.Work.State = cover.Name, cover.Name
	if drivers.Applies(job.Operation) && job.Terraform.IsTerraform() {
		err := r.claimState(cover.Name, cover.Server, job.Terraform.ModuleFolder())
		if err != nil {
			return err
		}
	}
	err := r.takeLeasesIfDaemon(ctx, cover, cmd.env)
	if err != nil {
		return err
	}
	r.Choice, r.place.LeaseDecides = cover.Choice, cover.LeaseDecides
	err = r.takeLock(ctx, cover.Lock)
	unsupported, isUnsupported := errors.AsType[*leaser.Unsupported](err)
	if isUnsupported {
		r.warnOfThePast(ctx, job.State.Planned)
		return r.passThrough(unsupported, job)
	}
	if err != nil {
		return err
	}
	now, err := drivers.Inspect(job.Argv).Cover(r.spec.ttl())
	if err != nil || now.Name != cover.Name {
		return notStarted(supervise.ExitFailed, "the folder's backend, workspace or stack changed while this run waited for %s", cover.Name)
	}
	cmd.argv, cmd.startPaused = cover.Argv, cover.StartPaused
	maps.Copy(cmd.env, r.place.Session().Grant().Env)
	cmd.env[heldVariable] = cover.Name
	if cover.ReplacesLock && process.IsWrapper(cmd.path) {
		r.expected = &job
	}
	r.warnOfThePast(ctx, job.State.Planned)
	return nil
}

// The TTL of a run with no daemon must leave time for a renewal to arrive.
const shortestTTL = time.Second

func (r *runner) takeLeasesIfDaemon(ctx context.Context, cover drivers.Cover, env environment) error {
	switch {
	case r.spec.InUse():
		err := r.takeLeases(ctx, env, cover.Name, cover.OtherNames...)
		_, denied := errors.AsType[*client.AccessError](err)
		// The token of an enclosing NAME need not reach every state's own name.
		if !denied || r.spec.Shim == nil || env[nameVariable] == "" || r.place.Secret != "" {
			return err
		}
		if r.once("no right to " + cover.Name) {
			r.out.Say("this run has no right to the name %s, so it holds only the backend's own lock", cover.Name)
		}
	case r.spec.Mode == IfListening && r.once("no daemon"):
		r.out.Say("no daemon listens at %s, so the backend's own lock is the lease (--no-daemon omits this line)", client.DefaultAddr)
	}
	if r.spec.ttl() < shortestTTL || r.spec.ttl() > lease.MaxTTL {
		return fmt.Errorf("the ttl is %v; it must be between %v and %v", r.spec.ttl(), shortestTTL, lease.MaxTTL)
	}
	_, err := r.setLimits(lease.DefaultPolicy())
	return err
}
