package server

import (
	"context"
	"strings"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/pkg/lease"
)

// heldSecret is a secret that a call has shown, with its lease. The zero value stands for none.
type heldSecret struct {
	text  string
	lease *lease.Lease
	live  bool
	// handled is set if the route's handler will act with this very secret.
	handled bool
}

func (h heldSecret) admits(c *call, n need) bool {
	if h.lease == nil {
		return false
	}
	if (n.live && h.live || n.spent && !h.live) && h.handled && h.lease.Name == c.name {
		c.admittedBy = h.text
	} else if reader := c.rules.Reader(h.lease.Identity, h.lease.Name); h.live && n.metBy(reader, c.name) {
		c.admittedBy, c.caller = h.text, reader
	}
	return c.admittedBy != ""
}

// runSecret is the secret of the lease under which the caller runs, if it has shown one.
func (c *call) runSecret() string {
	if secret := c.Header.Get(secretHeader); secret != "" {
		return secret
	}
	if password := c.password(); c.rules == nil || (c.proof == auth.Proof{} && !auth.LooksLikeToken(password)) {
		return password
	}
	return ""
}

// recognise finds the lease of the run's secret, or else of Terraform's lock ID. One on the call's name comes first.
func (s *Server) recognise(c *call, r route) (found heldSecret, err error) {
	terraform := strings.HasPrefix(r.path, "/tf/")
	secrets := []string{c.runSecret()}
	if terraform {
		secrets = append(secrets, c.lockID())
	}
	for _, secret := range secrets {
		// Terraform's own IDs are long. A short one could be guessed, so it is no credential by itself.
		if secret == "" || len(secret) < minSecret && !c.signsInAsWriter() {
			continue
		}
		c.triedSecret = true
		h := heldSecret{text: secret, handled: terraform || secret == c.Header.Get(secretHeader)}
		if h.lease, h.live, err = s.lookUp(c, secret); err != nil || h.lease != nil && h.lease.Name == c.name {
			return h, err
		}
		if h.lease != nil {
			found = h
		}
	}
	return found, nil
}

func (c *call) signsInAsWriter() bool { return c.signIn() == nil && c.role(c.name) >= config.Write }

// lookUp keeps an address whose logins keep failing from loading the store with guesses. Its live secrets are
// found in memory, so they wait for none of them.
func (s *Server) lookUp(c *call, secret string) (*lease.Lease, bool, error) {
	if c.absent != nil {
		return nil, false, c.absent
	}
	if s.logins.exhausted(c) {
		if l, live, err := c.leases.Recognise(c.Context(), "", secret); err != nil || l != nil && l.Name == c.name {
			return l, live, err
		}
		select {
		case s.logins.doubtful <- struct{}{}:
			defer func() { <-s.logins.doubtful }()
		case <-c.Context().Done():
			return nil, false, context.Cause(c.Context())
		}
	}
	return c.leases.Recognise(c.Context(), c.name, secret)
}
