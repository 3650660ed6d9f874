package server

import (
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/config"
)

// need is what a route asks of its caller under access control. The zero value admits nobody.
type need struct {
	// role on the call's name admits. For [config.None], any credential does.
	role config.Role
	kind needKind
	// A secret of the call's name admits in place of the role if it is live and live is set, or spent and spent is.
	// That is for handlers which hold the secret against the lease. On any route, a live secret reads what its
	// acquirer could.
	live, spent bool
	// everywhere asks for the role on all names, and not on the call's.
	everywhere bool
}

type needKind int

const (
	nobody needKind = iota
	anybody
	credential
)

var (
	public     = need{kind: anybody}
	signedIn   = need{kind: credential}
	reader     = need{kind: credential, role: config.Read}
	writer     = need{kind: credential, role: config.Write}
	admin      = need{kind: credential, role: config.Admin}
	adminOfAll = need{kind: credential, role: config.Admin, everywhere: true}
)

func (n need) orLiveSecret() need {
	n.live = true
	return n
}

// orAnySecret suits only a handler that stays harmless if the name forgets the secret meanwhile.
func (n need) orAnySecret() need {
	n.live, n.spent = true, true
	return n
}

func (n need) metBy(caller auth.Caller, name string) bool {
	return n.kind == credential && caller.Known() && n.roleOf(caller, name) >= n.role
}

func (n need) roleOf(caller auth.Caller, name string) config.Role {
	if n.everywhere {
		return caller.RoleEverywhere()
	}
	return caller.Role(name)
}

// SetAccess turns access control on, or replaces its rules. Calls that are waiting are judged again.
func (s *Server) SetAccess(rules *auth.Rules) {
	s.access.Store(rules)
	s.waiters.Range(func(waiter, _ any) bool {
		waiter.(*waitingCall).judgeAgain(rules)
		return true
	})
}

// password is the token or secret in the Authorization header.
func (c *call) password() string {
	if _, password, ok := c.BasicAuth(); ok {
		return password
	}
	if scheme, token, _ := strings.Cut(c.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}

var errNoCredential = errors.New("this daemon needs a token, as `Authorization: Bearer TOKEN` or as the Basic password")

// authorise admits a call by its token or by a lease's secret. Either is enough, whatever is wrong with the other.
func (s *Server) authorise(c *call, r route) error {
	if c.rules == nil || r.need == public {
		return nil
	}
	// A lease's own calls must not wait for an issuer.
	secretFirst := r.need.role > config.None && auth.IsIDToken(c.password())
	var tokenErr error
	if !secretFirst {
		if tokenErr = c.signIn(); r.need.metBy(c.caller, c.name) {
			return nil
		}
	}
	held, storeErr := s.recognise(c, r)
	if held.admits(c, r.need) {
		return nil
	}
	if secretFirst {
		if tokenErr = c.signIn(); r.need.metBy(c.caller, c.name) {
			return nil
		}
	}
	switch {
	case held.lease != nil && !held.live && r.spent != nil:
		return errSpentHere
	case storeErr != nil:
		if r.unjudged != nil {
			r.unjudged(storeErr)
		}
		return storeErr
	case c.absent != nil && !r.storeless:
		return c.absent
	case errors.Is(tokenErr, auth.ErrIssuerDown):
		return s.deny(c, "issuer_down", refusal{http.StatusServiceUnavailable, tokenErr.Error()})
	case c.caller.Known():
		return s.deny(c, "forbidden", forbidden(c.caller, r.need, c.name))
	case held.live:
		return s.deny(c, "forbidden", refusal{http.StatusForbidden, "a lease's secret does not allow this; it needs a token with the role " + r.need.role.String()})
	case held.lease != nil:
		return errSpent
	}
	return s.unauthenticated(c, tokenErr)
}

// errSpentHere sends a call to its route's answer for spent secrets.
var errSpentHere = errors.New("spent")

var errSpent = refusal{http.StatusGone, "the lease of this secret has ended, so it no longer serves as a credential"}

func (c *call) signIn() error {
	token := c.password()
	if token == "" {
		return errNoCredential
	}
	proof, err := c.rules.Verify(c.Context(), token)
	if err == nil {
		c.proof, c.caller = proof, c.rules.Caller(proof)
	}
	return err
}

func forbidden(caller auth.Caller, n need, name string) refusal {
	has := n.roleOf(caller, name)
	if n.everywhere {
		name = `"**"`
	}
	return refusal{http.StatusForbidden, fmt.Sprintf("this needs the role %s on %s, where %s has %s; ask whoever keeps the daemon's access section",
		n.role, name, caller.Identity(), has)}
}

func (s *Server) unauthenticated(c *call, cause error) error {
	c.w.Header().Set("WWW-Authenticate", "Bearer")
	c.signRefusal()
	if errors.Is(cause, errNoCredential) {
		if !c.triedSecret {
			return refusal{http.StatusUnauthorized, cause.Error()}
		}
		cause = fmt.Errorf("no lease has this secret, and %w", cause)
	}
	if !s.logins.of(c).Allow() {
		c.w.Header().Set("Retry-After", "1")
		return s.deny(c, "throttled", refusal{http.StatusTooManyRequests, cause.Error() + "; too many logins from this address have failed"})
	}
	return s.deny(c, "unauthenticated", refusal{http.StatusUnauthorized, cause.Error()})
}

// deny counts a refusal, and logs it unless there is a flood of them.
func (s *Server) deny(c *call, reason string, r refusal) error {
	c.lanes.denials.pass()
	c.signRefusal()
	if s.options.Metrics.Denied(reason); s.denialLog.Allow() {
		s.options.Log.Warn("request denied", "method", c.Method, "name", c.name, "from", c.RemoteAddr, "status", r.status, "detail", r.detail)
	}
	return r
}

// signRefusal lets a client tell its own daemon from a stranger, before it shows a token, and from a proxy.
func (c *call) signRefusal() {
	if c.leases != nil {
		c.w.Header().Set("Store-Id", c.leases.StoreID())
	}
}

// role is what the caller may do with a name.
func (c *call) role(name string) config.Role {
	if c.rules == nil {
		return config.Admin
	}
	return c.caller.Role(name)
}

func (*Server) describeAccess(c *call) error {
	return sendJSON(c, http.StatusOK, struct {
		AccessControl bool   `json:"access_control"`
		Identity      string `json:"identity"`
	}{c.rules != nil, c.caller.Identity()})
}

func (*Server) describeRole(c *call) error {
	return sendJSON(c, http.StatusOK, struct {
		Role string `json:"role"`
	}{c.role(c.name).String()})
}
