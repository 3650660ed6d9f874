package cluster

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/lockd/lockd/integration/internal/programs"
)

type etcd struct{ program string }

type etcdConfig struct {
	Name            string `json:"name"`
	DataDir         string `json:"data-dir"`
	ListenClients   string `json:"listen-client-urls"`
	ListenHTTP      string `json:"listen-client-http-urls,omitempty"`
	AdvertiseClient string `json:"advertise-client-urls"`
	ListenPeers     string `json:"listen-peer-urls"`
	AdvertisePeer   string `json:"initial-advertise-peer-urls"`
	Members         string `json:"initial-cluster"`
	QuotaBytes      int    `json:"quota-backend-bytes"`
	ElectionMillis  int64  `json:"election-timeout,omitempty"`
	BcryptCost      int    `json:"bcrypt-cost"`
	TLS             struct {
		Cert          string `json:"cert-file"`
		Key           string `json:"key-file"`
		Authority     string `json:"trusted-ca-file"`
		VerifyClients bool   `json:"client-cert-auth"`
	} `json:"client-transport-security"`
}

// buildCurrentEtcd has the go command keep the program in its build cache, and say where.
var buildCurrentEtcd = sync.OnceValues(func() (string, error) {
	var problems bytes.Buffer
	cmd := exec.Command("go", "tool", "-n", "etcdserver")
	cmd.Stderr, cmd.Env = &problems, append(os.Environ(), "CGO_ENABLED=0")
	path, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("building etcd: %w\n%s", err, &problems)
	}
	return strings.TrimSpace(string(path)), nil
})

func currentEtcd(t testing.TB) string {
	t.Helper()
	programs.Find(t, "go")
	path, err := buildCurrentEtcd()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func (etcd) scheme() string { return "etcd" }

func (e etcd) command(c *Cluster, n *Node) []string {
	var members []string
	for _, member := range c.Nodes {
		members = append(members, member.name+"=http://"+address(member.peerPort))
	}
	peer := "http://" + address(n.peerPort)
	config := etcdConfig{
		Name: n.name, DataDir: n.path("data"), Members: strings.Join(members, ","),
		ListenClients: c.url(n), AdvertiseClient: c.url(n), ListenPeers: peer, AdvertisePeer: peer,
		QuotaBytes: c.options.QuotaBytes, ElectionMillis: c.options.ElectionTimeout.Milliseconds(), BcryptCost: 4,
	}
	if c.options.SeparateHTTP {
		config.ListenHTTP = c.metricsURL(n)
	}
	config.TLS.Cert, config.TLS.Key, config.TLS.Authority = c.certs.CertFile, c.certs.KeyFile, c.certs.CertFile
	config.TLS.VerifyClients = c.options.Secure
	return []string{e.program, "--config-file", writeConfig(n, config)}
}

func (c *Cluster) metricsURL(n *Node) string {
	if c.options.SeparateHTTP {
		return "http://" + address(n.gossipPort) // which etcd has no other use for
	}
	return c.url(n)
}

// SnapshotEtcd saves a snapshot of a lone member with etcdctl. restore puts the member back to it.
func (c *Cluster) SnapshotEtcd() (restore func()) {
	c.t.Helper()
	n, etcdctl := c.Nodes[0], programs.Find(c.t, "etcdctl")
	run := func(args ...string) {
		output, err := exec.Command(etcdctl, args...).CombinedOutput()
		if err != nil {
			c.t.Fatalf("etcdctl: %v\n%s", err, output)
		}
	}
	run("--endpoints", n.Endpoint, "snapshot", "save", n.path("snapshot"))
	return func() {
		n.Kill()
		must(c.t, os.RemoveAll(n.path("data")))
		peer := "http://" + address(n.peerPort)
		run("snapshot", "restore", n.path("snapshot"), "--data-dir", n.path("data"), "--name", n.name,
			"--initial-cluster", n.name+"="+peer, "--initial-advertise-peer-urls", peer)
		n.start()
		c.AwaitReady()
	}
}

// status reads the metrics, which need no user and are served by a full store too.
func (etcd) status(c *Cluster, n *Node) (bool, error) {
	reply, err := c.http.Get(c.metricsURL(n) + "/metrics")
	if err != nil {
		return false, err
	}
	defer reply.Body.Close()
	metrics, err := io.ReadAll(reply.Body)
	if !bytes.Contains(metrics, []byte("\netcd_server_has_leader 1\n")) {
		return false, errors.Join(err, errors.New("it knows no leader"))
	}
	return bytes.Contains(metrics, []byte("\netcd_server_is_leader 1\n")), nil
}

// rootPassword is that of the user "root" in a secure etcd.
const rootPassword = "root-of-a-test-cluster"

// EtcdAdmin returns a client with every right.
func (c *Cluster) EtcdAdmin() *clientv3.Client {
	c.t.Helper()
	config := clientv3.Config{
		Endpoints: c.Endpoints(), TLS: c.tls.Clone(), Logger: zap.NewNop(), DialTimeout: waitLimit,
	}
	if c.env != nil {
		config.Username, config.Password = "root", rootPassword
	}
	client, err := clientv3.New(config)
	must(c.t, err)
	c.t.Cleanup(func() { client.Close() })
	return client
}

func (etcd) createAccount(c *Cluster) map[string]string {
	admin, ctx, password := c.EtcdAdmin(), c.t.Context(), rand.Text()
	for user, password := range map[string]string{"root": rootPassword, "lockd": password} {
		must(c.t, errorOf(admin.UserAdd(ctx, user, password)))
		must(c.t, errorOf(admin.RoleAdd(ctx, user)))
		must(c.t, errorOf(admin.UserGrantRole(ctx, user, user)))
	}
	end, readWrite := clientv3.GetPrefixRangeEnd("lockd/"), clientv3.PermissionType(clientv3.PermReadWrite)
	must(c.t, errorOf(admin.RoleGrantPermission(ctx, "lockd", "lockd/", end, readWrite)))
	must(c.t, errorOf(admin.AuthEnable(ctx)))
	return map[string]string{
		"ETCDCTL_CACERT": c.certs.CertFile, "ETCDCTL_CERT": c.certs.CertFile, "ETCDCTL_KEY": c.certs.KeyFile,
		"ETCDCTL_USER": "lockd", "ETCDCTL_PASSWORD": password,
	}
}
