package server

import (
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

// leastScan keeps a caller who asks for few names, among many that it may not read, from costing a call for each.
const leastScan = 100

// listReadable pages over the names that the caller may read. Its Next is always one of them.
func (c *call) listReadable(prefix string, page lease.Page) (lease.Locks, error) {
	if c.rules == nil {
		return c.leases.List(c.Context(), prefix, page)
	}
	limit, found := page.Limit, []lease.Status{}
	for _, within := range c.caller.Prefixes(prefix) {
		for part := (lease.Page{After: page.After, Limit: max(limit, leastScan)}); ; {
			locks, err := c.leases.List(c.Context(), within, part)
			if err != nil {
				return lease.Locks{}, err
			}
			for _, status := range locks.Locks {
				if c.role(status.Name) >= config.Read {
					found = append(found, status)
				}
			}
			if len(found) > limit || len(found) == limit && locks.Next != "" && c.role(locks.Next) >= config.Read {
				return lease.Locks{Locks: found[:limit], Next: found[limit-1].Name}, nil
			}
			if part.After = locks.Next; locks.Next == "" {
				break
			}
		}
	}
	return lease.Locks{Locks: found}, nil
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
		states, err := c.states.List(c.Context(), within, page.After, limit+1-len(found), func(name string) bool { return c.role(name) >= config.Read })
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
