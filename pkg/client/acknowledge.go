package client

import (
	"cmp"
	"context"
	"net/http"

	"github.com/lockd/lockd/internal/identity"
	"github.com/lockd/lockd/pkg/lease"
)

// Acknowledge clears a name's unclean ending, and returns it, or nil if there is none. It needs a reason.
func (c *Client) Acknowledge(ctx context.Context, name string, i lease.Intervention) (*lease.Ended, error) {
	i.Who = cmp.Or(i.Who, identity.Who())
	ack := withBody(on(http.MethodPost, "ack", name), i)
	ack.unrepeatable = i.ID == "" // a repeat could clear a later ending
	acknowledged, err := fetch[lease.History](ctx, c, ack)
	if err != nil || len(acknowledged.Leases) == 0 {
		return nil, err
	}
	return &acknowledged.Leases[0], nil
}
