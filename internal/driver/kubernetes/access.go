package kubernetes

import (
	"cmp"
	"errors"
	"net"
	"os"
	"path/filepath"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

const serviceAccountDir = "/var/run/secrets/kubernetes.io/serviceaccount"

// access is the backend's settings for reaching its cluster.
type access struct {
	inCluster bool
	// dir is where the tool runs, and podDir where a pod has its service account.
	dir, podDir string
	// paths are those of kubeconfig files.
	paths []string
	// context, user and cluster choose among the entries of those files.
	context, user, cluster string
	// defaultProxy is for a cluster's entry that names none.
	defaultProxy string

	// What follows beats what the files or the pod give.
	host, username, password, token string
	ca, certificate, key            string
	insecure                        bool
	// keepsInsecure holds for OpenTofu. Whether Terraform follows a kubeconfig in that depends on its version.
	keepsInsecure bool
}

// readAccess leaves out the exec block, so that it is named as a setting that lockd cannot honour.
func readAccess(block *settings.Block, r driver.Request) access {
	block.Ignore("load_config_file") // as both tools do
	a := access{
		inCluster:     block.Bool("in_cluster_config", "KUBE_IN_CLUSTER_CONFIG", false),
		dir:           r.Dir,
		podDir:        serviceAccountDir,
		context:       block.String("config_context", "KUBE_CTX"),
		user:          block.String("config_context_auth_info", "KUBE_CTX_AUTH_INFO"),
		cluster:       block.String("config_context_cluster", "KUBE_CTX_CLUSTER"),
		host:          block.String("host", "KUBE_HOST"),
		username:      block.String("username", "KUBE_USER"),
		password:      block.String("password", "KUBE_PASSWORD"),
		token:         block.String("token", "KUBE_TOKEN"),
		ca:            block.String("cluster_ca_certificate", "KUBE_CLUSTER_CA_CERT_DATA"),
		certificate:   block.String("client_certificate", "KUBE_CLIENT_CERT_DATA"),
		key:           block.String("client_key", "KUBE_CLIENT_KEY_DATA"),
		insecure:      block.Bool("insecure", "KUBE_INSECURE", false),
		keepsInsecure: r.OpenTofu,
	}
	if !r.OpenTofu {
		a.defaultProxy = block.String("proxy_url", "KUBE_PROXY_URL")
	}
	path, paths := block.String("config_path", "KUBE_CONFIG_PATH"), block.List("config_paths")
	switch {
	case path != "":
		paths = []string{path}
	case paths == nil, r.OpenTofu && len(paths) == 0:
		paths = filepath.SplitList(os.Getenv("KUBE_CONFIG_PATHS"))
	}
	for _, path := range paths {
		a.paths = append(a.paths, settings.Expand(r.Dir, path))
	}
	return a
}

// resolve returns the cluster and the user as the tool's Kubernetes library would have them.
func (a access) resolve() (cluster, user, error) {
	c, u, err := a.base()
	if err != nil {
		return c, u, err
	}
	c.Server = cmp.Or(a.host, c.Server)
	if c.Insecure && !a.insecure && !a.keepsInsecure {
		return c, u, errors.New("lockd cannot honour the kubeconfig's insecure-skip-tls-verify without insecure")
	}
	c.Insecure = c.Insecure || a.insecure
	c.CAData = cmp.Or(base64Text(a.ca), c.CAData)
	u.CertificateData = cmp.Or(base64Text(a.certificate), u.CertificateData)
	u.KeyData = cmp.Or(base64Text(a.key), u.KeyData)
	u.Username, u.Password = cmp.Or(a.username, u.Username), cmp.Or(a.password, u.Password)
	u.Token = cmp.Or(a.token, u.Token)
	if c.Server == "" {
		return c, u, errors.New("none of host, config_path, config_paths and in_cluster_config leads to a cluster")
	}
	return c, u, nil
}

func (a access) base() (cluster, user, error) {
	podCluster, podUser, inPod := a.pod()
	if a.inCluster && !inPod {
		return cluster{}, user{}, errors.New("in_cluster_config is set, but this is no pod with a service account")
	}
	if a.inCluster {
		return podCluster, podUser, nil
	}
	if len(a.paths) == 1 && isMissing(a.paths[0]) {
		return cluster{}, user{}, nil
	}
	config, err := loadKubeconfig(a.paths)
	if err != nil {
		return cluster{}, user{}, err
	}
	c, u, err := config.choose(a.context, a.cluster, a.user)
	if err != nil {
		return c, u, err
	}
	if c.Server == "" && inPod {
		return podCluster, podUser, nil
	}
	c.Proxy = cmp.Or(c.Proxy, a.defaultProxy)
	if !isTLS(c.Server) {
		// The library sends a kubeconfig's credentials over TLS alone.
		return cluster{Server: c.Server, Proxy: c.Proxy}, user{As: u.As, AsUID: u.AsUID, AsGroups: u.AsGroups}, nil
	}
	return c, u, nil
}

func (a access) pod() (cluster, user, bool) {
	host, port := os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT")
	c := cluster{Server: "https://" + net.JoinHostPort(host, port)}
	ca := filepath.Join(a.podDir, "ca.crt")
	if !isMissing(ca) {
		c.CA = ca
	}
	u := user{TokenFile: filepath.Join(a.podDir, "token")}
	return c, u, host != "" && port != "" && !isMissing(u.TokenFile)
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return errors.Is(err, os.ErrNotExist)
}
