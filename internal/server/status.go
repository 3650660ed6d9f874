package server

import (
	"errors"
	"time"
)

// This file has the routes that show one name.

// show serves a name's status. With a wait it is a long poll: it returns once the name has changed from the given
// revision, or else from the present one.
func (s *Server) show(c *call) error {
	wait, waitErr := c.queryDuration("wait")
	revision, revisionErr := c.queryNumber("revision")
	err := errors.Join(waitErr, revisionErr)
	if err != nil {
		return err
	}
	if !c.query.Has("revision") {
		status, err := c.leases.Status(c.Context(), c.name)
		if err != nil || wait == 0 {
			return answer(c, status, err)
		}
		revision = status.Revision
	}
	ctx, endWait, err := s.beginWait(c, s.watching, wait)
	if err != nil {
		return err
	}
	defer endWait()
	status, err := c.leases.AwaitChange(ctx, c.name, revision, time.Duration(wait))
	return answer(c, status, err)
}

func history(c *call) error {
	page, err := c.queryPage()
	if err != nil {
		return err
	}
	ended, err := c.leases.History(c.Context(), c.name, page)
	return answer(c, ended, err)
}

func policy(c *call) error {
	inForce, err := c.leases.Policy(c.name)
	return answer(c, inForce, err)
}
