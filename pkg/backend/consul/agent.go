package consul

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/hashicorp/consul/api"
)

const (
	// maxConnections to one agent leaves most of Consul's 200 for others at this address, and for abandoned
	// requests, which Consul counts until it has answered them.
	maxConnections = 24
	maxTxnOps      = 64
	connectLimit   = 5 * time.Second
)

// agent is the way to one Consul agent. Watches have connections of their own, so that they never queue behind calls.
type agent struct {
	endpoint       string
	calls, watches client
}

type client struct {
	*api.Client
	names     names
	transport *http.Transport
	// strict is set once the agent has refused a key in a URL.
	strict *atomic.Bool
}

func newAgent(endpoint string, n names, options Options) (*agent, error) {
	u, err := url.Parse(endpoint)
	if err != nil || u.User != nil || u.Scheme != "http" && u.Scheme != "https" && u.Scheme != "unix" {
		return nil, errors.New("a Consul endpoint must be an http://, https:// or unix:// URL with no password in it")
	}
	a := &agent{endpoint: endpoint}
	if a.calls, err = newClient(u, n, options, maxConnections); err == nil {
		a.watches, err = newClient(u, n, options, 0)
	}
	if err != nil {
		return nil, fmt.Errorf("%v: %w", a, err)
	}
	return a, nil
}

func newClient(endpoint *url.URL, n names, options Options, connections int) (client, error) {
	dialer := &net.Dialer{Timeout: connectLimit}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: dialer.DialContext,
		TLSClientConfig: options.TLS.Clone(), TLSHandshakeTimeout: connectLimit,
		MaxConnsPerHost: connections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: time.Minute,
		DisableCompression: true, // it would cost Consul time on every reply to a watch
	}
	config := api.DefaultConfig()
	config.Scheme, config.Address, config.PathPrefix = endpoint.Scheme, endpoint.Host, strings.TrimSuffix(endpoint.Path, "/")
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
	return client{c, n, transport, new(atomic.Bool)}, err
}

func (a *agent) String() string { return "Consul at " + a.endpoint }

func (a *agent) Probe(ctx context.Context) error { return a.calls.checkAccess(ctx, "") }

func consistent(ctx context.Context) *api.QueryOptions {
	return (&api.QueryOptions{RequireConsistent: true}).WithContext(ctx)
}

func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

// outcome is Consul's answer to a transaction. If any operation is stale, nothing was written.
type outcome struct {
	pairs       api.KVPairs
	stale       []int // the operations, in order, that found a key in another state than they expected
	sessionGone bool  // one of those wanted a session that has ended
}

// staleWords are all that tells the refusal of a stale operation from that of a forbidden one.
var staleWords = regexp.MustCompile(`^(failed to |failed index check |failed session check |key ")`)

func (c client) txn(ctx context.Context, ops []api.KVTxnOp) (outcome, error) {
	request := make(api.TxnOps, len(ops))
	for i := range ops {
		request[i] = &api.TxnOp{KV: &ops[i]}
	}
	ok, reply, meta, err := c.Txn().Txn(request, consistent(ctx))
	if err != nil {
		return outcome{}, err
	}
	var o outcome
	for _, refusal := range reply.Errors {
		if strings.HasPrefix(refusal.What, "invalid session") {
			o.sessionGone = true
		} else if !staleWords.MatchString(refusal.What) {
			return outcome{}, fmt.Errorf("refused under %q: %s", c.names.root, refusal.What)
		}
		o.stale = append(o.stale, refusal.OpIndex)
	}
	if !ok && len(o.stale) == 0 {
		return outcome{}, errors.New("a transaction was refused for no stated reason")
	}
	for _, result := range reply.Results {
		o.pairs = append(o.pairs, result.KV)
	}
	return o, c.unfiltered(meta)
}
