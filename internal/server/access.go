package server

import (
	"errors"
	"net/http"
	"strings"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/config"
)

// need is what a route asks of its caller under access control. The zero value admits nobody.
//
// A caller has two kinds of credential. A token has the roles that the access rules give it. A lease's secret is
// "live" while its lease lasts, and "spent" afterwards. On any route, a live secret may read what its acquirer could.
type need struct {
	kind needKind
	// role is the least role on the call's name that admits. For [config.None], any credential does.
	role config.Role
	// everywhere asks for the role on all names, and not on the call's.
	everywhere bool
	// liveSecret and spentSecret let such a secret of the call's name stand in for the role. They are only for
	// handlers that go on to check the secret against the lease.
	liveSecret, spentSecret bool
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
	n.liveSecret = true
	return n
}

// orAnySecret also admits a spent secret. A name remembers only its latest spent secrets, so this suits only a handler
// that does no harm if the secret is forgotten while the call is in flight.
func (n need) orAnySecret() need {
	n.liveSecret = true
	n.spentSecret = true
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

// role is what the caller may do with a name.
func (c *call) role(name string) config.Role {
	if c.rules == nil {
		return config.Admin
	}
	return c.caller.Role(name)
}

func (c *call) mayRead(name string) bool { return c.role(name) >= config.Read }

// authorise admits a call by its token or by a lease's secret. Either is enough, whatever is wrong with the other.
func (s *Server) authorise(c *call, r route) error {
	if c.rules == nil || r.need == public {
		return nil
	}
	// Verifying an ID token may have to wait for its issuer, which must not hold up a lease's own calls.
	secretFirst := r.need.role > config.None && auth.IsIDToken(c.password())
	var tokenErr error
	if !secretFirst {
		tokenErr = c.signIn()
		if r.need.metBy(c.caller, c.name) {
			return nil
		}
	}
	secret, lookupErr := s.findSecret(c, r)
	c.admitBySecret(secret, r.need)
	if c.admittedBy != "" {
		return nil
	}
	if secretFirst {
		tokenErr = c.signIn()
		if r.need.metBy(c.caller, c.name) {
			return nil
		}
	}

	// Neither credential admits the call. What remains is to give the most useful reason.
	switch {
	case secret.spent() && r.onSpentSecret != nil:
		return errRouteAnswersSpent
	case lookupErr != nil:
		if r.onLookupError != nil {
			r.onLookupError(lookupErr)
		}
		return lookupErr
	case c.unavailable != nil && !r.withoutStore:
		return c.unavailable
	case errors.Is(tokenErr, auth.ErrIssuerDown):
		return s.deny(c, "issuer_down", statusError{http.StatusServiceUnavailable, tokenErr.Error()})
	case c.caller.Known():
		return s.denyRole(c, r.need)
	case secret.live:
		return s.forbid(c, "a lease's secret does not allow this; it needs a token with the role "+r.need.role.String())
	case secret.spent():
		return errSpent
	}
	return s.denyLogin(c, tokenErr)
}

var (
	errNoCredential = errors.New("this daemon needs a token, as `Authorization: Bearer TOKEN` or as the Basic password")
	errSpent        = statusError{
		http.StatusGone, "the lease of this secret has ended, so it no longer serves as a credential",
	}
	// errRouteAnswersSpent tells [Server.dispatch] to run the route's onSpentSecret. No caller sees it.
	errRouteAnswersSpent = errors.New("spent")
)

// signIn verifies the call's token, and sets the call's proof and caller if it is good.
func (c *call) signIn() error {
	token := c.password()
	if token == "" {
		return errNoCredential
	}
	proof, err := c.rules.Verify(c.Context(), token)
	if err != nil {
		return err
	}
	c.proof = proof
	c.caller = c.rules.Caller(proof)
	return nil
}

// password is the token or secret in the Authorization header.
func (c *call) password() string {
	_, password, isBasic := c.BasicAuth()
	if isBasic {
		return password
	}
	scheme, token, _ := strings.Cut(c.Header.Get("Authorization"), " ")
	if strings.EqualFold(scheme, "Bearer") {
		return strings.TrimSpace(token)
	}
	return ""
}
