package backends

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/kubernetes"
)

// kubernetesObject is what the tests read of a Lease or a Secret. It is zero for one that does not exist.
type kubernetesObject struct {
	Metadata struct {
		Annotations, Labels map[string]string
		Finalizers          []string
	}
	Spec struct {
		HolderIdentity   string
		LeaseTransitions int
	}
	Data struct{ TFState []byte }
}

func leasesIn(namespace string) string {
	return "/apis/coordination.k8s.io/v1/namespaces/" + namespace + "/leases"
}

func getObject(t testing.TB, server *cluster.Kubernetes, path string) (object kubernetesObject) {
	t.Helper()
	answer := server.Call(t, http.MethodGet, path, "")
	if answer.Status == http.StatusNotFound {
		return object
	}
	err := json.Unmarshal([]byte(answer.Body), &object)
	if err != nil || answer.Status != http.StatusOK {
		t.Fatalf("GET %s: %v: %s", path, err, answer.Body)
	}
	return object
}

func kubernetesCloud(server *cluster.Kubernetes) cloud {
	return newCloud(backend{}, func(t testing.TB) cloudPlace {
		namespace := server.NewNamespace(t)
		secrets := "/api/v1/namespaces/" + namespace + "/secrets/"
		kubeconfig := rig.WriteFile(t, t.TempDir(), "kubeconfig", server.Kubeconfig("{token: "+server.Token+"}"))
		return cloudPlace{
			where: "kubernetes://" + namespace,
			state: func(stack, workspace string) backendState {
				secret := "tfstate-" + workspace + "-" + stack
				return backendState{
					block: fmt.Sprintf("backend \"kubernetes\" {\nsecret_suffix = %q\nnamespace = %q\n"+
						"labels = { team = \"a\" }\n}", stack, namespace),
					env:  []string{"KUBE_CONFIG_PATH=" + kubeconfig, "OPERATOR_TOKEN=" + server.AdminToken},
					name: "kubernetes/" + namespace + "/" + secret,
					lock: func() string {
						lease := getObject(t, server, leasesIn(namespace)+"/lock-"+secret)
						if lease.Spec.HolderIdentity == "" {
							return ""
						}
						return fmt.Sprint(lease.Spec.HolderIdentity, lease.Metadata.Annotations)
					},
					content: func() string {
						packed := getObject(t, server, secrets+secret).Data.TFState
						if packed == nil {
							return ""
						}
						return string(rig.Must(io.ReadAll(rig.Must(gzip.NewReader(bytes.NewReader(packed)))(t)))(t))
					},
				}
			},
			removeState: func(stack string) { server.Call(t, http.MethodDelete, secrets+"tfstate-default-"+stack, "") },
		}
	})
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	server := cluster.StartKubernetes(t)
	kubernetesCloud(server).test(t)
	t.Run("cell", func(t *testing.T) {
		t.Parallel()
		namespace := server.NewNamespace(t)
		celltest.Run(t, func(t *testing.T) cell.Cell {
			suffix := strings.ToLower(t.Name()[strings.LastIndex(t.Name(), "/")+1:])
			return kubernetesCell(t, server, namespace, suffix)
		})
	})
	t.Run("keeps what others put into a Lease", func(t *testing.T) {
		t.Parallel()
		testLeaseIsKeptWhole(t, server)
	})
	t.Run("a plugin's tokens expire during the run", func(t *testing.T) {
		t.Parallel()
		testPluginIsRunAgain(t, server)
	})
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run("credentials/"+tool, func(t *testing.T) {
			t.Parallel()
			testKubernetesSignIns(t, server, tool)
		})
	}
}

func kubernetesCell(t *testing.T, server *cluster.Kubernetes, namespace, suffix string) cell.Cell {
	config := fmt.Sprintf(
		`{"host": %q, "token": %q, "cluster_ca_certificate": %q, "namespace": %q, "secret_suffix": %q}`,
		server.URL, server.Token, server.Server.CertPEM, namespace, suffix)
	return rig.Must(kubernetes.Cell(driver.Request{Config: []byte(config), Workspace: "default"}))(t)
}

func testLeaseIsKeptWhole(t *testing.T, server *cluster.Kubernetes) {
	namespace := server.NewNamespace(t)
	server.Call(t, http.MethodPost, leasesIn(namespace), `
metadata: {name: lock-tfstate-default-app, labels: {a: b}, annotations: {c: d}, finalizers: [example.com/keep]}
spec: {leaseTransitions: 7}`)
	c := kubernetesCell(t, server, namespace, "app")
	rig.Must(c.Swap(t.Context(), "", cell.Content{Info: []byte(`{"ID": "mine"}`), Meta: []byte("{}")}))(t)
	found := rig.Must(c.Read(t.Context()))(t)
	err := c.Delete(t.Context(), found, found.Now)
	got := fmt.Sprint(getObject(t, server, leasesIn(namespace)+"/lock-tfstate-default-app"))
	want := "{{map[c:d] map[a:b] [example.com/keep]} { 7} {[]}}"
	if err != nil || got != want {
		t.Errorf("after a lock and an unlock: got %s and %v, want %s", got, err, want)
	}
}

func testKubernetesSignIns(t *testing.T, server *cluster.Kubernetes, tool string) {
	s := newSite(t).using(tool)
	s.initialise(kubernetesCloud(server).newState(t))
	encode := func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }
	s.Write("k/token", server.Token+"\n")
	s.Write("k/key", server.Client.KeyPEM)
	s.Write("k/plugin", `#!/bin/sh
case $KUBERNETES_EXEC_INFO in *'"server":"https://'*) ;; *) exit 1 ;; esac
printf '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": %s}' \
	"$(cat "$1/$STATUS")"`)
	s.Write("k/token.json", fmt.Sprintf(`{"token": %q}`, server.Token))
	s.Write("k/certificate.json", fmt.Sprintf(`{"clientCertificateData": %q, "clientKeyData": %q}`,
		server.Client.CertPEM, server.Client.KeyPEM))
	plugin := `{exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, args: [k],
  interactiveMode: Never, provideClusterInfo: true, env: [{name: STATUS, value: %s}]}}`
	for name, user := range map[string]string{
		"wrong":              "{token: wrong}",
		"file":               "{tokenFile: token}",
		"certificate":        "{client-certificate-data: " + encode(server.Client.CertPEM) + ", client-key: key}",
		"token-plugin":       fmt.Sprintf(plugin, "token.json"),
		"certificate-plugin": fmt.Sprintf(plugin, "certificate.json"),
		"actor":              "{token: " + server.ActorToken + ", as: " + cluster.KubernetesUser + "}",
		"provider":           "{auth-provider: {name: oidc}}",
	} {
		s.Write("k/"+name, server.Kubeconfig(user))
	}
	s.Write("k/first", "\ufeffusers:\r\n- name: test\r\n  user: {tokenFile: token}\r\n")
	s.Write("k/other", `{"users": [{"name": "other", "user": {"tokenFile": "token"}}]}`)
	s.env = append(s.env, "TOKEN="+server.Token, "URL="+server.URL, "CA="+server.Server.CertPEM)

	testSignIns(t, s, func(string) {}, []signIn{
		{name: "a token's file beats the setting", env: "KUBE_CONFIG_PATH=k/file KUBE_TOKEN=wrong"},
		{name: "the setting beats a kubeconfig's token", env: "KUBE_CONFIG_PATH=k/wrong KUBE_TOKEN=$TOKEN"},
		{name: "a certificate", env: "HOME=$SITE KUBE_CONFIG_PATH='~/k/certificate'"},
		{name: "a plugin's token", env: "KUBE_CONFIG_PATH=k/token-plugin"},
		{name: "a plugin's certificate", env: "KUBE_CONFIG_PATH=k/certificate-plugin"},
		{name: "impersonation", env: "KUBE_CONFIG_PATH=k/actor"},
		{name: "the first file wins", env: "KUBE_CONFIG_PATH= KUBE_CONFIG_PATHS=k/missing:k/first:k/wrong"},
		{name: "another user", env: "KUBE_CONFIG_PATH= KUBE_CONFIG_PATHS=k/wrong:k/other KUBE_CTX_AUTH_INFO=other"},
		{name: "settings alone",
			env: `KUBE_CONFIG_PATH=k/missing KUBE_HOST=$URL KUBE_TOKEN=$TOKEN KUBE_CLUSTER_CA_CERT_DATA="$CA"`},
	})
	s.sh("KUBE_CONFIG_PATH=k/provider lockd run --strict -- "+plan).Expect(125, "auth-provider")
	s.sh("KUBE_CONFIG_PATH=k/wrong lockd run -- "+plan).Expect(1, "Kubernetes answered 401")
}

func testPluginIsRunAgain(t *testing.T, server *cluster.Kubernetes) {
	s, state := newSite(t).using("terraform"), kubernetesCloud(server).newState(t)
	s.initialise(state)
	s.Write("plugin", `#!/bin/sh
echo >> "$SITE/asked"
echo '{"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
  "status": {"token": "`+server.Token+`", "expirationTimestamp": "2000-01-01T00:00:00Z"}}'`)
	s.env = append(s.env, "KUBE_CONFIG_PATH="+s.Write("kubeconfig", server.Kubeconfig(
		"{exec: {apiVersion: client.authentication.k8s.io/v1, command: ./plugin, interactiveMode: Never}}")))
	p := s.atGate("run", fmt.Sprintf("exec lockd run --strict --ttl %s -- %s", *shortTTL, apply))
	s.Write("asked", "")
	for range 3 {
		awaitRenewal(t, state, time.Minute)
	}
	asked := len(rig.Must(os.ReadFile(s.Path("asked")))(t))
	if asked < 2 {
		t.Errorf("three renewals ran the plugin %d times, though each of its tokens had expired", asked)
	}
	s.OpenGate("run")
	p.Expect(0, "1 added")
	expectUnlocked(s, state)
}

func BenchmarkRecoveryKubernetes(b *testing.B) {
	measureRecovery(b, kubernetesCloud(cluster.StartKubernetes(b)).backend)
}
