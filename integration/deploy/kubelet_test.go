package deploy

import (
	"crypto/x509"
	"encoding/pem"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

// certificate is for 127.0.0.1, and its own authority.
type certificate struct {
	cert, key string
	client    *http.Client
}

func borrowCertificate(t *testing.T) certificate {
	t.Helper()
	server := httptest.NewTLSServer(nil)
	defer server.Close()
	key := rig.Must(x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey))(t)
	return certificate{
		cert:   string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})),
		key:    string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
		client: server.Client(),
	}
}

func freePort() string {
	_, port, _ := net.SplitHostPort(cluster.FreeAddress())
	return port
}

// kubelet stands in for the real one, which needs a container runtime. It runs a pod's containers as processes,
// with a folder for each volume and a free port in place of 7420.
type kubelet struct {
	t                   *testing.T
	pod                 pod
	port                string
	configMaps, secrets map[string]map[string]string
}

func newKubelet(t *testing.T, p pod, objects manifests, secrets map[string]map[string]string) *kubelet {
	k := &kubelet{t: t, pod: p, port: freePort(), secrets: secrets, configMaps: map[string]map[string]string{}}
	for _, o := range objects {
		if o.Kind == "ConfigMap" {
			k.configMaps[o.Metadata.Name] = o.Data
		}
	}
	return k
}

func (k *kubelet) mount(name string) string {
	dir := k.t.TempDir()
	v := k.pod.Spec.Volumes[slices.IndexFunc(k.pod.Spec.Volumes, func(v volume) bool { return v.Name == name })]
	for _, files := range []map[string]string{k.configMaps[v.ConfigMap.Name], k.secrets[v.Secret.SecretName]} {
		for file, content := range files {
			rig.WriteFile(k.t, dir, file, content)
		}
	}
	for _, item := range v.DownwardAPI.Items {
		key := strings.TrimSuffix(strings.TrimPrefix(item.FieldRef.FieldPath, "metadata.annotations['"), "']")
		rig.WriteFile(k.t, dir, item.Path, k.pod.Metadata.Annotations[key])
	}
	return dir
}

// command takes pairs of texts to replace, as for [strings.NewReplacer].
func (k *kubelet) command(c container, replacements ...string) *exec.Cmd {
	replacements = append(replacements, ":7420", ":"+k.port)
	for _, m := range c.VolumeMounts {
		replacements = append(replacements, m.MountPath, k.mount(m.Name))
	}
	local := strings.NewReplacer(replacements...).Replace
	argv := slices.Concat(c.Command, c.Args)
	if c.Command == nil {
		argv = slices.Insert(argv, 0, "lockd") // the image's entry point
	}
	for i := range argv {
		argv[i] = local(argv[i])
	}
	cmd := command(k.t, argv[0], argv[1:]...)
	cmd.Env = append(cmd.Env, "LOCKD_LISTEN=127.0.0.1:"+k.port, "LOCKD_ADDR=http://127.0.0.1:"+k.port)
	for _, from := range c.EnvFrom {
		for name, value := range k.secrets[from.SecretRef.Name] {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	for _, variable := range c.Env {
		cmd.Env = append(cmd.Env, variable.Name+"="+local(variable.Value))
	}
	if c.WorkingDir != "" {
		cmd.Dir = local(c.WorkingDir)
	}
	return cmd
}

func (k *kubelet) address(p probe) string {
	return strings.ToLower(p.HTTPGet.Scheme) + "://127.0.0.1:" + k.port
}

func (k *kubelet) passes(c container, p probe) bool {
	if p.Exec.Command != nil {
		return rig.Start(k.t, k.command(container{Command: p.Exec.Command})).ExitCode() == 0
	}
	port := c.Ports[0]
	if port.Name != p.HTTPGet.Port || !slices.Contains(c.Args, "--listen=:"+strconv.Itoa(port.ContainerPort)) {
		k.t.Fatalf("the probe's port %q is not the one that the daemon listens on", p.HTTPGet.Port)
	}
	address := k.address(p) + p.HTTPGet.Path
	request := rig.Must(http.NewRequestWithContext(k.t.Context(), http.MethodGet, address, nil))(k.t)
	request.Host = "192.0.2.1:7420" // the real one names the pod's address
	response, err := borrowCertificate(k.t).client.Do(request)
	return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
}

// run starts a container and waits until each of the probes passes.
func (k *kubelet) run(c container, probes []probe, replacements ...string) *rig.Process {
	k.t.Helper()
	process := rig.Start(k.t, k.command(c, replacements...))
	for _, p := range probes {
		rig.Eventually(k.t, "a probe to pass", func() bool {
			if process.Ended() {
				k.t.Fatalf("container %s has ended", c.Name)
			}
			return k.passes(c, p)
		})
	}
	return process
}
