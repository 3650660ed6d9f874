package kubernetes

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"reflect"
	"testing"
)

// These are the cases that need a pod, or that no real server tells apart. The others run against the real tools.
func TestWhichClusterAndUser(t *testing.T) {
	dir := t.TempDir()
	write := func(name, content string) string {
		err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	t.Setenv("KUBERNETES_SERVICE_HOST", "::1")
	t.Setenv("KUBERNETES_SERVICE_PORT", "443")
	pod, podUser := cluster{Server: "https://[::1]:443", CA: write("ca.crt", "")}, user{TokenFile: write("token", "")}
	files := []string{write("kubeconfig", `
current-context: secure
contexts:
- {name: secure, context: {cluster: secure, user: me}}
- {name: plain, context: {cluster: plain, user: me}}
clusters:
- {name: secure, cluster: {server: "https://a.test", insecure-skip-tls-verify: true, proxy-url: "http://own.test"}}
- {name: plain, cluster: {server: "http://b.test"}}
- name: signed
  cluster: {server: "https://c.test", certificate-authority-data: `+base64.StdEncoding.EncodeToString([]byte("PEM"))+`}
users:
- {name: me, user: {token: mine}}
- {name: unused, user: {auth-provider: {name: oidc}}}
`)}
	missing, me := filepath.Join(dir, "missing"), user{Token: "mine"}
	for name, c := range map[string]struct {
		access  access
		cluster cluster
		user    user
	}{
		"in_cluster_config beats a file": {access{inCluster: true, paths: files}, pod, podUser},
		"a pod needs no setting":         {access{}, pod, podUser},
		"nor do several missing files":   {access{paths: []string{missing, missing}}, pod, podUser},
		"one missing file hides the pod": {access{paths: []string{missing}, host: "d.test"},
			cluster{Server: "d.test"}, user{}},
		"a cluster's own proxy wins": {access{paths: files, insecure: true, defaultProxy: "http://default.test"},
			cluster{Server: "https://a.test", Proxy: "http://own.test", Insecure: true}, me},
		"OpenTofu follows the file": {access{paths: files, keepsInsecure: true},
			cluster{Server: "https://a.test", Proxy: "http://own.test", Insecure: true}, me},
		"no token goes over plain HTTP": {access{paths: files, context: "plain", defaultProxy: "http://default.test"},
			cluster{Server: "http://b.test", Proxy: "http://default.test"}, user{}},
		"another cluster": {access{paths: files, cluster: "signed"},
			cluster{Server: "https://c.test", CAData: "PEM"}, me},
	} {
		c.access.podDir = dir
		gotCluster, gotUser, err := c.access.resolve()
		gotCluster.Others, gotUser.Others = nil, nil
		if err != nil || !reflect.DeepEqual(gotCluster, c.cluster) || !reflect.DeepEqual(gotUser, c.user) {
			t.Errorf("%s: got %+v, %+v and %v; want %+v and %+v", name, gotCluster, gotUser, err, c.cluster, c.user)
		}
	}
}
