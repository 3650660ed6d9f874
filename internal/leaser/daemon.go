package leaser

import (
	"context"
	"errors"

	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// JoinOrAcquire joins the lease of an enclosing run, whose secret is inherited, or else acquires one. A lease that
// was joined must be detached, not released. If that lease has ended, the error is a [*lease.GoneError].
func JoinOrAcquire(
	ctx context.Context, c *client.Client, name, inherited string, r client.Request,
) (l *client.Lease, joined bool, err error) {
	if inherited != "" {
		l, err = c.Resume(ctx, name, inherited)
		// A secret that the name does not know is that of a run on another name, or on another daemon.
		gone, isGone := errors.AsType[*lease.GoneError](err)
		if !isGone || gone.Lease != nil {
			return l, true, err
		}
	}
	l, err = c.Acquire(ctx, name, r)
	return l, false, err
}

// daemonClient implements [Daemon] for one name.
type daemonClient struct {
	client *client.Client
	name   string
}

func (d daemonClient) Live(ctx context.Context) ([]lease.Lease, error) {
	status, err := d.client.Status(ctx, d.name)
	return status.Holders, err
}

func (d daemonClient) Ended(ctx context.Context, matches func(lease.Ended) bool) (*lease.Ended, error) {
	for page := (lease.Page{}); ; {
		history, err := d.client.History(ctx, d.name, page)
		if err != nil {
			return nil, err
		}
		for _, ended := range history.Leases {
			if matches(ended) {
				return &ended, nil
			}
		}
		if history.Next == "" {
			return nil, nil
		}
		page.After = history.Next
	}
}

// endOf returns how the lease of a [*lease.GoneError] ended, or "" for any other error and for a secret that the
// daemon does not know.
func endOf(err error) lease.End {
	gone, isGone := errors.AsType[*lease.GoneError](err)
	if !isGone || gone.Lease == nil {
		return ""
	}
	return gone.Lease.End
}

func isGone(err error) bool {
	_, gone := errors.AsType[*lease.GoneError](err)
	return gone
}

// finish releases a lease. A daemon of an older release refuses the fields that it does not know.
func finish(ctx context.Context, l *client.Lease, outcome lease.Outcome) error {
	err := l.Finish(ctx, outcome)
	_, refused := errors.AsType[*lease.InvalidError](err)
	if refused {
		return l.Finish(ctx, lease.Outcome{End: outcome.End, ExitCode: outcome.ExitCode})
	}
	return err
}

func ignoreGone(err error) error {
	if isGone(err) {
		return nil
	}
	return err
}
