package server

import (
	"context"
	"errors"
	"net/http"

	"github.com/lockd/lockd/pkg/lease"
)

// This file has the routes that list many names. Each shows only the names that the caller may read.

func listLocks(c *call) error { return listStatuses(c, c.leases.List) }

func listUnclean(c *call) error { return listStatuses(c, c.leases.Unclean) }

func listStatuses(c *call, list func(context.Context, string, lease.Page) (lease.Locks, error)) error {
	onePage := func(prefix string, page lease.Page) ([]lease.Status, string, error) {
		locks, err := list(c.Context(), prefix, page)
		return locks.Locks, locks.Next, err
	}
	locks, next, err := listReadable(c, onePage, func(status lease.Status) string { return status.Name })
	return answer(c, lease.Locks{Locks: locks, Next: next}, err)
}

func listNames(c *call) error {
	onePage := func(prefix string, page lease.Page) ([]string, string, error) {
		names, err := c.leases.Names(c.Context(), prefix, page)
		return names.Names, names.Next, err
	}
	names, next, err := listReadable(c, onePage, func(name string) string { return name })
	return answer(c, lease.Names{Names: names, Next: next}, err)
}

// minScanSize is the smallest page that is read from the store for filtering. Without it, a caller who asks for few
// names, among many that it may not read, would cost a call to the store for each.
const minScanSize = 100

// lister returns a page of the entries whose names start with prefix, and the After of the next page.
type lister[T any] func(prefix string, page lease.Page) (entries []T, next string, err error)

// listReadable returns the page that the query asks for, of the entries whose names the caller may read.
// The cursor next is always one of those names, so it gives no other away.
func listReadable[T any](c *call, list lister[T], nameOf func(T) string) (found []T, next string, err error) {
	prefix := c.query.Get("prefix")
	page, err := c.queryPage()
	if err != nil {
		return nil, "", err
	}
	if c.rules == nil {
		return list(prefix, page)
	}
	limit := page.Limit
	found = []T{}
	for _, readablePrefix := range c.caller.Prefixes(prefix) {
		scan := lease.Page{After: page.After, Limit: max(limit, minScanSize)}
		for {
			entries, after, err := list(readablePrefix, scan)
			if err != nil {
				return nil, "", err
			}
			for _, entry := range entries {
				if c.mayRead(nameOf(entry)) {
					found = append(found, entry)
				}
			}
			if len(found) > limit || len(found) == limit && after != "" && c.mayRead(after) {
				return found[:limit], nameOf(found[limit-1]), nil
			}
			if after == "" {
				break
			}
			scan.After = after
		}
	}
	return found, "", nil
}

func listEndings(c *call) error {
	page, pageErr := c.queryPage()
	since, sinceErr := c.querySince()
	unclean, uncleanErr := c.queryFlag("unclean")
	err := errors.Join(pageErr, sinceErr, uncleanErr)
	if err != nil {
		return err
	}
	filter := lease.Filter{Prefix: c.query.Get("prefix"), Since: since, Unclean: unclean, Allow: c.mayRead}
	endings, err := c.leases.Endings(c.Context(), filter, page)
	return answer(c, endings, err)
}

func listStates(c *call) error {
	page, err := c.queryPage()
	if err != nil {
		return err
	}
	prefix := c.query.Get("prefix")
	if !couldStartName(prefix) || !couldStartName(page.After) {
		return invalid("prefix and after must each be the start of a name")
	}
	prefixes := []string{prefix}
	if c.rules != nil {
		prefixes = c.caller.Prefixes(prefix)
	}
	limit := page.Limit
	found := []lease.State{}
	for _, readablePrefix := range prefixes {
		// One more than the limit shows whether there is a next page.
		states, err := c.states.List(c.Context(), readablePrefix, page.After, limit+1-len(found), c.mayRead)
		if err != nil {
			return err
		}
		found = append(found, states...)
		if len(found) > limit {
			return sendJSON(c, http.StatusOK, lease.States{States: found[:limit], Next: found[limit-1].Name})
		}
	}
	return sendJSON(c, http.StatusOK, lease.States{States: found})
}

func couldStartName(start string) bool {
	return lease.CheckName(start) == nil || lease.CheckName(start+"x") == nil
}
