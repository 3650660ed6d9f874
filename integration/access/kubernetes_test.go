package access

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// kubernetes is a real API server that has its own CA, and shows its keys only to a service account.
type kubernetes struct {
	t                   *testing.T
	addr, caFile, admin string
}

func startKubernetes(t *testing.T) kubernetes {
	dir, listen := t.TempDir(), cluster.FreeAddress()
	_, port, _ := net.SplitHostPort(listen)
	k := kubernetes{t, "https://" + listen, filepath.Join(dir, "apiserver.crt"), rand.Text()}
	signer := rig.Must(x509.MarshalECPrivateKey(rig.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)))(t)
	encoded := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: signer})
	key := rig.WriteFile(t, dir, "signer", string(encoded))
	etcd := cluster.Start(t, cluster.Etcd, cluster.Options{})
	cmd := exec.Command(programs.Find(t, "kube-apiserver"), "--etcd-servers=http://"+etcd.Endpoints()[0],
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port, "--cert-dir="+dir,
		"--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.0.0.0/24", "--authorization-mode=RBAC",
		"--token-auth-file="+rig.WriteFile(t, dir, "tokens", k.admin+",admin,1,system:masters\n"),
		"--service-account-issuer="+k.addr,
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key)
	cmd.Env = rig.Env(t)
	server := rig.Start(t, cmd)
	rig.Eventually(t, "kube-apiserver", func() bool {
		if server.Ended() {
			t.Fatal("kube-apiserver has ended")
		}
		const binding = "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/system:service-account-issuer-discovery"
		_, ok := k.call(http.MethodGet, binding, "")
		return ok
	})
	return k
}

// call returns the token in the answer, if it has one.
func (k kubernetes) call(method, path, body string) (token string, ok bool) {
	roots := x509.NewCertPool()
	authority, _ := os.ReadFile(k.caFile) // until the server has written it, the call fails
	roots.AppendCertsFromPEM(authority)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	request := rig.Must(http.NewRequestWithContext(k.t.Context(), method, k.addr+path, strings.NewReader(body)))(k.t)
	request.Header.Set("Authorization", "Bearer "+k.admin)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := transport.RoundTrip(request)
	if err != nil {
		return "", false
	}
	defer response.Body.Close()
	var answer struct{ Status struct{ Token string } }
	err = json.NewDecoder(response.Body).Decode(&answer)
	return answer.Status.Token, err == nil && response.StatusCode/100 == 2
}

// account makes a service account in a new namespace, and returns a token of it.
func (k kubernetes) account(namespace, audiences string) string {
	accounts := "/api/v1/namespaces/" + namespace + "/serviceaccounts"
	k.call(http.MethodPost, "/api/v1/namespaces", "metadata: {name: "+namespace+"}")
	k.call(http.MethodPost, accounts, "metadata: {name: runner}")
	token, ok := k.call(http.MethodPost, accounts+"/runner/token", "spec: {audiences: "+audiences+"}")
	if !ok {
		k.t.Fatalf("there is no token for %s", namespace)
	}
	return token
}

func TestKubernetesServiceAccounts(t *testing.T) {
	t.Parallel()
	k := startKubernetes(t)
	tokenFile := rig.WriteFile(t, t.TempDir(), "token", k.account("lockd", "[]")+"\n")
	ours, theirs := k.account("ci", "[lockd]"), k.account("ci-other", "[lockd]")
	files := fmt.Sprintf("ca_file: %q, token_file: %q", k.caFile, tokenFile)
	entry := func(settings string) rig.DaemonOptions {
		const text = "access:\n- {name: pods, write: ['prod/**'], oidc: {issuer: %q, audience: lockd, %s,\n" +
			"   claims: {sub: 'system:serviceaccount:ci:*'}}}\n"
		return rig.DaemonOptions{Config: fmt.Sprintf(text, k.addr, settings)}
	}
	for _, settings := range []string{files, files + ", jwks_url: " + k.addr + "/openid/v1/jwks"} {
		d := rig.StartDaemon(t, entry(settings))
		d.Lockd("run", "prod/a", "--token", ours, "--", "true").Expect(0)
		d.Lockd("status", "prod/a", "--token", theirs).Expect(1, "no access entry matches")
	}
	anonymous := rig.StartDaemon(t, entry(fmt.Sprintf("ca_file: %q", k.caFile)))
	request := rig.Must(http.NewRequest(http.MethodGet, anonymous.Addr+"/v1/access", nil))(t)
	request.Header.Set("Authorization", "Bearer "+ours)
	rig.Do(t, request)
	anonymous.AwaitOutput("403 Forbidden")
	rig.LaunchDaemon(t, entry("ca_file: missing.pem")).Expect(1, "the access entry pods: ca_file", "missing.pem")
}
