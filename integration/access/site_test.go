// Package access tests the real lockd with access control and TLS, as a team would run it.
package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// site is a daemon on every interface, with TLS and the callers ops (admin), ci and github (write on prod).
type site struct {
	*rig.Process
	t              testing.TB
	dir, addr, ca  string
	args           []string
	issuer         *issuertest.Issuer
	ops, ci        token
	operatorClient *client.Client
}

type token struct {
	Token string
	Hash  string `json:"token_sha256"`
}

func lockd(t testing.TB, args ...string) *rig.Process {
	t.Helper()
	cmd := exec.Command(rig.Binary(t), args...)
	cmd.Env = rig.Env(t)
	return rig.Start(t, cmd)
}

func newToken(t testing.TB, name string) (made token) {
	t.Helper()
	output := lockd(t, "token", name, "--json").Expect(0)
	err := json.Unmarshal([]byte(output), &made)
	if err != nil {
		t.Fatal(err)
	}
	return made
}

func startSite(t testing.TB, args ...string) *site {
	t.Helper()
	address := cluster.FreeAddress()
	s := &site{
		t:      t,
		dir:    t.TempDir(),
		addr:   "https://" + address,
		issuer: issuertest.Start(t),
		ops:    newToken(t, "ops"),
		ci:     newToken(t, "ci"),
	}
	s.ca = s.renewCertificate("first-ca.pem")
	s.args = append([]string{
		"serve", "--listen", strings.Replace(address, "127.0.0.1", "0.0.0.0", 1), "--store", t.TempDir(),
		"--config", rig.WriteFile(t, s.dir, "lockd.yaml", s.onlyOps()+s.jobs()),
		"--tls-cert", filepath.Join(s.dir, "cert.pem"), "--tls-key", filepath.Join(s.dir, "key.pem"),
	}, args...)
	s.operatorClient = s.client(s.ops.Token)
	s.start()
	return s
}

func (s *site) start() {
	s.t.Helper()
	s.Process = lockd(s.t, s.args...)
	s.AwaitOutput("msg=serving")
	probe := http.Client{Transport: s.operatorClient.Transport()}
	rig.Eventually(s.t, "the daemon to be ready", func() bool {
		response, err := probe.Get(s.addr + "/readyz")
		if err != nil {
			return false
		}
		defer response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

func (s *site) onlyOps() string {
	return fmt.Sprintf("access:\n- {name: ops, token_sha256: %s, admin: ['**']}\n", s.ops.Hash)
}

func (s *site) jobs() string {
	return fmt.Sprintf(`- {name: ci, token_sha256: %s, write: ['prod/**']}
- {name: github, write: ['prod/**'], oidc: {issuer: %q, audience: lockd, claims: {repository: acme/infra}}}
`, s.ci.Hash, s.issuer.URL)
}

// reload returns once the daemon has logged the outcome.
func (s *site) reload(config, outcome string) {
	s.t.Helper()
	before := strings.Count(s.Output(), outcome)
	rig.WriteFile(s.t, s.dir, "lockd.yaml", config)
	s.Signal(syscall.SIGHUP)
	rig.Eventually(s.t, outcome, func() bool { return strings.Count(s.Output(), outcome) > before })
}

// renewCertificate gives the daemon a new self-signed certificate, and returns the path of a copy.
func (s *site) renewCertificate(copyName string) string {
	key := rig.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(s.t)
	template := &x509.Certificate{
		NotAfter:    time.Now().Add(time.Hour),
		DNSNames:    []string{"localhost"},
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	write := func(name, kind string, der []byte) string {
		return rig.WriteFile(s.t, s.dir, name, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	certificate := rig.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(s.t)
	write("key.pem", "PRIVATE KEY", rig.Must(x509.MarshalPKCS8PrivateKey(key))(s.t))
	write("cert.pem", "CERTIFICATE", certificate)
	return write(copyName, "CERTIFICATE", certificate)
}

func (s *site) client(token string) *client.Client {
	return rig.Must(client.New(client.Options{Addr: s.addr, CACert: s.ca, Token: token}))(s.t)
}

// shell runs a script in dir, with the daemon's address and CA in its environment.
func (s *site) shell(dir, script string, env ...string) *rig.Process {
	s.t.Helper()
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = dir, append(rig.Env(s.t, "LOCKD_ADDR="+s.addr, "LOCKD_CA_CERT="+s.ca), env...)
	return rig.Start(s.t, cmd)
}

func (s *site) status(name string) lease.Status {
	s.t.Helper()
	return rig.Must(s.operatorClient.Status(s.t.Context(), name))(s.t)
}

// wantReleased checks that a name's last lease was released, and had that identity.
func (s *site) wantReleased(name, identity string) lease.Ended {
	s.t.Helper()
	history := rig.Must(s.operatorClient.History(s.t.Context(), name, lease.Page{}))(s.t).Leases
	if len(history) == 0 || history[0].End != lease.EndReleased || history[0].Identity != identity {
		s.t.Fatalf("the history of %s is %+v, want a released lease of %s", name, history, identity)
	}
	return history[0]
}
