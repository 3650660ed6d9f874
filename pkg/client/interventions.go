package client

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/pkg/lease"
)

// Hold keeps runs off a name for r.For, or until [Client.Unhold]. It needs no heartbeat.
func (c *Client) Hold(ctx context.Context, name string, r lease.HoldRequest) (lease.Grant, error) {
	r.Who = cmp.Or(r.Who, identity.Who())
	hold := withBody(callOn(http.MethodPost, "hold", name), r)
	hold.secret = lease.NewSecret() // so that a retry finds the hold that an earlier try has placed
	hold.extraTime = time.Duration(r.Wait)
	return fetch[lease.Grant](ctx, c, hold)
}

// Unhold ends a hold, and refuses to end a run's lease.
func (c *Client) Unhold(ctx context.Context, name string, i lease.Intervention) ([]lease.Lease, error) {
	return c.intervene(ctx, "unhold", name, i)
}

// Cancel asks holders to stop gently. They keep their leases until they have.
func (c *Client) Cancel(ctx context.Context, name string, i lease.Intervention) ([]lease.Lease, error) {
	return c.intervene(ctx, "cancel", name, i)
}

// Revoke ends leases at once, whatever their holders are doing.
func (c *Client) Revoke(ctx context.Context, name string, i lease.Intervention) ([]lease.Lease, error) {
	return c.intervene(ctx, "revoke", name, i)
}

// Acknowledge clears a name's unclean ending, and returns it, or nil if there is none. It needs a reason.
func (c *Client) Acknowledge(ctx context.Context, name string, i lease.Intervention) (*lease.Ended, error) {
	acknowledged, err := fetch[lease.History](ctx, c, interventionCall("ack", name, i))
	if err != nil || len(acknowledged.Leases) == 0 {
		return nil, err
	}
	return &acknowledged.Leases[0], nil
}

func (c *Client) intervene(ctx context.Context, route, name string, i lease.Intervention) ([]lease.Lease, error) {
	affected, err := fetch[lease.Affected](ctx, c, interventionCall(route, name, i))
	return affected.Leases, err
}

func interventionCall(route, name string, i lease.Intervention) call {
	i.Who = cmp.Or(i.Who, identity.Who())
	c := withBody(callOn(http.MethodPost, route, name), i)
	c.noRetry = i.ID == "" // with no ID, a retry could act on a later lease
	return c
}
