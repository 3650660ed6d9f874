package server

import (
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// acquireBody is the JSON body of an acquire.
type acquireBody struct {
	lease.Request
	// PID, if set, is a process on the daemon's machine. The lease ends as soon as that process does.
	PID *int `json:"pid"`
}

// acquire serves POST /v1/locks/NAME.
func (s *Server) acquire(c *call) error {
	start := time.Now()
	grant, err := s.acquireLease(c)
	s.countAcquire(start, err)
	return answer(c, grant, err)
}

func (s *Server) acquireLease(c *call) (lease.Grant, error) {
	secret, secretErr := c.optionalSecret()
	body, bodyErr := readJSON[acquireBody](c)
	err := errors.Join(secretErr, bodyErr)
	if err != nil {
		return lease.Grant{}, err
	}
	body.Identity = c.caller.Identity()
	owner := lease.Owner{Secret: secret}
	if body.PID != nil {
		owner.Process, err = s.processByPID(c, *body.PID)
		if err != nil {
			return lease.Grant{}, invalid("cannot watch pid %d: %v", *body.PID, err)
		}
	}
	ctx, endWait, err := s.beginWait(c, s.queueing, body.Wait)
	if err != nil {
		return lease.Grant{}, err
	}
	defer endWait()
	return c.leases.Acquire(ctx, c.name, body.Request, owner)
}

// hold serves POST /v1/hold/NAME, which acquires a lease that needs no renewals.
func (s *Server) hold(c *call) error {
	start := time.Now()
	grant, err := s.acquireHold(c)
	s.countAcquire(start, err)
	return answer(c, grant, err)
}

func (s *Server) acquireHold(c *call) (lease.Grant, error) {
	secret, secretErr := c.optionalSecret()
	request, bodyErr := readJSON[lease.HoldRequest](c)
	err := errors.Join(secretErr, bodyErr)
	if err != nil {
		return lease.Grant{}, err
	}
	request.Identity = c.caller.Identity()
	ctx, endWait, err := s.beginWait(c, s.queueing, request.Wait)
	if err != nil {
		return lease.Grant{}, err
	}
	defer endWait()
	return c.leases.Hold(ctx, c.name, request, secret)
}

// countAcquire records the result of a request for a lease, unless the server itself turned the request away.
func (s *Server) countAcquire(start time.Time, err error) {
	if !isStatusError(err) {
		s.options.Metrics.Acquired(start, err)
	}
}
