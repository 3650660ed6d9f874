package server

import (
	"context"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

// leastScan keeps a caller who asks for few names, among many that it may not read, from costing a call for each.
const leastScan = 100

// lister returns a page of what starts with prefix, and the After of the next page.
type lister[T any] func(prefix string, page lease.Page) (entries []T, next string, err error)

// readable pages over the entries whose names the caller may read. Its next is always one of those names.
func readable[T any](c *call, list lister[T], nameOf func(T) string) (found []T, next string, err error) {
	prefix := c.query.Get("prefix")
	page, err := c.page()
	if err != nil {
		return nil, "", err
	}
	if c.rules == nil {
		return list(prefix, page)
	}
	limit := page.Limit
	found = []T{}
	for _, within := range c.caller.Prefixes(prefix) {
		for part := (lease.Page{After: page.After, Limit: max(limit, leastScan)}); ; part.After = next {
			var entries []T
			entries, next, err = list(within, part)
			if err != nil {
				return nil, "", err
			}
			for _, entry := range entries {
				if c.mayRead(nameOf(entry)) {
					found = append(found, entry)
				}
			}
			if len(found) > limit || len(found) == limit && next != "" && c.mayRead(next) {
				return found[:limit], nameOf(found[limit-1]), nil
			}
			if next == "" {
				break
			}
		}
	}
	return found, "", nil
}

func (c *call) mayRead(name string) bool { return c.role(name) >= config.Read }

// listLocks serves a list of statuses.
func listLocks(list func(*lease.Manager, context.Context, string, lease.Page) (lease.Locks, error)) func(*call) error {
	return func(c *call) error {
		onePage := func(prefix string, page lease.Page) ([]lease.Status, string, error) {
			locks, err := list(c.leases, c.Context(), prefix, page)
			return locks.Locks, locks.Next, err
		}
		locks, next, err := readable(c, onePage, func(status lease.Status) string { return status.Name })
		return answer(c, lease.Locks{Locks: locks, Next: next}, err)
	}
}

func listNames(c *call) error {
	onePage := func(prefix string, page lease.Page) ([]string, string, error) {
		names, err := c.leases.Names(c.Context(), prefix, page)
		return names.Names, names.Next, err
	}
	names, next, err := readable(c, onePage, func(name string) string { return name })
	return answer(c, lease.Names{Names: names, Next: next}, err)
}

// listStates pages over the states that the caller may read.
func (*Server) listStates(c *call) error {
	page, err := c.page()
	prefix := c.query.Get("prefix")
	switch {
	case err != nil:
		return err
	case !couldStartName(prefix) || !couldStartName(page.After):
		return invalid("prefix and after must each be the start of a name")
	}
	prefixes := []string{prefix}
	if c.rules != nil {
		prefixes = c.caller.Prefixes(prefix)
	}
	limit, found := page.Limit, []lease.State{}
	for _, within := range prefixes {
		states, err := c.states.List(c.Context(), within, page.After, limit+1-len(found), c.mayRead)
		if err != nil {
			return err
		}
		if found = append(found, states...); len(found) > limit {
			return answer(c, lease.States{States: found[:limit], Next: found[limit-1].Name}, nil)
		}
	}
	return answer(c, lease.States{States: found}, nil)
}

func couldStartName(text string) bool {
	return lease.CheckName(text) == nil || lease.CheckName(text+"x") == nil
}
