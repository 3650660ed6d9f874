package cluster

import (
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
)

// KubernetesUser has, in each namespace of [Kubernetes.NewNamespace], only the rights that Terraform needs.
const KubernetesUser = "deployer"

// Kubernetes is a real kube-apiserver with RBAC, and no nodes.
type Kubernetes struct {
	*Node
	URL string
	// Server is the server's certificate, and Client one that stands for [KubernetesUser], as Token does.
	Server, Client    KeyPair
	Token, AdminToken string
	// ActorToken has no right but to impersonate.
	ActorToken string

	http *http.Client
}

// StartKubernetes skips the test if a program is missing; see programs.Find.
func StartKubernetes(t testing.TB) *Kubernetes {
	t.Helper()
	program, etcd := programs.Find(t, "kube-apiserver"), Start(t, Etcd, Options{})
	k := &Kubernetes{
		Server: selfSigned(t, &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}),
		Client: ClientKeyPair(t, KubernetesUser), Token: rand.Text(), AdminToken: rand.Text(), ActorToken: rand.Text(),
	}
	k.Node = StartServer(t, "kube-apiserver", func(endpoint, dir string) []string {
		host, port, _ := net.SplitHostPort(endpoint)
		tokens := filepath.Join(dir, "tokens")
		must(t, os.WriteFile(tokens, fmt.Appendf(nil, "%s,admin,1,system:masters\n%s,%s,2\n%s,actor,3\n",
			k.AdminToken, k.Token, KubernetesUser, k.ActorToken), 0o600))
		return []string{
			program, "--etcd-servers=http://" + etcd.Endpoints()[0], "--authorization-mode=RBAC",
			"--bind-address=" + host, "--advertise-address=" + host, "--secure-port=" + port,
			"--tls-cert-file=" + k.Server.CertFile, "--tls-private-key-file=" + k.Server.KeyFile,
			"--token-auth-file=" + tokens, "--client-ca-file=" + k.Client.CertFile,
			"--service-account-issuer=https://" + endpoint, "--service-account-key-file=" + k.Server.KeyFile,
			"--service-account-signing-key-file=" + k.Server.KeyFile, "--service-cluster-ip-range=10.0.0.0/24",
			"--endpoint-reconciler-type=none", "--enable-priority-and-fairness=false",
		}
	})
	k.URL = "https://" + k.Endpoint
	k.http = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: k.Server.roots()}}}
	await(t, "kube-apiserver", func() error {
		response, err := k.http.Do(k.request(t, http.MethodGet, "/api/v1/namespaces/default", ""))
		if err != nil {
			return err
		}
		response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return errors.New(response.Status)
		}
		return nil
	})
	k.create(t, rbacPath+"/clusterroles", `{metadata: {name: actor},
  rules: [{apiGroups: [""], resources: [users], verbs: [impersonate]}]}`)
	k.create(t, rbacPath+"/clusterrolebindings", `{metadata: {name: actor},
  roleRef: {kind: ClusterRole, name: actor}, subjects: [{kind: User, name: actor}]}`)
	k.create(t, rbacPath+"/clusterroles", `{metadata: {name: terraform}, rules: [
  {apiGroups: [""], resources: [secrets], verbs: [get, list, create, update, delete]},
  {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update, delete]}]}`)
	return k
}

const rbacPath = "/apis/rbac.authorization.k8s.io/v1"

// NewNamespace returns once [KubernetesUser] can use it.
func (k *Kubernetes) NewNamespace(t testing.TB) string {
	t.Helper()
	name := randomName("n")
	k.create(t, "/api/v1/namespaces", "metadata: {name: "+name+"}")
	k.create(t, rbacPath+"/namespaces/"+name+"/rolebindings", `{metadata: {name: terraform},
  roleRef: {kind: ClusterRole, name: terraform}, subjects: [{kind: User, name: `+KubernetesUser+`}]}`)
	await(t, "the role", func() error {
		request := k.request(t, http.MethodGet, "/api/v1/namespaces/"+name+"/secrets", "")
		request.Header.Set("Authorization", "Bearer "+k.Token)
		answer := call(t, k.http, request)
		if answer.Status != http.StatusOK {
			return errors.New(answer.Body)
		}
		return nil
	})
	return name
}

// Kubeconfig returns a kubeconfig for this server. The user is given as YAML on one line.
func (k *Kubernetes) Kubeconfig(user string) string {
	return fmt.Sprintf(`apiVersion: v1
kind: Config
current-context: test
contexts: [{name: test, context: {cluster: test, user: test}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: %s}]
`, k.URL, k.Server.CertFile, user)
}

// Call makes a request with every right. The body is YAML.
func (k *Kubernetes) Call(t testing.TB, method, path, body string) Answer {
	t.Helper()
	return call(t, k.http, k.request(t, method, path, body))
}

func (k *Kubernetes) create(t testing.TB, path, body string) {
	t.Helper()
	k.Call(t, http.MethodPost, path, "---\n"+body).expect(t, http.StatusCreated)
}

func (k *Kubernetes) request(t testing.TB, method, path, body string) *http.Request {
	request := newRequest(t, method, k.URL+path, body)
	request.Header.Set("Authorization", "Bearer "+k.AdminToken)
	request.Header.Set("Content-Type", "application/yaml")
	return request
}
