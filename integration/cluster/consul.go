package cluster

import (
	"github.com/hashicorp/consul/api"
)

const (
	// managementToken has every right in a secure Consul.
	managementToken = "00000000-0000-4000-8000-000000000001"

	// ConsulRules is the ACL policy that the docs ask for. A secure Consul has it under the name "lockd".
	ConsulRules = `key_prefix "lockd/" { policy = "write" }
node "lockd-sessions" { policy = "write" }
session "lockd-sessions" { policy = "write" }
`
)

type consul struct{ program string }

type consulConfig struct {
	Name          string         `json:"node_name"`
	DataDir       string         `json:"data_dir"`
	Server        bool           `json:"server"`
	Expect        int            `json:"bootstrap_expect"`
	Join          []string       `json:"retry_join"`
	JoinInterval  string         `json:"retry_interval"`
	Bind          string         `json:"bind_addr"`
	ClientBind    string         `json:"client_addr"`
	Ports         map[string]int `json:"ports"`
	Performance   map[string]int `json:"performance"`
	NoUpdateCheck bool           `json:"disable_update_check"`
	Cert          string         `json:"cert_file,omitempty"`
	Key           string         `json:"key_file,omitempty"`
	Authority     string         `json:"ca_file,omitempty"`
	VerifyClients bool           `json:"verify_incoming_https,omitempty"`
	ACL           *consulACL     `json:"acl,omitempty"`
}

type consulACL struct {
	Enabled bool              `json:"enabled"`
	Default string            `json:"default_policy"`
	Tokens  map[string]string `json:"tokens"`
}

func (consul) scheme() string { return "consul" }

func (p consul) command(c *Cluster, n *Node) []string {
	config := consulConfig{
		Name: n.name, DataDir: n.path("data"), Server: true, NoUpdateCheck: true,
		Expect: len(c.Nodes), Join: []string{}, JoinInterval: "200ms",
		Bind: "127.0.0.1", ClientBind: "127.0.0.1",
		Ports: map[string]int{
			"http": n.clientPort, "server": n.peerPort, "serf_lan": n.gossipPort, "serf_wan": -1, "dns": -1,
		},
		Performance: map[string]int{"raft_multiplier": 1},
	}
	for _, other := range c.Nodes {
		if other != n {
			config.Join = append(config.Join, address(other.gossipPort))
		}
	}
	if c.options.Secure {
		config.Ports["http"], config.Ports["https"] = -1, n.clientPort
		config.Cert, config.Key, config.Authority = c.certs.CertFile, c.certs.KeyFile, c.certs.CertFile
		config.VerifyClients = true
		config.ACL = &consulACL{true, "deny", map[string]string{"master": managementToken, "agent": managementToken}}
	}
	return []string{p.program, "agent", "-config-file", writeConfig(n, config)}
}

// ConsulAdmin returns a client of the first running node, with every right.
func (c *Cluster) ConsulAdmin() *api.Client { return c.consulClient(c.running()[0]) }

func (c *Cluster) consulClient(n *Node) *api.Client {
	config := &api.Config{Address: c.url(n), Scheme: "http", HttpClient: c.http, Token: managementToken}
	client, err := api.NewClient(config)
	must(c.t, err)
	return client
}

func (consul) status(c *Cluster, n *Node) (bool, error) {
	client := c.consulClient(n)
	_, _, err := client.KV().Get("ready", &api.QueryOptions{RequireConsistent: true})
	if err != nil {
		return false, err
	}
	leader, err := client.Status().Leader()
	return leader == address(n.peerPort), err
}

func (consul) createAccount(c *Cluster) map[string]string {
	acl := c.ConsulAdmin().ACL()
	await(c.t, "Consul's ACLs", func() error {
		_, _, err := acl.PolicyCreate(&api.ACLPolicy{Name: "lockd", Rules: ConsulRules}, nil)
		return err
	})
	token, _, err := acl.TokenCreate(&api.ACLToken{Policies: []*api.ACLTokenPolicyLink{{Name: "lockd"}}}, nil)
	must(c.t, err)
	return map[string]string{
		"CONSUL_HTTP_SSL":    "true",
		"CONSUL_CACERT":      c.certs.CertFile,
		"CONSUL_CLIENT_CERT": c.certs.CertFile,
		"CONSUL_CLIENT_KEY":  c.certs.KeyFile,
		"CONSUL_HTTP_TOKEN":  token.SecretID,
	}
}
