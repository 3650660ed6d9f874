package server

import (
	"cmp"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

const defaultPage = 100

// listReadable pages over the names that the caller may read. Its Next is always one of them.
func (c *call) listReadable(prefix string, page lease.Page) (lease.Locks, error) {
	if c.rules == nil {
		return c.leases.List(c.Context(), prefix, page)
	}
	limit, found := cmp.Or(page.Limit, defaultPage), []lease.Status{}
	for _, within := range c.caller.Prefixes(prefix) {
		for part := (lease.Page{After: page.After, Limit: max(limit, defaultPage)}); ; {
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
