package server

import (
	"errors"
	"fmt"
	"net/http"
)

// askForAccess ends the message to a caller who lacks a role.
const askForAccess = "ask whoever keeps the daemon's access section"

// deny returns err for a call that access control or a limit turns away. It counts the denial under reason, and logs it
// unless there is a flood of them.
func (s *Server) deny(c *call, reason string, err statusError) error {
	s.throttles.denials.wait()
	c.setStoreID()
	s.options.Metrics.Denied(reason)
	mayLog := s.strangerLog.Allow()
	if mayLog {
		s.options.Log.Warn("request denied",
			"method", c.Method, "name", c.name, "from", c.RemoteAddr, "status", err.status, "detail", err.detail)
	}
	return err
}

func (s *Server) forbid(c *call, detail string) error {
	return s.deny(c, "forbidden", statusError{http.StatusForbidden, detail})
}

// denyRole refuses a known caller whose role does not meet n.
func (s *Server) denyRole(c *call, n need) error {
	scope := c.name
	if n.everywhere {
		scope = `"**"`
	}
	return s.forbid(c, fmt.Sprintf("this needs the role %s on %s, where %s has %s; %s",
		n.role, scope, c.caller.Identity(), n.roleOf(c.caller, c.name), askForAccess))
}

// denyLogin refuses a caller with no valid credential. One that showed none at all does not count as a failed login.
func (s *Server) denyLogin(c *call, cause error) error {
	c.w.Header().Set("WWW-Authenticate", "Bearer")
	c.setStoreID()
	if errors.Is(cause, errNoCredential) {
		if !c.triedSecret {
			return statusError{http.StatusUnauthorized, cause.Error()}
		}
		cause = fmt.Errorf("no lease has this secret, and %w", cause)
	}
	withinLimit := s.logins.countFailure(c)
	if !withinLimit {
		c.w.Header().Set("Retry-After", "1")
		detail := cause.Error() + "; too many logins from this address have failed"
		return s.deny(c, "throttled", statusError{http.StatusTooManyRequests, detail})
	}
	return s.deny(c, "unauthenticated", statusError{http.StatusUnauthorized, cause.Error()})
}

// setStoreID adds the store's ID to a denial. By it a client recognises its own daemon before it sends a token, and
// tells the daemon's denial from a proxy's.
func (c *call) setStoreID() {
	if c.leases != nil {
		c.w.Header().Set("Store-Id", c.leases.StoreID())
	}
}
