package server

import (
	"context"
	"strings"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

// shownSecret is a secret that a call has shown, with its lease. The zero value means that it has shown no known one.
type shownSecret struct {
	text  string
	lease *lease.Lease
	live  bool
	// usedByHandler is set if the route's handler will act with this same secret, and not with another of the call's.
	usedByHandler bool
}

func (s shownSecret) spent() bool { return s.lease != nil && !s.live }

// admitBySecret sets c.admittedBy if the secret meets n: either in place of a role, or as a reader.
func (c *call) admitBySecret(secret shownSecret, n need) {
	if secret.lease == nil {
		return
	}
	accepted := n.liveSecret && secret.live || n.spentSecret && secret.spent()
	if accepted && secret.usedByHandler && secret.lease.Name == c.name {
		c.admittedBy = secret.text
		return
	}
	asReader := c.rules.Reader(secret.lease.Identity, secret.lease.Name)
	if secret.live && n.metBy(asReader, c.name) {
		c.admittedBy = secret.text
		c.caller = asReader
	}
}

// runSecret is the secret of the lease under which the caller runs, if it has shown one.
// Terraform can set no header of its own, so a password that is not a token counts too.
func (c *call) runSecret() string {
	secret := c.Header.Get(secretHeader)
	if secret != "" {
		return secret
	}
	password := c.password()
	isToken := c.rules != nil && (c.proof != auth.Proof{} || auth.LooksLikeToken(password))
	if isToken {
		return ""
	}
	return password
}

// findSecret looks up the run's secret, and then Terraform's lock ID. It prefers one whose lease is on the call's name.
func (s *Server) findSecret(c *call, r route) (found shownSecret, err error) {
	fromTerraform := strings.HasPrefix(r.path, terraformPrefix)
	candidates := []string{c.runSecret()}
	if fromTerraform {
		candidates = append(candidates, c.lockID())
	}
	for _, candidate := range candidates {
		if candidate == "" {
			continue
		}
		// Terraform's own IDs are long. A short one could be guessed, so it counts only beside a writer's token.
		if len(candidate) < minSecretLength {
			tokenErr := c.signIn()
			if tokenErr != nil || c.role(c.name) < config.Write {
				continue
			}
		}
		c.triedSecret = true
		secret := shownSecret{text: candidate, usedByHandler: fromTerraform || candidate == c.Header.Get(secretHeader)}
		secret.lease, secret.live, err = s.lookUpSecret(c, candidate)
		if err != nil || secret.lease != nil && secret.lease.Name == c.name {
			return secret, err
		}
		if secret.lease != nil {
			found = secret
		}
	}
	return found, nil
}

// lookUpSecret returns the lease that has a secret, or nil if none is known to.
//
// An address whose logins keep failing must not load the store with guesses, so its lookups there share a few slots.
// Its live secrets are found in memory first, and never wait for a slot.
func (s *Server) lookUpSecret(c *call, secret string) (l *lease.Lease, live bool, err error) {
	if c.unavailable != nil {
		return nil, false, c.unavailable
	}
	if s.logins.overLimit(c) {
		l, live, err = c.leases.Recognise(c.Context(), "", secret) // with no name, a wrong guess costs no read
		if err != nil || l != nil && l.Name == c.name {
			return l, live, err
		}
		select {
		case s.logins.lookupSlots <- struct{}{}:
			defer func() { <-s.logins.lookupSlots }()
		case <-c.Context().Done():
			return nil, false, context.Cause(c.Context())
		}
	}
	return c.leases.Recognise(c.Context(), c.name, secret)
}
