package stores_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/pkg/backend"
)

// These tests set the environment, so none of them is parallel.

const wrongSecret = "11111111-2222-4333-8444-555555555555"

// rejectedCertificate allows for TLS 1.3, in which the server may hang up before the client has read why.
const rejectedCertificate = "certificate|broken pipe|connection reset|closed"

type variables = map[string]string

// access is a way to come at a secure cluster: a spec, and changes to the cluster's own variables.
type access struct {
	spec    string
	changes variables
	refusal string // what every error must say; empty if all calls must work
}

func setEnv(t *testing.T, layers ...variables) {
	for _, layer := range layers {
		for name, value := range layer {
			t.Setenv(name, value)
		}
	}
}

func tryAccess(t *testing.T, c *cluster.Cluster, cases map[string]access) {
	setEnv(t, c.Env())
	for name, a := range cases {
		t.Run(name, func(t *testing.T) {
			setEnv(t, a.changes)
			s := open(t, a.spec)
			if a.refusal == "" {
				useFully(t, s)
				return
			}
			errs := everyCall(t.Context(), s, "k")
			wantFailures(t, errs, a.refusal)
			for _, err := range errs {
				for _, secret := range []string{os.Getenv("ETCDCTL_PASSWORD"), os.Getenv("CONSUL_HTTP_TOKEN")} {
					if err != nil && secret != "" && strings.Contains(err.Error(), secret) {
						t.Errorf("an error shows a secret: %v", err)
					}
				}
			}
		})
	}
}

func useFully(t *testing.T, s backend.Store) {
	w := watch(t, s)
	commit(t, s, putTxn("k", time.Hour))
	receive(t, w.changes)
	must(t, errors.Join(
		s.Renew(t.Context(), "k"),
		errorOf(s.Get(t.Context(), "k")),
		errorOf(s.List(t.Context(), "", "", 10)),
	))
	commit(t, s, backend.Txn{Deletes: []string{"k"}})
}

func TestSecureEtcd(t *testing.T) {
	for _, kind := range etcds {
		t.Run(string(kind), func(t *testing.T) {
			c := cluster.Start(t, kind, cluster.Options{Secure: true})
			spec, password := c.Spec("lockd"), c.Env()["ETCDCTL_PASSWORD"]
			tryAccess(t, c, map[string]access{
				"the documented role": {spec, nil, ""},
				"password after a colon": {
					spec, variables{"ETCDCTL_USER": "lockd:" + password, "ETCDCTL_PASSWORD": ""}, "",
				},
				"endpoints in a variable": {
					"etcd://", variables{"ETCDCTL_ENDPOINTS": "https://" + c.Nodes[0].Endpoint}, "",
				},
				"verification off": {
					spec, variables{"ETCDCTL_CACERT": "", "ETCDCTL_INSECURE_SKIP_TLS_VERIFY": "true"}, "",
				},
				"wrong password": {spec, variables{"ETCDCTL_PASSWORD": wrongSecret}, "invalid user ID or password"},
				"no user": {
					spec, variables{"ETCDCTL_USER": "", "ETCDCTL_PASSWORD": ""}, "user name is empty|permission denied",
				},
				"forbidden prefix": {c.Spec("other"), nil, "permission denied"},
				"untrusted server": {spec, variables{"ETCDCTL_CACERT": ""}, "unknown authority"},
				"no client certificate": {
					spec, variables{"ETCDCTL_CERT": "", "ETCDCTL_KEY": ""}, rejectedCertificate,
				},
			})

			s := open(t, spec)
			commit(t, s, putTxn("pulse", time.Hour))
			// Changing the password ends the user's tokens.
			must(t, errorOf(c.EtcdAdmin().UserChangePassword(t.Context(), "lockd", password)))
			commit(t, s, putTxn("plain", 0))
			c.Nodes[0].Restart()
			renewHeartbeatKey(t, s)
		})
	}
}

func TestEtcdUserIsHarmlessWhileAuthenticationIsOff(t *testing.T) {
	setEnv(t, variables{"ETCDCTL_USER": "lockd:" + wrongSecret})
	useFully(t, open(t, cluster.Start(t, cluster.Etcd, cluster.Options{}).Spec("lockd")))
}

func TestSecureConsul(t *testing.T) {
	c := cluster.Start(t, cluster.Consul, cluster.Options{Secure: true})
	spec, tokenFile := c.Spec("lockd"), filepath.Join(t.TempDir(), "token")
	must(t, os.WriteFile(tokenFile, []byte(c.Env()["CONSUL_HTTP_TOKEN"]+"\n"), 0o600))
	tryAccess(t, c, map[string]access{
		"the documented policy": {spec, nil, ""},
		"token in a file":       {spec, variables{"CONSUL_HTTP_TOKEN": "", "CONSUL_HTTP_TOKEN_FILE": tokenFile}, ""},
		"address in a variable": {
			"consul://", variables{"CONSUL_HTTP_SSL": "", "CONSUL_HTTP_ADDR": "https://" + c.Nodes[0].Endpoint}, "",
		},
		"verification off":  {spec, variables{"CONSUL_CACERT": "", "CONSUL_HTTP_SSL_VERIFY": "false"}, ""},
		"unknown token":     {spec, variables{"CONSUL_HTTP_TOKEN": wrongSecret}, "ACL not found"},
		"no token":          {spec, variables{"CONSUL_HTTP_TOKEN": ""}, "Permission denied"},
		"forbidden prefix":  {c.Spec("other"), nil, "Permission denied"},
		"untrusted server":  {spec, variables{"CONSUL_CACERT": ""}, "unknown authority"},
		"wrong server name": {spec, variables{"CONSUL_TLS_SERVER_NAME": "elsewhere"}, "elsewhere"},
		"no client certificate": {
			spec, variables{"CONSUL_CLIENT_CERT": "", "CONSUL_CLIENT_KEY": ""}, rejectedCertificate,
		},
	})

	t.Run("a denied key is not absent", func(t *testing.T) {
		s := open(t, spec)
		commit(t, s, putTxn("hidden/pulse", time.Hour))
		acl := c.ConsulAdmin().ACL()
		policies, _, err := acl.PolicyList(nil)
		must(t, err)
		id := policies[slices.IndexFunc(policies, func(p *api.ACLPolicyListEntry) bool { return p.Name == "lockd" })].ID
		setRules := func(rules string) {
			_, _, err := acl.PolicyUpdate(&api.ACLPolicy{ID: id, Name: "lockd", Rules: rules}, nil)
			must(t, err)
		}

		setRules(cluster.ConsulRules + `key_prefix "lockd/@/hidden/" { policy = "deny" }`)
		wantFailures(t, everyCall(t.Context(), s, "hidden/pulse"), "Permission denied")
		mostlyAllowed := append(slices.Repeat([]string{"k"}, backend.MaxOperations-1), "hidden/pulse")
		largestGet := errorOf(s.Get(t.Context(), mostlyAllowed...))
		wantFailures(t, map[string]error{"the largest Get": largestGet}, "Permission denied")

		setRules(cluster.ConsulRules)
		w := watch(t, s)
		setRules("")
		must(t, errorOf(c.ConsulAdmin().KV().Put(&api.KVPair{Key: "lockd/@/wake the watch"}, nil)))
		wantFailures(t, map[string]error{"the running watch": receive(t, w.ended)}, "Permission denied")
		if len(w.changes) > 0 {
			t.Errorf("the watch showed %+v", <-w.changes)
		}
	})
}
