// Package client calls a lockd daemon, and keeps the leases that it acquires alive.
//
// Work under a lease must stop when [Lease.Context] ends. That cannot stop a process that is paused, so where
// it matters, hand the lease's token to whatever is being protected, and have that refuse older tokens.
//
// Refusals are [*lease.HeldError], [*lease.GoneError], [*lease.InvalidError] and [*AccessError].
package client

// Every method builds a call (call.go), which goes down through three layers: retries and failover (retry.go), the
// choice of a credential (credentials.go), and one HTTP exchange (exchange.go).

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"sync/atomic"

	"github.com/lockd/lockd/internal/parse"
	"github.com/lockd/lockd/pkg/lease"
)

// DefaultAddr is where a daemon with no flags listens.
const DefaultAddr = "http://127.0.0.1:7420"

// Options configures a [Client]. The zero value works.
type Options struct {
	// Addr is a daemon's URL, or those of several that share a store, separated by commas.
	// One on this machine may be given as HOST:PORT. Empty means $LOCKD_ADDR, or else [DefaultAddr].
	Addr string
	// Token is a token from `lockd token`, or an OIDC ID token. Empty means $LOCKD_TOKEN. With neither, a client in
	// a GitHub Actions job fetches the job's ID tokens, once a daemon asks for a credential.
	Token string
	// Audience is what those ID tokens are for. Empty means $LOCKD_OIDC_AUDIENCE, or else "lockd".
	Audience string
	// Secret is that of a live lease, such as an enclosing run's. Reads fall back on it when no token is accepted.
	Secret string
	// CACert is a PEM file of the authorities to trust in place of the system's. Empty means $LOCKD_CA_CERT.
	CACert string
	// Transport is nil for one like [http.DefaultTransport]. If it is set, CACert is not used.
	Transport http.RoundTripper
}

// Client is safe for concurrent use. It retries a failed call for a few seconds, with each daemon in turn.
type Client struct {
	addrs []string
	// current is the index of the daemon to call next.
	current atomic.Int64
	http    *http.Client

	token, secret string
	// github is nil unless tokens come from there.
	github *githubTokens
}

// New checks the options, and calls nobody.
func New(options Options) (*Client, error) {
	c := &Client{secret: options.Secret}
	c.token = parse.Trim(cmp.Or(options.Token, os.Getenv("LOCKD_TOKEN")))
	if c.token == "" {
		c.github = newGitHubTokens(cmp.Or(options.Audience, os.Getenv("LOCKD_OIDC_AUDIENCE"), "lockd"))
	}
	err := checkToken(c.token)
	if err != nil {
		return nil, err
	}
	transport, err := transportFor(options)
	if err != nil {
		return nil, err
	}
	c.http = &http.Client{
		Transport: transport,
		// Following a redirect would turn a write into a read that succeeds.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	c.addrs, err = parse.DaemonURLs(cmp.Or(options.Addr, parse.Trim(os.Getenv("LOCKD_ADDR")), DefaultAddr))
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Addr returns the URL of the daemon in use.
func (c *Client) Addr() string { return c.addrs[c.current.Load()] }

// Daemon describes the daemon in use.
func (c *Client) Daemon(ctx context.Context) (lease.Daemon, error) {
	return fetch[lease.Daemon](ctx, c, call{method: http.MethodGet, path: "/v1/daemon"})
}

// StoreID returns the [lease.Daemon.StoreID] of the daemon in use. It shows no credential, so it is the way to ask
// whether a server is a daemon that may be trusted with one.
func (c *Client) StoreID(ctx context.Context) (string, error) {
	daemon, err := fetch[lease.Daemon](ctx, c, call{method: http.MethodGet, path: "/v1/daemon", anonymous: true})
	refusal, ok := errors.AsType[*AccessError](err)
	if ok && refusal.storeID != "" {
		return refusal.storeID, nil
	}
	return daemon.StoreID, err
}

// Transport returns what carries the client's calls. It adds no credential.
func (c *Client) Transport() http.RoundTripper {
	return c.http.Transport
}
