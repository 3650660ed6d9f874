package server

import (
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/glob"
	"github.com/lockd/lockd/pkg/lease"
)

func (s *Server) freeze(c *call) error {
	request, err := readAsAdmin(s, c, func(r lease.FreezeRequest) string { return r.Pattern })
	if err != nil {
		return err
	}
	request.Identity = c.caller.Identity()
	freeze, err := c.leases.Freeze(c.Context(), request)
	return answer(c, freeze, err)
}

func (s *Server) thaw(c *call) error {
	request, err := readAsAdmin(s, c, func(r lease.ThawRequest) string { return r.Pattern })
	if err != nil {
		return err
	}
	request.Identity = c.caller.Identity()
	ended, err := c.leases.Thaw(c.Context(), request)
	return answer(c, ended, err)
}

// readAsAdmin reads a request about a pattern, and applies [Server.requireAdminOf] to that pattern.
func readAsAdmin[T any](s *Server, c *call, patternOf func(T) string) (T, error) {
	request, err := readJSON[T](c)
	if err != nil {
		return request, err
	}
	return request, s.requireAdminOf(c, patternOf(request))
}

// requireAdminOf refuses a caller who is not an admin of every name that a pattern matches.
func (s *Server) requireAdminOf(c *call, pattern string) error {
	err := lease.CheckName(pattern)
	if err != nil {
		return invalid("this pattern can match no name: %v", err)
	}
	for _, name := range glob.Samples(pattern) {
		if c.role(name) < config.Admin {
			return s.forbid(c, "this needs the role admin on every name that "+pattern+" matches; "+askForAccess)
		}
	}
	return nil
}

// listFreezes leaves out a freeze if the caller may read no name that starts as its pattern does.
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
