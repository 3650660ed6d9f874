package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// prepare checks all that can be checked, and only then waits for the lease.
func (s *supervisor) prepare(ctx context.Context) (cmd command, err error) {
	if _, _, err := s.spec.timeouts(lease.DefaultPolicy()); err != nil {
		return cmd, err
	}
	if cmd.path, err = findProgram(s.spec.Argv[0]); err != nil {
		return cmd, err
	}
	j, err := s.chooseJob(ctx)
	if err != nil {
		return cmd, err
	}
	cmd.argv, cmd.env, s.Name, s.spec.Name = j.argv, ownEnvironment(), j.name, j.name
	if !s.spec.Deadline.IsZero() { // it may have come as a flag, and nested runs inherit it
		cmd.env["LOCKD_DEADLINE"] = s.spec.Deadline.Format(time.RFC3339Nano)
	}
	if j.name != "" {
		return cmd, s.prepareLease(ctx, j, cmd.env)
	}
	if _, err = s.setLimits(lease.DefaultPolicy()); err == nil && j.isTerragrunt {
		err = s.prepareUnits(ctx, &cmd)
	}
	return cmd, err
}

func (s *supervisor) prepareLease(ctx context.Context, j job, env environment) (err error) {
	if s.client, err = s.spec.client(); err != nil {
		return err
	}
	policy, err := s.client.Policy(ctx, s.Name)
	if err != nil {
		return err
	}
	request, err := s.setLimits(policy)
	if err != nil {
		return err
	}
	backend := backendUse{foreign: true}
	if j.lock.get() == nil {
		env.dropEnclosingBackend()
		if backend, err = s.inspectBackend(ctx, s.client, j.terraform, env); err != nil {
			return err
		}
	}
	request.Operation = cmp.Or(s.spec.Operation, text.Clip(j.terraform.Operation, lease.MaxOperation))
	if err := s.takeLease(ctx, s.client, request, env.secretOf(s.Name)); err != nil {
		return err
	}
	env.addLease(s.lease.Grant)
	if !backend.foreign {
		return s.pointTerraform(ctx, s.client, env, backend)
	}
	return s.takeLock(ctx, j.lock)
}

// timeouts returns the limits that a run has under a policy, counted from its start.
func (s Spec) timeouts(p lease.Policy) (soft, hard time.Duration, err error) {
	soft, hard, err = p.Timeouts(s.SoftTimeout, s.Timeout)
	if err != nil || s.Deadline.IsZero() {
		return soft, hard, err
	}
	left := s.Deadline.Sub(s.Started).Truncate(time.Millisecond)
	switch {
	case left <= 0:
		return 0, 0, failure{fmt.Errorf("the deadline passed %s ago; the command was not started", describe.Span(-left)), exitNotGranted}
	case hard > 0 && hard <= left:
		return soft, hard, nil
	}
	if soft, hard, err = p.Timeouts(s.SoftTimeout, left); err != nil {
		err = fmt.Errorf("LOCKD_DEADLINE is the hard limit here: %w", err)
	}
	return soft, hard, err
}

func (s *supervisor) setLimits(policy lease.Policy) (client.Request, error) {
	spec := s.spec
	soft, hard, err := spec.timeouts(policy)
	if err != nil {
		return client.Request{}, err
	}
	if soft > 0 {
		s.SoftAt = spec.Started.Add(soft)
	}
	if hard > 0 {
		s.HardAt = spec.Started.Add(hard)
	}
	if spec.SoftTimeout == 0 && soft != time.Duration(policy.SoftTimeout.Value) {
		s.out.say("the hard timeout is %s, so the soft timeout is %s; choose another with --soft-timeout", describe.Span(hard), describe.Span(soft))
	}
	s.KillOnLoss = policy.OnLoss.Value == lease.LossKill
	// The daemon counts from the grant, so its limits come no sooner than these. They are for a lockd run that hangs.
	return client.Request{
		TTL: spec.TTL, Wait: spec.Wait, Shared: spec.Shared, SoftTimeout: soft, Timeout: hard,
		Who: spec.Who, Reason: spec.Reason, URL: spec.URL,
	}, nil
}

// takeLease joins the lease of an enclosing run, whose secret is inherited, or else queues for one.
func (s *supervisor) takeLease(ctx context.Context, c *client.Client, r client.Request, inherited string) (err error) {
	if inherited != "" {
		s.lease, err = c.Resume(ctx, s.spec.Name, inherited)
		gone, isGone := errors.AsType[*lease.GoneError](err)
		switch s.Secret, s.Joined = inherited, err == nil; {
		case s.Joined && s.lease.Shared && !r.Shared && r.Operation != lease.OperationPlan:
			return errors.New("the enclosing run's lease is shared, and this run needs an exclusive one; add --shared here, or remove it there")
		case !isGone:
			return err
		case gone.Lease != nil:
			return failure{fmt.Errorf("cannot join the enclosing run: %w", err), exitLost}
		}
	}
	if !s.SoftAt.IsZero() {
		r.Wait = max(0, min(r.Wait, time.Until(s.SoftAt)))
	}
	waiting := &waitReport{out: s.out, name: s.spec.Name}
	r.OnWait = waiting.show
	s.lease, err = c.Acquire(ctx, s.spec.Name, r)
	if held, ok := errors.AsType[*lease.HeldError](err); ok {
		return failure{errors.New(describe.Refusal(held, s.howToWait(r.Wait < s.spec.Wait), time.Now()) + " The command was not started."), exitNotGranted}
	}
	if err != nil && waiting.shown() && ctx.Err() == nil {
		return failure{fmt.Errorf("%w; the command was not started", err), exitNotGranted}
	} else if err != nil {
		return err
	}
	s.Secret = s.lease.Secret
	if !s.SoftAt.IsZero() && time.Now().After(s.SoftAt) {
		return failure{errors.New("the soft timeout has passed; the command was not started"), exitNotGranted}
	}
	if waiting.shown() {
		s.out.say("got %s after %s", s.spec.Name, describe.Span(time.Since(s.spec.Started)))
	}
	if previous := s.lease.Previous; previous != nil {
		s.out.warn("%s", describe.Previous(*previous, time.Now()))
	}
	if refused := s.lease.RefusedVersion; refused != 0 {
		s.out.warn("%s", describe.Refused(s.spec.Name, refused))
	}
	return nil
}

func (s *supervisor) howToWait(timedOut bool) string {
	if timedOut {
		return "allow a longer timeout, which counts the wait too"
	}
	return "give a longer --wait, or none"
}

// waitReport tells a waiter's user whom it waits for, when that changes and every so often.
type waitReport struct {
	out  *notices
	name string
	// last is what the last line was about.
	last   []string
	lastAt time.Time
}

const waitReminder = time.Minute

func (r *waitReport) shown() bool { return r.last != nil }

func (r *waitReport) show(w client.Waiting) {
	about := []string{strconv.Itoa(w.Place)}
	for _, h := range w.Holders {
		about = append(about, h.ID)
	}
	if slices.Equal(about, r.last) && time.Since(r.lastAt) < waitReminder {
		return
	}
	if r.last, r.lastAt = about, time.Now(); w.Err != nil {
		r.out.say("still waiting for %s: %v", r.name, w.Err)
	} else {
		r.out.say("waiting at place %d in the queue; %s", w.Place, describe.Holders(r.name, w.Holders, time.Now()))
	}
}
