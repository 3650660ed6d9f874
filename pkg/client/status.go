package client

import (
	"context"
	"net/http"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// Status shows a name, held or free.
func (c *Client) Status(ctx context.Context, name string) (lease.Status, error) {
	return fetch[lease.Status](ctx, c, callOn(http.MethodGet, "locks", name))
}

// History shows a name's ended leases, newest first.
func (c *Client) History(ctx context.Context, name string, page lease.Page) (lease.History, error) {
	return fetch[lease.History](ctx, c, callOn(http.MethodGet, "history", name).paged(page))
}

// Policy shows the rules in force for a name.
func (c *Client) Policy(ctx context.Context, name string) (lease.Policy, error) {
	return fetch[lease.Policy](ctx, c, callOn(http.MethodGet, "policy", name))
}

// List shows the names that start with prefix and are held or waited for.
func (c *Client) List(ctx context.Context, prefix string, page lease.Page) (lease.Locks, error) {
	return fetch[lease.Locks](ctx, c, listCall("/v1/locks", prefix, page))
}

// Names lists the names that start with prefix and are in use, or have state or history.
func (c *Client) Names(ctx context.Context, prefix string, page lease.Page) (lease.Names, error) {
	return fetch[lease.Names](ctx, c, listCall("/v1/names", prefix, page))
}

// Unclean lists the names that start with prefix and have an unclean ending that nobody has dealt with.
func (c *Client) Unclean(ctx context.Context, prefix string, page lease.Page) (lease.Locks, error) {
	return fetch[lease.Locks](ctx, c, listCall("/v1/unclean", prefix, page))
}

// Endings shows the ended leases of all names, newest first. A page may be short, or empty, and still have a next one.
func (c *Client) Endings(ctx context.Context, f lease.Filter, page lease.Page) (lease.History, error) {
	list := listCall("/v1/history", f.Prefix, page)
	if !f.Since.IsZero() {
		list.query.Set("since", f.Since.UTC().Format(time.RFC3339Nano))
	}
	if f.Unclean {
		list.query.Set("unclean", "true")
	}
	return fetch[lease.History](ctx, c, list)
}
