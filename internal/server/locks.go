package server

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/pkg/lease"
)

type acquireBody struct {
	lease.Request
	PID *int `json:"pid"`
}

func (s *Server) acquire(c *call) (err error) {
	defer s.countAcquire(time.Now(), &err)
	secret, secretErr := c.secret(true)
	body, err := readJSON[acquireBody](c, true)
	if err := errors.Join(secretErr, err); err != nil {
		return err
	}
	owner := lease.Owner{Secret: secret}
	if body.PID != nil {
		if owner.Process, err = s.namedProcess(c, *body.PID); err != nil {
			return invalid("cannot watch pid %d: %v", *body.PID, err)
		}
	}
	body.Identity = c.caller.Identity()
	grant, err := await(s, c, s.queueing, body.Wait, func(ctx context.Context) (lease.Grant, error) {
		return c.leases.Acquire(ctx, c.name, body.Request, owner)
	})
	return answer(c, grant, err)
}

func (s *Server) countAcquire(start time.Time, err *error) {
	if !isRefusal(*err) {
		s.options.Metrics.Acquired(start, *err)
	}
}

var errNoWatcher = errors.New("this daemon cannot watch processes")

func (s *Server) namedProcess(c *call, pid int) (lease.Process, error) {
	if s.options.Watcher == nil {
		return "", errNoWatcher
	}
	caller, daemon, err := c.ends()
	if err != nil {
		return "", err
	}
	return s.options.Watcher.Named(pid, caller, daemon)
}

func (s *Server) hold(c *call) (err error) {
	defer s.countAcquire(time.Now(), &err)
	secret, secretErr := c.secret(true)
	request, err := readJSON[lease.HoldRequest](c, true)
	if err := errors.Join(secretErr, err); err != nil {
		return err
	}
	request.Identity = c.caller.Identity()
	grant, err := await(s, c, s.queueing, request.Wait, func(ctx context.Context) (lease.Grant, error) {
		return c.leases.Hold(ctx, c.name, request, secret)
	})
	return answer(c, grant, err)
}

func (*Server) renew(c *call) error {
	secret, secretErr := c.secret(false)
	_, err := readJSON[struct{}](c, true)
	if err := errors.Join(secretErr, err); err != nil {
		return err
	}
	renewed, err := c.leases.Renew(c.Context(), c.name, secret)
	return answer(c, renewed, err)
}

type noteBody struct {
	Note string `json:"note"`
}

func (*Server) note(c *call) error {
	secret, secretErr := c.secret(false)
	body, err := readJSON[noteBody](c, true)
	if err := errors.Join(secretErr, err); err != nil {
		return err
	}
	noted, err := c.leases.Note(c.Context(), c.name, secret, body.Note)
	return answer(c, noted, err)
}

func (*Server) release(c *call) error {
	secret, secretErr := c.secret(false)
	outcome, err := readJSON[lease.Outcome](c, true)
	if err := errors.Join(secretErr, err); err != nil {
		return err
	}
	// A caller that sends this and exits still means it.
	ended, err := c.leases.Release(context.WithoutCancel(c.Context()), c.name, secret, outcome)
	if err != nil {
		return err
	}
	if ended != nil {
		c.w.Header().Set("Lease-End", string(ended.End))
	}
	c.w.WriteHeader(http.StatusNoContent)
	return nil
}

func intervention(act func(*lease.Manager, context.Context, string, lease.Intervention) ([]lease.Lease, error)) func(*call) error {
	return func(c *call) error {
		i, err := readJSON[lease.Intervention](c, true)
		if err != nil {
			return err
		}
		i.Identity = c.caller.Identity()
		leases, err := act(c.leases, c.Context(), c.name, i)
		return answer(c, lease.Affected{Leases: leases}, err)
	}
}

// unhold lets a caller who is no admin end only a hold of its own.
func (s *Server) unhold(c *call) error {
	i, err := readJSON[lease.Intervention](c, true)
	if err != nil {
		return err
	}
	i.Identity = c.caller.Identity()
	leases, err := s.endHold(c, i)
	return answer(c, lease.Affected{Leases: leases}, err)
}

func (s *Server) endHold(c *call, i lease.Intervention) ([]lease.Lease, error) {
	if c.role(c.name) >= config.Admin {
		return c.leases.Unhold(c.Context(), c.name, i)
	}
	status, err := c.leases.Status(c.Context(), c.name)
	if err != nil {
		return nil, err
	}
	for _, holder := range status.Holders {
		switch {
		case i.ID != "" && i.ID != holder.ID:
			continue
		case holder.Hold && holder.Identity != i.Identity:
			why := "the hold is by " + describe.Holder(holder) + "; only its maker or an admin of the name may end it"
			return nil, s.deny(c, "forbidden", refusal{http.StatusForbidden, why})
		}
		i.ID = holder.ID // and so never a hold that follows it
		return c.leases.Unhold(c.Context(), c.name, i)
	}
	return []lease.Lease{}, nil
}

func (s *Server) show(c *call) error {
	wait, waitErr := c.duration("wait")
	revision, err := c.number("revision")
	if err := errors.Join(waitErr, err); err != nil {
		return err
	}
	if !c.query.Has("revision") {
		status, err := c.leases.Status(c.Context(), c.name)
		if err != nil || wait == 0 {
			return answer(c, status, err)
		}
		revision = status.Revision
	}
	status, err := await(s, c, s.watching, wait, func(ctx context.Context) (lease.Status, error) {
		return c.leases.AwaitChange(ctx, c.name, revision, time.Duration(wait))
	})
	return answer(c, status, err)
}

func (*Server) history(c *call) error {
	page, err := c.page()
	if err != nil {
		return err
	}
	history, err := c.leases.History(c.Context(), c.name, page)
	return answer(c, history, err)
}

func (*Server) policy(c *call) error {
	policy, err := c.leases.Policy(c.name)
	return answer(c, policy, err)
}
