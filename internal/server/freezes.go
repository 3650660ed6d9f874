package server

import (
	"net/http"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/pkg/lease"
)

func (s *Server) freeze(c *call) error {
	request, err := readJSON[lease.FreezeRequest](c, true)
	if err != nil {
		return err
	}
	err = s.requireAdminOf(c, request.Pattern)
	if err != nil {
		return err
	}
	request.Identity = c.caller.Identity()
	freeze, err := c.leases.Freeze(c.Context(), request)
	return answer(c, freeze, err)
}

func (s *Server) thaw(c *call) error {
	request, err := readJSON[lease.ThawRequest](c, true)
	if err != nil {
		return err
	}
	err = s.requireAdminOf(c, request.Pattern)
	if err != nil {
		return err
	}
	request.Identity = c.caller.Identity()
	ended, err := c.leases.Thaw(c.Context(), request)
	return answer(c, ended, err)
}

func (s *Server) requireAdminOf(c *call, pattern string) error {
	err := lease.CheckName(pattern)
	if err != nil {
		return invalid("this pattern can match no name: %v", err)
	}
	least := config.Admin
	for _, name := range glob.Samples(pattern) {
		least = min(least, c.role(name))
	}
	if least == config.Admin {
		return nil
	}
	return s.deny(c, "forbidden", refusal{http.StatusForbidden, "this needs the role admin on every name that " +
		pattern + " matches; ask whoever keeps the daemon's access section"})
}

// listFreezes shows those whose patterns start as some name does that the caller may read.
func listFreezes(c *call) error {
	all, err := c.leases.Freezes(c.Context())
	if c.rules != nil {
		all.Freezes = slices.DeleteFunc(all.Freezes, func(f lease.Freeze) bool {
			start, _, _ := strings.Cut(f.Pattern, "*")
			return len(c.caller.Prefixes(start)) == 0
		})
	}
	return answer(c, all, err)
}
