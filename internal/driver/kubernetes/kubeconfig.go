package kubernetes

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v4"

	"github.com/lockd/lockd/internal/driver/internal/settings"
)

// kubeconfig is one file or several. Of two entries with one name, the first counts.
type kubeconfig struct {
	CurrentContext string  `yaml:"current-context"`
	Contexts       []entry `yaml:"contexts"`
	Clusters       []entry `yaml:"clusters"`
	Users          []entry `yaml:"users"`
}

// entry has the one part that belongs to its list.
type entry struct {
	Name    string `yaml:"name"`
	Context struct {
		Cluster string `yaml:"cluster"`
		User    string `yaml:"user"`
	} `yaml:"context"`
	Cluster cluster `yaml:"cluster"`
	User    user    `yaml:"user"`
}

type cluster struct {
	Server     string               `yaml:"server"`
	ServerName string               `yaml:"tls-server-name"`
	Insecure   bool                 `yaml:"insecure-skip-tls-verify"`
	CA         string               `yaml:"certificate-authority"`
	CAData     base64Text           `yaml:"certificate-authority-data"`
	Proxy      string               `yaml:"proxy-url"`
	Extensions []entry              `yaml:"extensions"`
	Others     map[string]yaml.Node `yaml:",inline"`
}

type user struct {
	Certificate     string               `yaml:"client-certificate"`
	CertificateData base64Text           `yaml:"client-certificate-data"`
	Key             string               `yaml:"client-key"`
	KeyData         base64Text           `yaml:"client-key-data"`
	Token           string               `yaml:"token"`
	TokenFile       string               `yaml:"tokenFile"`
	Username        string               `yaml:"username"`
	Password        string               `yaml:"password"`
	As              string               `yaml:"as"`
	AsUID           string               `yaml:"as-uid"`
	AsGroups        []string             `yaml:"as-groups"`
	Exec            *plugin              `yaml:"exec"`
	Others          map[string]yaml.Node `yaml:",inline"`
}

// base64Text is PEM, which a kubeconfig holds in base64.
type base64Text string

func (b *base64Text) UnmarshalText(encoded []byte) error {
	decoded, err := base64.StdEncoding.DecodeString(string(encoded))
	*b = base64Text(decoded)
	return err
}

func loadKubeconfig(paths []string) (kubeconfig, error) {
	var all kubeconfig
	for _, path := range paths {
		if path == "" || isMissing(path) {
			continue
		}
		source, err := os.ReadFile(path)
		if err != nil {
			return all, fmt.Errorf("reading a kubeconfig: %w", err)
		}
		var one kubeconfig
		err = yaml.Unmarshal(source, &one)
		if err != nil {
			// The parser's error may quote a secret.
			return all, fmt.Errorf("%s is not a kubeconfig that lockd can read", path)
		}
		dir, err := filepath.Abs(filepath.Dir(path))
		if err != nil {
			return all, err
		}
		one.resolvePaths(dir)
		all.CurrentContext = cmp.Or(all.CurrentContext, one.CurrentContext)
		all.Contexts = append(all.Contexts, one.Contexts...)
		all.Clusters = append(all.Clusters, one.Clusters...)
		all.Users = append(all.Users, one.Users...)
	}
	return all, nil
}

// resolvePaths makes paths start at the folder of the file that gives them.
func (k kubeconfig) resolvePaths(dir string) {
	var paths []*string
	for i := range k.Clusters {
		paths = append(paths, &k.Clusters[i].Cluster.CA)
	}
	for i := range k.Users {
		u := &k.Users[i].User
		paths = append(paths, &u.Certificate, &u.Key, &u.TokenFile)
		if u.Exec != nil && strings.Contains(u.Exec.Command, "/") {
			paths = append(paths, &u.Exec.Command)
		}
	}
	for _, path := range paths {
		*path = settings.InDir(dir, *path)
	}
}

// choose takes the current context's cluster and user where it is given no other names.
func (k kubeconfig) choose(contextName, clusterName, userName string) (cluster, user, error) {
	contextName = cmp.Or(contextName, k.CurrentContext)
	context, hasContext := find(k.Contexts, contextName)
	c, hasCluster := find(k.Clusters, cmp.Or(clusterName, context.Context.Cluster))
	u, hasUser := find(k.Users, cmp.Or(userName, context.Context.User))
	var err error
	switch {
	case contextName != "" && !hasContext:
		err = fmt.Errorf("the kubeconfig has no context %q", contextName)
	case clusterName != "" && !hasCluster:
		err = fmt.Errorf("the kubeconfig has no cluster %q", clusterName)
	case userName != "" && !hasUser:
		err = fmt.Errorf("the kubeconfig has no user %q", userName)
	default:
		err = checkHonoured(c.Cluster, u.User)
	}
	return c.Cluster, u.User, err
}

func find(entries []entry, name string) (entry, bool) {
	at := slices.IndexFunc(entries, func(e entry) bool { return e.Name == name })
	if at < 0 {
		return entry{}, false
	}
	return entries[at], true
}

// checkHonoured names a field that lockd does not follow, and that may change who it is to the cluster.
func checkHonoured(c cluster, u user) error {
	others := map[string]yaml.Node{}
	maps.Copy(others, c.Others)
	maps.Copy(others, u.Others)
	for _, key := range slices.Sorted(maps.Keys(others)) {
		isEmpty := others[key].Tag == "!!null" || (others[key].Value == "" && len(others[key].Content) == 0)
		if !isEmpty && key != "disable-compression" && key != "extensions" {
			return fmt.Errorf("lockd cannot honour %q in the kubeconfig", key)
		}
	}
	if u.Token != "" && u.TokenFile != "" {
		// Which of them counts depends on the tool's version.
		return fmt.Errorf("lockd cannot honour %q beside %q in the kubeconfig", "token", "tokenFile")
	}
	_, hasPluginConfig := find(c.Extensions, pluginExtension)
	if hasPluginConfig && u.Exec != nil && u.Exec.ProvideClusterInfo {
		return fmt.Errorf("lockd cannot honour the extension %q in the kubeconfig", pluginExtension)
	}
	return nil
}
