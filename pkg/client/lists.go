package client

import (
	"context"
	"net/http"
	"time"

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

// Unclean lists the names that start with prefix and have an unclean ending that nobody has dealt with.
func (c *Client) Unclean(ctx context.Context, prefix string, page lease.Page) (lease.Locks, error) {
	return fetch[lease.Locks](ctx, c, listing("/v1/unclean", prefix, page))
}

// Endings shows the ended leases of all names, newest first. A page may be short, or empty, and still have a next one.
func (c *Client) Endings(ctx context.Context, f lease.Filter, page lease.Page) (lease.History, error) {
	list := listing("/v1/history", f.Prefix, page)
	if !f.Since.IsZero() {
		list.query.Set("since", f.Since.UTC().Format(time.RFC3339Nano))
	}
	if f.Unclean {
		list.query.Set("unclean", "true")
	}
	return fetch[lease.History](ctx, c, list)
}
