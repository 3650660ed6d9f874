package consul

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"
)

const (
	// maxConnections to one agent leaves most of Consul's 200 for others at this address, and for abandoned
	// requests, which Consul counts until it has answered them.
	maxConnections = 24
	connectTimeout = 5 * time.Second
)

// agent holds the clients of one Consul agent. Watches have their own connections, so they never queue behind calls.
type agent struct {
	endpoint       string
	calls, watches client
}

type client struct {
	*api.Client
	names     names
	transport *http.Transport
	// listsByTxn is set once the agent has refused a key in a URL. See fallback.go.
	listsByTxn *atomic.Bool
}

func newAgent(endpoint string, n names, options Options) (*agent, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.User != nil || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "unix" {
		return nil, errors.New("a Consul endpoint must be an http://, https:// or unix:// URL with no password in it")
	}
	a := &agent{endpoint: endpoint}
	a.calls, err = newClient(u, n, options, maxConnections)
	if err == nil {
		a.watches, err = newClient(u, n, options, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w", a, err)
	}
	return a, nil
}

func newClient(endpoint *url.URL, n names, options Options, connections int) (client, error) {
	dialer := &net.Dialer{Timeout: connectTimeout}
	transport := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     options.TLS.Clone(),
		TLSHandshakeTimeout: connectTimeout,
		MaxConnsPerHost:     connections,
		MaxIdleConnsPerHost: maxConnections,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  true, // it would cost Consul time on every reply to a watch
	}
	config := api.DefaultConfig()
	config.Scheme, config.Address = endpoint.Scheme, endpoint.Host
	config.PathPrefix = strings.TrimSuffix(endpoint.Path, "/")
	if endpoint.Scheme == "unix" {
		config.Scheme, config.Address, config.PathPrefix = "http", "localhost", ""
		transport.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", endpoint.Host+endpoint.Path)
		}
	}
	config.HttpClient = &http.Client{
		Transport: transport,
		// Following a redirect would send the token, and perhaps a commit, somewhere else.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	if options.Token != "" {
		config.Token, config.TokenFile = options.Token, ""
	}
	c, err := api.NewClient(config)
	return client{Client: c, names: n, transport: transport, listsByTxn: new(atomic.Bool)}, err
}

func (a *agent) String() string { return "Consul at " + a.endpoint }

func (a *agent) Probe(ctx context.Context) error { return a.calls.checkAccess(ctx, "") }

func consistentQuery(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{RequireConsistent: true}).WithContext(ctx)
}

func writeOptions(ctx context.Context) *api.WriteOptions {
	return new(api.WriteOptions).WithContext(ctx)
}
