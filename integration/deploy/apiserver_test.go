package deploy

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// apiServer is a real kube-apiserver with no nodes. Its namespace "restricted" enforces that Pod Security level.
type apiServer struct {
	addr, token, kubeconfig string
	client                  *http.Client
}

// The Prometheus operator's own definition is not at hand, so this one has no schema.
const serviceMonitorDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: servicemonitors.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: ServiceMonitor, plural: servicemonitors}
  versions:
    - name: v1
      served: true
      storage: true
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`

func startAPIServer(t *testing.T) *apiServer {
	t.Helper()
	etcd := cluster.Start(t, cluster.Etcd, cluster.Options{})
	served, dir, port := borrowCertificate(t), t.TempDir(), freePort()
	s := &apiServer{addr: "https://127.0.0.1:" + port, token: rand.Text(), client: served.client}
	cert, key := rig.WriteFile(t, dir, "cert", served.cert), rig.WriteFile(t, dir, "key", served.key)
	process := start(t, "kube-apiserver", "--etcd-servers=http://"+etcd.Endpoints()[0],
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port="+port,
		"--endpoint-reconciler-type=none",
		"--tls-cert-file="+cert, "--tls-private-key-file="+key,
		"--token-auth-file="+rig.WriteFile(t, dir, "tokens", s.token+",admin,1,system:masters\n"),
		"--service-account-issuer="+s.addr,
		"--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--service-cluster-ip-range=10.0.0.0/24", "--disable-admission-plugins=ServiceAccount")
	await := func(path string) {
		rig.Eventually(t, path, func() bool {
			if process.Ended() {
				t.Fatal("kube-apiserver has ended")
			}
			status, _ := s.call(t, http.MethodGet, path, "")
			return status == http.StatusOK
		})
	}
	await("/livez")
	await("/api/v1/namespaces/default")
	await("/apis/scheduling.k8s.io/v1/priorityclasses/system-cluster-critical")
	s.expect(t, http.StatusCreated, http.MethodPost, "/api/v1/namespaces",
		"metadata: {name: restricted, labels: {pod-security.kubernetes.io/enforce: restricted}}")
	s.expect(t, http.StatusCreated, http.MethodPost, "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
		serviceMonitorDefinition)
	await("/apis/monitoring.coreos.com/v1/servicemonitors")
	s.kubeconfig = rig.WriteFile(t, dir, "kubeconfig", fmt.Sprintf(`
current-context: test
contexts: [{name: test, context: {cluster: test, user: test, namespace: restricted}}]
clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}]
users: [{name: test, user: {token: %q}}]
`, s.addr, cert, s.token))
	return s
}

func (s *apiServer) call(t *testing.T, method, path, body string) (int, string) {
	request := rig.Must(http.NewRequestWithContext(t.Context(), method, s.addr+path, strings.NewReader(body)))(t)
	request.Header.Set("Authorization", "Bearer "+s.token)
	request.Header.Set("Content-Type", "application/yaml")
	response, err := s.client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	return response.StatusCode, string(rig.Must(io.ReadAll(response.Body))(t))
}

func (s *apiServer) expect(t *testing.T, want int, method, path, body string) string {
	t.Helper()
	got, answer := s.call(t, method, path, body)
	if got != want {
		t.Fatalf("%s %s: got %d, want %d: %s\n%s", method, path, got, want, answer, body)
	}
	return answer
}

// submit has a manifest checked strictly and admitted, but not stored.
func (s *apiServer) submit(t *testing.T, want int, namespace, manifest string) {
	t.Helper()
	o := decode[object](t, manifest)
	group := "/apis/" + o.APIVersion
	if o.APIVersion == "v1" {
		group = "/api/v1"
	}
	path := fmt.Sprintf("%s/namespaces/%s/%ss?dryRun=All&fieldValidation=Strict",
		group, namespace, strings.ToLower(o.Kind))
	s.expect(t, want, http.MethodPost, path, manifest)
}

func TestKubernetes(t *testing.T) {
	t.Parallel()
	s := startAPIServer(t)
	for name, values := range map[string]string{
		"defaults":    "",
		"every value": everyValue,
		"Consul": "{replicaCount: 2, store: {url: 'consul://consul', caSecret: ca}, " +
			"serviceMonitor: {enabled: true}}",
		"own volume": "{persistence: {existingClaim: mine}, podDisruptionBudget: {maxUnavailable: 0}, " +
			"image: {digest: 'sha256:" + strings.Repeat("0", 64) + "'}}",
	} {
		t.Run("accepts the chart with "+name, func(t *testing.T) {
			for _, o := range render(t, values, "--is-upgrade") {
				s.submit(t, http.StatusCreated, "restricted", o.text)
				if o.Spec.Template != nil {
					s.submit(t, http.StatusCreated, "restricted", asPod(t, o.Spec.Template))
					expectCleanLint(t, o.text)
				}
			}
		})
	}
	t.Run("accepts the examples", func(t *testing.T) {
		s.submit(t, http.StatusCreated, "restricted", read(t, deployPath("sidecar/job.yaml")))
		for _, manifest := range examplePods(t) {
			s.submit(t, http.StatusCreated, "default", manifest)
		}
		s.submit(t, http.StatusCreated, "restricted", examplePods(t)["job.yaml"])
	})
	t.Run("would refuse a root pod or an unknown field", func(t *testing.T) {
		root := render(t, "podSecurityContext: {runAsUser: 0}").find(t, "Deployment")
		s.submit(t, http.StatusForbidden, "restricted", asPod(t, root.Spec.Template))
		misspelt := render(t, "resources: {request: {}}").find(t, "Deployment").text
		s.submit(t, http.StatusBadRequest, "restricted", misspelt)
	})
	t.Run("installs, upgrades and uninstalls", s.testLifecycle)
}

func (s *apiServer) testLifecycle(t *testing.T) {
	upgrade := func(values, note string) object {
		// With no kubelet, the upgrade's Job would never end.
		helm(t, "upgrade", values, "--install", "--no-hooks", "--kubeconfig", s.kubeconfig).Expect(0, note)
		path := "/apis/apps/v1/namespaces/restricted/deployments/lockd"
		deployment := s.expect(t, http.StatusOK, http.MethodGet, path, "")
		return decode[object](t, deployment)
	}
	first := upgrade("", "Nobody can get in yet")
	if first.Spec.Strategy.Type != "Recreate" {
		t.Errorf("on the embedded store the strategy is %s, so the new pod would wait for ever for the old one's file",
			first.Spec.Strategy.Type)
	}
	same := upgrade("", "deployed")
	if string(same.Spec.Template) != string(first.Spec.Template) {
		t.Error("an upgrade that changes nothing restarts the daemon")
	}
	changed := upgrade("config: {policies: [{match: '**', ttl: 5m}]}", "deployed")
	if string(changed.Spec.Template) == string(first.Spec.Template) {
		t.Error("a new configuration does not restart the daemon")
	}
	shared := upgrade(everyValue, "https://lockd.restricted.svc:443")
	if shared.Spec.Replicas != 3 || shared.Spec.Strategy.Type != "RollingUpdate" {
		t.Errorf("on etcd: got %d replicas and %s, want 3 and RollingUpdate",
			shared.Spec.Replicas, shared.Spec.Strategy.Type)
	}
	upgrade("", "deployed")
	start(t, "helm", "uninstall", "lockd", "--kubeconfig", s.kubeconfig).Expect(0)
	// A claim that was deleted would still be listed, held back by its finalizer.
	claim := s.expect(t, http.StatusOK, http.MethodGet,
		"/api/v1/namespaces/restricted/persistentvolumeclaims/lockd", "")
	if strings.Contains(claim, "deletionTimestamp") {
		t.Error("the volume with every state on it was deleted")
	}
	upgrade("", "deployed")
}
