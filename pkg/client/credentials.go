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

// credentials is what one request sends to prove who it is from.
type credentials struct{ token, secret string }

// ownsLease reports whether the call's secret is all the authority that it needs.
func (c call) ownsLease() bool { return c.secret != "" && c.method != http.MethodPost }

// send makes one call to one daemon, with the credentials that suit it.
func (c *Client) send(ctx context.Context, addr string, request call, read responseReader) error {
	if request.invalid != nil {
		return request.invalid
	}
	ctx, cancel := context.WithTimeout(ctx, request.extraTime+responseTimeout)
	defer cancel()
	switch {
	case request.anonymous:
		return c.exchange(ctx, addr, request, credentials{}, read)
	case request.ownsLease():
		return c.sendAsHolder(ctx, addr, request, read)
	}
	return c.sendWithToken(ctx, addr, request, read)
}

// sendAsHolder sends a lease's own call, which never waits for a new token, nor fails for want of one.
func (c *Client) sendAsHolder(ctx context.Context, addr string, request call, read responseReader) error {
	shown := credentials{c.token, request.secret}
	if c.github != nil {
		shown.token = c.github.cached()
	}
	err := c.exchange(ctx, addr, request, shown, read)
	// A daemon admits every secret that it knows, so its denial means that the lease is gone.
	// A denial with no store ID comes from a proxy, and says nothing of the lease.
	refusal, denied := errors.AsType[*AccessError](err)
	if denied && refusal.storeID != "" {
		return &lease.GoneError{Name: request.name}
	}
	return err
}

// sendWithToken sends the token that the client has. While the daemon asks for another credential, it tries a new
// token from GitHub, and then, for a read, [Options.Secret].
func (c *Client) sendWithToken(ctx context.Context, addr string, request call, read responseReader) error {
	shown := credentials{c.token, request.secret}
	if c.github != nil {
		shown.token = c.github.current(ctx)
	}
	err := c.exchange(ctx, addr, request, shown, read)
	if wantsCredential(err) && c.github != nil {
		token, fetchErr := c.github.replace(ctx, shown.token)
		if fetchErr != nil {
			err = fmt.Errorf("%w; %w", err, fetchErr)
		} else {
			shown.token = token
			err = c.exchange(ctx, addr, request, shown, read)
		}
	}
	if wantsCredential(err) && c.secret != "" && request.method == http.MethodGet {
		shown.secret = c.secret
		secretErr := c.exchange(ctx, addr, request, shown, read)
		_, denied := errors.AsType[*AccessError](secretErr)
		if !denied && !isGone(secretErr) {
			return secretErr
		}
	}
	if wantsCredential(err) && shown.token == "" && c.github == nil {
		reason := "the daemon at " + addr + " needs a token: set LOCKD_TOKEN" + githubHint()
		return &AccessError{Unauthenticated: true, Reason: reason}
	}
	return err
}

func wantsCredential(err error) bool {
	refusal, ok := errors.AsType[*AccessError](err)
	return ok && refusal.Unauthenticated
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r < ' ' || r > '~' }) {
		return errors.New("the token has a line break, or another character that no token has; check LOCKD_TOKEN")
	}
	return nil
}
