package server

import (
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

// This file has the routes by which a person acts on another's lease.

func readIntervention(c *call) (lease.Intervention, error) {
	i, err := readJSON[lease.Intervention](c)
	i.Identity = c.caller.Identity()
	return i, err
}

func cancelRun(c *call) error {
	i, err := readIntervention(c)
	if err != nil {
		return err
	}
	leases, err := c.leases.Cancel(c.Context(), c.name, i)
	return answer(c, lease.Affected{Leases: leases}, err)
}

func revoke(c *call) error {
	i, err := readIntervention(c)
	if err != nil {
		return err
	}
	leases, err := c.leases.Revoke(c.Context(), c.name, i)
	return answer(c, lease.Affected{Leases: leases}, err)
}

func (s *Server) acknowledge(c *call) error {
	i, err := readIntervention(c)
	if err != nil {
		return err
	}
	acknowledged, err := c.leases.Acknowledge(c.Context(), c.name, i)
	s.options.Metrics.UncleanChanged()
	return answer(c, acknowledged, err)
}

func (s *Server) unhold(c *call) error {
	i, err := readIntervention(c)
	if err != nil {
		return err
	}
	leases, err := s.endHold(c, i)
	return answer(c, lease.Affected{Leases: leases}, err)
}

// endHold lets an admin end any hold, and another caller only a hold of its own.
func (s *Server) endHold(c *call, i lease.Intervention) ([]lease.Lease, error) {
	if c.role(c.name) >= config.Admin {
		return c.leases.Unhold(c.Context(), c.name, i)
	}
	status, err := c.leases.Status(c.Context(), c.name)
	if err != nil {
		return nil, err
	}
	for _, holder := range status.Holders {
		if i.ID != "" && i.ID != holder.ID {
			continue
		}
		if holder.Hold && holder.Identity != i.Identity {
			maker := describe.Holder(holder)
			return nil, s.forbid(c, "the hold is by "+maker+"; only its maker or an admin of the name may end it")
		}
		// Naming the lease that was checked protects another's hold that replaces it in the meantime.
		i.ID = holder.ID
		return c.leases.Unhold(c.Context(), c.name, i)
	}
	return []lease.Lease{}, nil
}
