package deploy

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// everyValue sets all that the defaults leave empty.
const everyValue = `
image: {repository: example.com/lockd, tag: "1.10"}
imagePullSecrets: [{name: pull}]
replicaCount: 3
config:
  policies: [{match: "prod/**", ttl: 5m}]
  access: [{name: ci, token_sha256: "1234567890123456789012345678901234567890123456789012345678901234", write: ["**"]}]
store:
  url: "etcd://a,b,c/lockd"
  credentialsSecret: user
  caSecret: ca
  clientCertSecret: client
  stateQuotaMiB: 1000000
tls: {secretName: tls}
service: {type: LoadBalancer, port: 443, annotations: {a: b}}
podDisruptionBudget: {maxUnavailable: 34%}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
serviceAccountName: lockd
priorityClassName: system-cluster-critical
podAnnotations: {a: b}
podLabels: {team: "1", app.kubernetes.io/name: other}
nodeSelector: {pool: system}
tolerations: [{operator: Exists}]
affinity: {nodeAffinity: {}}
topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
extraEnv: [{name: A, value: b}]
extraVolumes: [{name: extra, emptyDir: {}}]
extraVolumeMounts: [{name: extra, mountPath: /extra}]
`

func TestChartRefuses(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"replicaCount: 2":                          "needs a shared store",
		"store: {caSecret: ca}":                    "store.url is empty",
		"store: {url: /data}":                      "url",
		"store: {url: 'etcd://user:pass@etcd'}":    "url",
		"replicas: 2":                              "replicas",
		"config: {acess: []}":                      "acess",
		"livenessProbe: {timeoutSeconds: 0}":       "timeoutSeconds",
		"livenessProbe: {timeoutSeconds: null}":    "timeoutSeconds",
		"readinessProbe: {failureTreshold: 3}":     "failureTreshold",
		"persistence: {size: 10}":                  "size",
		"image: {repository: lockd, digest: abcd}": "digest",
	} {
		helm(t, "template", values).Expect(1, want)
	}
}

func TestProbesComeFromValues(t *testing.T) {
	t.Parallel()
	c := render(t, `
startupProbe: {initialDelaySeconds: 1, periodSeconds: 2, timeoutSeconds: 3, failureThreshold: 4}
livenessProbe: {initialDelaySeconds: 5, periodSeconds: 6, timeoutSeconds: 7, failureThreshold: 8}
readinessProbe: {initialDelaySeconds: 9, periodSeconds: 10, timeoutSeconds: 11, failureThreshold: 12}
`).pod(t, "Deployment").Spec.Containers[0]
	got := []timing{c.StartupProbe.timing, c.LivenessProbe.timing, c.ReadinessProbe.timing}
	want := []timing{{1, 2, 3, 4}, {5, 6, 7, 8}, {9, 10, 11, 12}}
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestStateQuotaLeavesRoomOnTheVolume(t *testing.T) {
	t.Parallel()
	for values, want := range map[string]string{
		"":                                   "5120",
		"persistence: {size: 500Mi}":         "250",
		"persistence: {size: 2Ti}":           "1048576",
		"persistence: {existingClaim: mine}": "0",
		"store: {url: 'etcd://etcd'}":        "0",
		"store: {stateQuotaMiB: 2000000}":    "2000000",
	} {
		args := render(t, values).pod(t, "Deployment").Spec.Containers[0].Args
		if !slices.Contains(args, "--state-quota="+want) {
			t.Errorf("%q: got %q, want a quota of %s", values, args, want)
		}
	}
}

// GitOps renders again at every sync, and restarts the daemon if anything differs.
func TestRenderingTwiceGivesTheSame(t *testing.T) {
	t.Parallel()
	first, second := helm(t, "template", "").Expect(0), helm(t, "template", "").Expect(0)
	if first != second {
		t.Errorf("first:\n%s\nsecond:\n%s", first, second)
	}
}

func TestServiceMonitorLeadsToTheDaemon(t *testing.T) {
	t.Parallel()
	all := render(t, everyValue, "--is-upgrade")
	monitor, service, daemon := all.find(t, "ServiceMonitor"), all.find(t, "Service"), all.pod(t, "Deployment")
	selects := func(selector, labels map[string]string) bool {
		both := map[string]string{}
		maps.Copy(both, labels)
		maps.Copy(both, selector)
		return len(selector) > 0 && maps.Equal(both, labels)
	}
	ofMonitor := decode[struct{ MatchLabels map[string]string }](t, string(monitor.Spec.Selector)).MatchLabels
	ofService := decode[map[string]string](t, string(service.Spec.Selector))
	endpoint, port := monitor.Spec.Endpoints[0], service.Spec.Ports[0]
	for claim, holds := range map[string]bool{
		"it selects the Service":            selects(ofMonitor, service.Metadata.Labels),
		"the Service selects the daemon":    selects(ofService, daemon.Metadata.Labels),
		"the Service skips the upgrade Job": !selects(ofService, all.pod(t, "Job").Metadata.Labels),
		"the ports lead to one another": endpoint.Port == port.Name &&
			port.TargetPort == daemon.Spec.Containers[0].Ports[0].Name,
		"it uses TLS":                      endpoint.Scheme == "https",
		"the job is the one in the alerts": service.Metadata.Labels[monitor.Spec.JobLabel] == "lockd",
	} {
		if !holds {
			t.Errorf("not true: %s", claim)
		}
	}
}

// release is the chart's daemon, running.
type release struct {
	*kubelet
	daemon container
}

func runRelease(t *testing.T, values string, secrets map[string]map[string]string) release {
	t.Helper()
	all := render(t, values)
	p := all.pod(t, "Deployment")
	r := release{newKubelet(t, p, all, secrets), p.Spec.Containers[0]}
	r.run(r.daemon, []probe{r.daemon.StartupProbe, r.daemon.LivenessProbe, r.daemon.ReadinessProbe})
	return r
}

func (r release) lockd(token string, args ...string) *rig.Process {
	cmd := command(r.t, "lockd", args...)
	cmd.Env = append(cmd.Env, "LOCKD_ADDR="+r.address(r.daemon.ReadinessProbe), "LOCKD_TOKEN="+token,
		"LOCKD_CA_CERT="+rig.WriteFile(r.t, cmd.Dir, "ca.crt", borrowCertificate(r.t).cert))
	return rig.Start(r.t, cmd)
}

func TestDefaultsStartAndLetNobodyIn(t *testing.T) {
	t.Parallel()
	for _, values := range []string{"", "config: {access: null}"} {
		r := runRelease(t, values, nil)
		r.lockd("", "status").Expect(1, "LOCKD_TOKEN")
		r.lockd("a-guess", "status").Expect(1, "not one that this daemon knows")
	}
}

// storeSecrets sorts the variables of a secure cluster into the chart's three Secrets.
func storeSecrets(t *testing.T, env map[string]string) map[string]map[string]string {
	secrets := map[string]map[string]string{"user": {}, "ca": {}, "client": {}}
	for name, value := range env {
		switch name {
		case "ETCDCTL_CACERT", "CONSUL_CACERT":
			secrets["ca"]["ca.crt"] = read(t, value)
		case "ETCDCTL_CERT", "CONSUL_CLIENT_CERT":
			secrets["client"]["tls.crt"] = read(t, value)
		case "ETCDCTL_KEY", "CONSUL_CLIENT_KEY":
			secrets["client"]["tls.key"] = read(t, value)
		case "ETCDCTL_USER", "ETCDCTL_PASSWORD", "CONSUL_HTTP_TOKEN":
			secrets["user"][name] = value
		}
	}
	return secrets
}

func TestReleaseServesWithTLSOnEveryStore(t *testing.T) {
	t.Parallel()
	for _, kind := range []cluster.Kind{"embedded", cluster.Etcd, cluster.Consul} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			made := decode[struct {
				Token string
				Hash  string `json:"token_sha256"`
			}](t, start(t, "lockd", "token", "ci", "--json").Expect(0))
			values := fmt.Sprintf(`
tls: {secretName: tls}
config:
  policies: [{match: "prod/**", ttl: 7m}]
  access: [{name: ci, token_sha256: %q, write: ["prod/**"]}]
`, made.Hash)
			secrets := map[string]map[string]string{}
			var store *cluster.Cluster
			if kind != "embedded" {
				store = cluster.Start(t, kind, cluster.Options{Secure: true})
				secrets = storeSecrets(t, store.Env())
				values += fmt.Sprintf("store: {url: %q, credentialsSecret: user, caSecret: ca, "+
					"clientCertSecret: client}",
					store.Spec("lockd"))
			}
			served := borrowCertificate(t)
			secrets["tls"] = map[string]string{"tls.crt": served.cert, "tls.key": served.key}

			r := runRelease(t, values, secrets)
			r.lockd(made.Token, "policy", "prod/network").Expect(0, "7m")
			r.lockd(made.Token, "hold", "prod/network", "--for", "1h", "--reason", "a freeze").Expect(0)
			if store == nil {
				return
			}
			runRelease(t, values, secrets).lockd(made.Token, "status", "prod/network").Expect(0, "a freeze")
			store.Nodes[0].Kill()
			ready, alive := r.passes(r.daemon, r.daemon.ReadinessProbe), r.passes(r.daemon, r.daemon.LivenessProbe)
			if ready || !alive {
				t.Errorf("with its store down, the pod is ready: %t, alive: %t; want alive only", ready, alive)
			}
		})
	}
}

func TestUpgradeCheckStopsABadConfiguration(t *testing.T) {
	t.Parallel()
	check := func(values string) *rig.Process {
		job := render(t, values, "--is-upgrade").pod(t, "Job")
		return newKubelet(t, job, nil, nil).run(job.Spec.Containers[0], nil)
	}
	check("").Expect(0, "1 file checked")
	check(everyValue).Expect(0, "1 file checked")
	check("config: {policies: [{match: '**', timout: 5m}]}").Expect(2, `did you mean "timeout"`)
	check("config: {access: [{name: ci, token_sha256: short, read: ['**']}]}").Expect(2, "token_sha256")
}
