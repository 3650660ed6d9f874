package client

import (
	"cmp"
	"context"
	"net/http"

	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/pkg/lease"
)

// Freeze keeps new applies off every name that matches a pattern, for r.For or until [Client.Thaw].
func (c *Client) Freeze(ctx context.Context, r lease.FreezeRequest) (lease.Freeze, error) {
	r.Who = cmp.Or(r.Who, identity.Who())
	return fetch[lease.Freeze](ctx, c, withBody(call{method: http.MethodPost, path: "/v1/freeze"}, r))
}

// Thaw ends the freeze that has exactly this pattern, and returns it, or none if there is none.
func (c *Client) Thaw(ctx context.Context, r lease.ThawRequest) (lease.Freezes, error) {
	r.Who = cmp.Or(r.Who, identity.Who())
	return fetch[lease.Freezes](ctx, c, withBody(call{method: http.MethodPost, path: "/v1/thaw"}, r))
}

// Freezes lists the freezes in force.
func (c *Client) Freezes(ctx context.Context) (lease.Freezes, error) {
	return fetch[lease.Freezes](ctx, c, call{method: http.MethodGet, path: "/v1/freezes"})
}
