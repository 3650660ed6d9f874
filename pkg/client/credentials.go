package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/lockd/lockd/pkg/lease"
)

// AccessError reports that the daemon does not accept the caller's credential, or that this lacks a role.
type AccessError struct {
	// Unauthenticated is set if the credential is missing or bad, and not just short of a role.
	Unauthenticated bool
	Reason          string

	// storeID is empty unless the refusal comes from a daemon's access control.
	storeID string
}

func (e *AccessError) Error() string { return e.Reason }

// credentials is what one request shows.
type credentials struct{ token, secret string }

// ownsLease reports whether the call's secret is all the authority that it needs.
func (c call) ownsLease() bool { return c.secret != "" && c.method != http.MethodPost }

// send makes one call to one daemon, with the next credential for as long as that asks for another.
func (c *Client) send(ctx context.Context, addr string, request call, read reader) error {
	if request.invalid != nil {
		return request.invalid
	}
	ctx, cancel := context.WithTimeout(ctx, request.blocks+answerTimeout)
	defer cancel()
	shown := credentials{c.token, request.secret}
	try := func() error { return c.exchange(ctx, addr, request, shown, read) }
	switch {
	case request.anonymous:
		shown = credentials{}
		return try()
	case request.ownsLease():
		// These never wait for a new token, or fail for want of one.
		if c.github != nil {
			shown.token = c.github.last()
		}
		return secretRefused(request, try())
	case c.github != nil:
		shown.token = c.github.current(ctx)
	}
	err := try()
	if wantsCredential(err) && c.github != nil {
		if token, fetchErr := c.github.replace(ctx, shown.token); fetchErr != nil {
			err = fmt.Errorf("%w; %w", err, fetchErr)
		} else {
			shown.token = token
			err = try()
		}
	}
	if wantsCredential(err) && c.secret != "" && request.method == http.MethodGet {
		shown.secret = c.secret
		if bySecret := try(); bySecret == nil || !isRefusedCredential(bySecret) {
			return bySecret
		}
	}
	if wantsCredential(err) && shown.token == "" && c.github == nil {
		return &AccessError{Unauthenticated: true, Reason: "the daemon at " + addr + " needs a token: set LOCKD_TOKEN" + githubHint()}
	}
	return err
}

func wantsCredential(err error) bool {
	refusal, ok := errors.AsType[*AccessError](err)
	return ok && refusal.Unauthenticated
}

func isRefusedCredential(err error) bool {
	_, refused := errors.AsType[*AccessError](err)
	_, spent := errors.AsType[*lease.GoneError](err)
	return refused || spent
}

// secretRefused words a refusal of a lease's own call: a daemon admits every secret that it knows.
func secretRefused(request call, err error) error {
	if refusal, ok := errors.AsType[*AccessError](err); ok && refusal.storeID != "" {
		return &lease.GoneError{Name: request.name}
	}
	return err
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the token has a line break, or another character that no token has; check LOCKD_TOKEN")
	}
	return nil
}

// trusting returns a transport that accepts only certificates from the authorities in a file.
