package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// Reconciliation is one pass of a controller, with one time budget for all of it.
type Reconciliation struct {
	// Request's Wait may be zero, to queue for as long as the budget allows.
	Request
	// Budget covers waiting, Work and Report together. Zero means 5 minutes.
	Budget time.Duration
	// Reserve is the end of the budget, which is kept for Report. Zero means a tenth, and at most 30 seconds.
	Reserve time.Duration

	// Work must return soon after its context ends, which is also when the lease is lost or asked to stop.
	Work func(context.Context, *Lease) error
	// Report, if set, is given Work's error, under the same lease. Its context is live even if Work's, or the
	// caller's, has ended. It is not called if the lease was never granted, or has been lost.
	Report func(context.Context, error) error
}

// Reconcile runs r under a lease on name, and returns the errors of waiting, Work, Report and releasing, joined.
func (c *Client) Reconcile(ctx context.Context, name string, r Reconciliation) (err error) {
	budget := cmp.Or(r.Budget, 5*time.Minute)
	reserve := cmp.Or(r.Reserve, min(budget/10, 30*time.Second))
	if r.Work == nil || reserve <= 0 || reserve >= budget {
		reason := fmt.Sprintf("a reconciliation needs Work, and a reserve (%v) inside its budget (%v)", reserve, budget)
		return &lease.InvalidError{Reason: reason}
	}
	end := time.Now().Add(budget)
	work, cancel := context.WithDeadline(ctx, end.Add(-reserve))
	defer cancel()
	r.Wait = cmp.Or(r.Wait, Forever)
	l, err := c.Acquire(work, name, r.Request)
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", name, err)
	}
	outcome := lease.Outcome{End: lease.EndCrashed} // unless Work and Report return
	defer func() {
		release, cancel := context.WithTimeout(context.WithoutCancel(ctx), max(time.Until(end), time.Second))
		defer cancel()
		err = errors.Join(err, l.Finish(release, outcome))
	}()

	stoppable := withCancel(work)
	defer stoppable.cancel(nil)
	unlink := context.AfterFunc(l.Context(), func() { stoppable.cancel(context.Cause(l.Context())) })
	defer unlink()
	workErr := r.Work(stoppable.Context, l)
	timedOut := workErr != nil && errors.Is(work.Err(), context.DeadlineExceeded)
	err = errors.Join(workErr, context.Cause(l.Held()))
	if l.Held().Err() == nil && r.Report != nil {
		// Work that overran must not cost the report, which is the only way that anyone hears of it.
		report, cancel := context.WithTimeout(l.Held(), max(time.Until(end), reserve/2))
		defer cancel()
		err = errors.Join(err, r.Report(report, workErr))
	}
	outcome.End = lease.EndReleased
	if timedOut {
		outcome.End = lease.EndTimedOut
	}
	if workErr != nil {
		outcome.ExitCode = 1
	}
	return err
}
