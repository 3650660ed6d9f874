package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// setLimits fixes the run's timeouts, and returns the request for a lease that has them.
func (r *runner) setLimits(policy lease.Policy) (client.Request, error) {
	spec, holder := r.spec, &r.place.Holder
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
	// The daemon counts from the grant, so its limits come no sooner than these. They are for a lockd run that hangs.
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
	r.place.Name, r.place.Client = name, c
	err = r.takeLease(ctx, r.place, request, env)
	if err != nil {
		return err
	}
	for _, other := range others {
		place := r.newPlace(leaser.Saved{Name: other})
		place.Client = c
		r.otherPlaces = append(r.otherPlaces, place)
		err = r.takeLease(ctx, place, request, env)
		if err != nil {
			return err
		}
	}
	grant := r.place.Lease().Grant
	env.addSecret(grant)
	if r.spec.Shim == nil || env[nameVariable] == "" { // a script's fencing token is that of its NAME
		env.describeLease(grant)
	}
	return nil
}

var errSoftTimeout = notStarted(supervise.ExitNotGranted, "the soft timeout has passed")

func (r *runner) takeLease(ctx context.Context, place *leaser.Place, request client.Request, env environment) error {
	howToWait := "give a longer --wait, or none"
	if !r.SoftAt.IsZero() && time.Until(r.SoftAt) < request.Wait {
		request.Wait = max(0, time.Until(r.SoftAt))
		howToWait = "allow a longer timeout, which counts the wait too"
	}
	err := place.TakeLease(ctx, request, env.secretOf(place.Name), howToWait)
	if err == nil && r.pastSoftTimeout() {
		return errSoftTimeout
	}
	return withExitCode(err)
}

func (r *runner) pastSoftTimeout() bool { return !r.SoftAt.IsZero() && time.Now().After(r.SoftAt) }

func withExitCode(err error) error {
	_, notGranted := errors.AsType[leaser.NotGranted](err)
	_, gone := errors.AsType[*lease.GoneError](err)
	switch {
	case notGranted:
		return failure{err, supervise.ExitNotGranted}
	case gone:
		return failure{err, supervise.ExitLost}
	}
	return err
}

// takeLock returns nil once the command may start.
func (r *runner) takeLock(ctx context.Context, lock leaser.Lock) error {
	if !r.SoftAt.IsZero() {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.SoftAt)
		defer cancel()
	}
	err := r.place.TakeLock(ctx, lock, r.spec.Started.Add(r.spec.Wait), "give a longer --wait, or none")
	r.share()
	_, gone := errors.AsType[*lease.GoneError](err)
	switch {
	case errors.Is(err, client.ErrStop):
		return notStarted(supervise.ExitNotGranted, "%s", stopAsked(r.place.Situation().Stop).Why)
	case gone, errors.Is(err, client.ErrUnrenewed):
		r.Lost = true
		return notStarted(supervise.ExitLost, "lost the lease (%w)", err)
	case r.pastSoftTimeout():
		return errSoftTimeout
	}
	return withExitCode(err)
}

// warnOfThePast tells the user, once the run may start, what earlier runs have left. planned is when the saved plan
// was made that this one applies, or zero.
func (r *runner) warnOfThePast(ctx context.Context, planned time.Time) {
	name, l := r.place.Name, r.place.Lease()
	if r.place.Waited() {
		r.out.Say("got %s after %s", name, describe.Span(time.Since(r.spec.Started)))
	}
	previous := r.place.Previous()
	if previous != nil && r.once(fmt.Sprint("previous ", name, previous.ID)) {
		r.out.Summarise(describe.Previous(*previous, time.Now()))
	}
	if l != nil && l.RefusedVersion != 0 {
		r.out.Warn("%s", describe.Refused(name, l.RefusedVersion))
	}
	if previous == nil && r.place.Joined && !planned.IsZero() {
		status, _ := r.place.Client.Status(ctx, name) // the enclosing run has given the general warning
		previous = status.Previous
	}
	if previous != nil && !planned.IsZero() && planned.Before(latestEnd(*previous)) {
		r.out.Summarise("this saved plan is older than the run on " + name + " that did not finish: it was made " +
			"without knowing of that run, and may create again what that one left. Make a new plan, and read it")
	}
}

// latestEnd allows for the backend's coarse clock, by which the end of a run whose marker went stale is dated.
// No plan could be made in the second after that, since the marker still stood.
func latestEnd(e lease.Ended) time.Time {
	if e.End == lease.EndExpired && e.ExpiresAt.IsZero() {
		return e.EndedAt.Add(cell.Resolution)
	}
	return e.EndedAt
}
