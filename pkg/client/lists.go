package client

import (
	"context"
	"net/http"

	"github.com/lockd/lockd/pkg/lease"
)

// Names lists the names that start with prefix and are in use, or have state or history.
func (c *Client) Names(ctx context.Context, prefix string, page lease.Page) (lease.Names, error) {
	return fetch[lease.Names](ctx, c, listing("/v1/names", prefix, page))
}

func listing(path, prefix string, page lease.Page) call {
	list := call{method: http.MethodGet, path: path}.paged(page)
	list.query.Set("prefix", prefix)
	return list
}
