package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// setLimits sets the run's timeouts, and returns the request for a lease that has them.
func (r *runner) setLimits(policy lease.Policy) (client.Request, error) {
	spec, holder := r.spec, &r.leaser.Holder
	soft, hard, err := spec.timeouts(policy)
	if err != nil {
		return client.Request{}, err
	}
	if soft > 0 {
		r.SoftAt = spec.Started.Add(soft)
	}
	if hard > 0 {
		r.HardAt = spec.Started.Add(hard)
	}
	if spec.SoftTimeout == 0 && spec.SoftDeadline.IsZero() && soft != time.Duration(policy.SoftTimeout.Value) {
		r.out.Say("the hard timeout is %s, so the soft timeout is %s; choose another with --soft-timeout",
			describe.Span(hard), describe.Span(soft))
	}
	r.KillOnLoss = policy.OnLoss.Value == lease.LossKill
	holder.Operation = cmp.Or(spec.Operation, text.Clip(r.Work.Operation, lease.MaxOperation))
	holder.Deadline = r.HardAt
	if spec.Shim != nil && r.HardAt.IsZero() {
		holder.Deadline = spec.Shim.HardAt
	}
	// The daemon enforces the same timeouts in case this process hangs. It counts from the grant, so it acts later.
	return client.Request{
		TTL: spec.TTL, Wait: spec.Wait, Shared: spec.Shared, SoftTimeout: soft, Timeout: hard,
		Who: holder.Who, Operation: holder.Operation, Reason: holder.Reason, URL: holder.URL,
	}, nil
}

// takeLeases takes the run's lease on name, and then one on each of others.
func (r *runner) takeLeases(ctx context.Context, env environment, name string, others ...string) error {
	c, err := r.spec.Client(name)
	if err != nil {
		return err
	}
	policy, err := c.Policy(ctx, name)
	if err != nil {
		return err
	}
	request, err := r.setLimits(policy)
	if err != nil {
		return err
	}
	r.leaser.Name, r.leaser.Client = name, c
	err = r.takeLease(ctx, r.leaser, request, env)
	if err != nil {
		return err
	}
	for _, other := range others {
		next := r.newLeaser(leaser.Saved{Name: other})
		next.Client = c
		r.otherLeasers = append(r.otherLeasers, next)
		err = r.takeLease(ctx, next, request, env)
		if err != nil {
			return err
		}
	}
	grant := r.leaser.Lease().Grant
	env.addSecret(grant)
	if r.spec.Shim == nil || env[nameVariable] == "" { // a script's fencing token is that of its NAME
		env.describeLease(grant)
	}
	return nil
}

// waitAdvice goes into the message of a run that was refused.
const waitAdvice = "give a longer --wait, or none"

var errSoftTimeout = notStarted(supervise.ExitNotGranted, "the soft timeout has passed")

func (r *runner) takeLease(ctx context.Context, l *leaser.Leaser, request client.Request, env environment) error {
	howToWait := waitAdvice
	if !r.SoftAt.IsZero() && time.Until(r.SoftAt) < request.Wait {
		request.Wait = max(0, time.Until(r.SoftAt))
		howToWait = "allow a longer timeout, which counts the wait too"
	}
	err := l.TakeLease(ctx, request, env.secretOf(l.Name), howToWait)
	if err == nil && r.pastSoftTimeout() {
		return errSoftTimeout
	}
	return withExitCode(err)
}

func (r *runner) pastSoftTimeout() bool { return !r.SoftAt.IsZero() && time.Now().After(r.SoftAt) }

// takeLock returns nil once the command may start.
func (r *runner) takeLock(ctx context.Context, lock leaser.Lock) error {
	if !r.SoftAt.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.SoftAt)
		defer cancel()
	}
	err := r.leaser.TakeLock(ctx, lock, r.spec.Started.Add(r.spec.Wait), waitAdvice)
	r.shareProgress()
	_, gone := errors.AsType[*lease.GoneError](err)
	switch {
	case errors.Is(err, client.ErrStop):
		return notStarted(supervise.ExitNotGranted, "%s", stopAsked(r.leaser.Status().Stop).Why)
	case gone, errors.Is(err, client.ErrUnrenewed):
		r.Lost = true
		return notStarted(supervise.ExitLost, "lost the lease (%w)", err)
	case r.pastSoftTimeout():
		return errSoftTimeout
	}
	return withExitCode(err)
}

// takeBackendLock takes the state's lease if there is a daemon, and then the backend's own lock.
func (r *runner) takeBackendLock(ctx context.Context, job drivers.Job, found drivers.JobLock, cmd *command) error {
	r.leaser.Name = found.Name
	r.Work.State = found.Name
	if drivers.Applies(job.Operation) && job.Terraform.IsTerraform() {
		err := r.claimState(found.Name, found.Server, job.Terraform.ModuleFolder())
		if err != nil {
			return err
		}
	}
	err := r.takeLeasesIfDaemon(ctx, found, cmd.env)
	if err != nil {
		return err
	}
	r.Choice = found.Choice
	r.leaser.LeaseDecides = found.LeaseDecides
	err = r.takeLock(ctx, found.Lock)
	unsupported, isUnsupported := errors.AsType[*leaser.Unsupported](err)
	if isUnsupported {
		r.warnOfEarlierRuns(ctx, job.State.Planned)
		return r.passThrough(unsupported, job)
	}
	if err != nil {
		return err
	}
	// The wait may have been long, so check that the lock is still that of the command's state.
	now, err := drivers.Inspect(job.Argv).FindLock(r.spec.ttl())
	if err != nil || now.Name != found.Name {
		return notStarted(supervise.ExitFailed,
			"the folder's backend, workspace or stack changed while this run waited for %s", found.Name)
	}
	cmd.argv, cmd.startPaused = found.Argv, found.StartPaused
	maps.Copy(cmd.env, r.leaser.Session().Grant().Env)
	cmd.env[heldVariable] = found.Name
	if found.ReplacesLock && process.IsWrapper(cmd.path) {
		r.expected = &job
	}
	r.warnOfEarlierRuns(ctx, job.State.Planned)
	return nil
}

// minTTL is for a run with no daemon. It leaves time for a renewal to arrive.
const minTTL = time.Second

func (r *runner) takeLeasesIfDaemon(ctx context.Context, found drivers.JobLock, env environment) error {
	hasDaemon := r.spec.InUse()
	switch {
	case hasDaemon:
		err := r.takeLeases(ctx, env, found.Name, found.OtherNames...)
		_, denied := errors.AsType[*client.AccessError](err)
		// The token of an enclosing NAME may have no right to this state's own name. The marker must then do.
		if !denied || r.spec.Shim == nil || env[nameVariable] == "" || r.leaser.Secret != "" {
			return err
		}
		r.once("no right to "+found.Name, func() {
			r.out.Say("this run has no right to the name %s, so it holds only the backend's own lock", found.Name)
		})
	case r.spec.Mode == IfListening:
		r.once("no daemon", func() {
			r.out.Say("no daemon listens at %s, so the backend's own lock is the lease (--no-daemon omits this line)",
				client.DefaultAddr)
		})
	}
	if r.spec.ttl() < minTTL || r.spec.ttl() > lease.MaxTTL {
		return fmt.Errorf("the ttl is %v; it must be between %v and %v", r.spec.ttl(), minTTL, lease.MaxTTL)
	}
	_, err := r.setLimits(lease.DefaultPolicy())
	return err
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
