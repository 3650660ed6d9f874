// Package cluster starts real servers on loopback for a test, and lets it kill and pause them: etcd, Consul, Postgres,
// Kubernetes and the emulators of the clouds. The servers end with the test and, on Linux, with the test's process
// however that dies.
package cluster

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/programs"
)

// Kind is a server program.
type Kind string

// The kinds of server.
const (
	Etcd        Kind = "etcd"         // the etcd on PATH
	CurrentEtcd Kind = "current-etcd" // built from the version in go.mod
	Consul      Kind = "consul"       // the consul on PATH
)

// Kinds lists every kind.
var Kinds = []Kind{Etcd, CurrentEtcd, Consul}

// Options changes a cluster from a single, open node.
type Options struct {
	// Nodes is the number of servers. Zero means one.
	Nodes int
	// Secure makes the servers demand TLS, a client certificate, and a user or token; see [Cluster.Env].
	Secure bool
	// QuotaBytes is etcd's quota. Zero means its default.
	QuotaBytes int
	// ElectionTimeout is etcd's. Zero means its default of a second.
	ElectionTimeout time.Duration
	// SeparateHTTP makes a current etcd serve its metrics on another port than its calls.
	SeparateHTTP bool
}

// Cluster is a running cluster.
type Cluster struct {
	Nodes []*Node

	t       testing.TB
	options Options
	product product
	certs   KeyPair
	tls     *tls.Config // nil unless secure
	http    *http.Client
	env     map[string]string
}

// product is what differs between etcd and Consul.
type product interface {
	scheme() string
	// command writes a node's configuration and returns its command line.
	command(c *Cluster, n *Node) []string
	// status fails unless the node is up and knows a leader.
	status(c *Cluster, n *Node) (leads bool, err error)
	// createAccount grants the rights that the docs ask for, and returns the variables that use it.
	createAccount(c *Cluster) map[string]string
}

// Start returns once every node knows the leader. It skips the test if the program is missing; see programs.Find.
func Start(t testing.TB, kind Kind, options Options) *Cluster {
	t.Helper()
	c := &Cluster{t: t, options: options, product: productOf(t, kind)}
	if options.Secure {
		c.certs = loopbackKeyPair(t)
		c.tls = &tls.Config{RootCAs: c.certs.roots(), Certificates: []tls.Certificate{c.certs.Certificate}}
	}
	c.http = &http.Client{
		Timeout:   2 * time.Second,
		Transport: &http.Transport{TLSClientConfig: c.tls.Clone(), DisableKeepAlives: true},
	}
	for i := range max(1, options.Nodes) {
		c.Nodes = append(c.Nodes, newNode(t, fmt.Sprintf("node%d", i)))
	}
	for _, n := range c.Nodes {
		n.command = c.product.command(c, n)
		n.start()
	}
	c.AwaitReady()
	if options.Secure {
		c.env = c.product.createAccount(c)
	}
	return c
}

func productOf(t testing.TB, kind Kind) product {
	t.Helper()
	switch kind {
	case Etcd:
		return etcd{programs.Find(t, "etcd")}
	case CurrentEtcd:
		return etcd{currentEtcd(t)}
	case Consul:
		return consul{programs.Find(t, "consul")}
	}
	t.Fatalf("there is no kind of cluster called %q", kind)
	return nil
}

// Endpoints returns each node's HOST:PORT for clients.
func (c *Cluster) Endpoints() []string {
	endpoints := make([]string, len(c.Nodes))
	for i, n := range c.Nodes {
		endpoints[i] = n.Endpoint
	}
	return endpoints
}

// Spec returns the --store value for prefix, through the given endpoints (a proxy, say) or else through all nodes.
func (c *Cluster) Spec(prefix string, endpoints ...string) string {
	if len(endpoints) == 0 {
		endpoints = c.Endpoints()
	}
	return c.product.scheme() + "://" + strings.Join(endpoints, ",") + "/" + prefix
}

// Env returns the variables that let a client into a secure cluster, under the prefix "lockd" and those below it.
func (c *Cluster) Env() map[string]string { return maps.Clone(c.env) }

// Leader waits until a node that is neither killed nor paused leads, and returns it.
func (c *Cluster) Leader() (leader *Node) {
	c.t.Helper()
	await(c.t, "a leader", func() error {
		problems := errors.New("no running node leads")
		for _, n := range c.running() {
			leads, err := c.product.status(c, n)
			if leads && err == nil {
				leader = n
				return nil
			}
			problems = errors.Join(problems, err)
		}
		return problems
	})
	return leader
}

// AwaitReady waits until every node that is neither killed nor paused knows a leader.
func (c *Cluster) AwaitReady() {
	c.t.Helper()
	for _, n := range c.running() {
		await(c.t, n.name, func() error {
			_, err := c.product.status(c, n)
			return err
		})
	}
}

func (c *Cluster) running() []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return !n.isRunning() })
}

func (c *Cluster) url(n *Node) string {
	if c.options.Secure {
		return "https://" + n.Endpoint
	}
	return "http://" + n.Endpoint
}
