package stores

import (
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/lockd/lockd/internal/parse"
)

const (
	etcdScheme   = "etcd"
	consulScheme = "consul"
)

// location is a parsed spec. A folder has no scheme.
type location struct {
	scheme string
	hosts  []string // each with or without a port
	prefix string
}

// parseSpec never quotes in an error a part of spec that could be a password.
func parseSpec(spec string) (location, error) {
	scheme, rest, isURL := strings.Cut(spec, "://")
	scheme = strings.ToLower(scheme)
	if !isURL && isFolder(spec) {
		return location{}, nil
	}
	if !isURL || scheme != etcdScheme && scheme != consulScheme {
		return location{}, errors.New("the store must be etcd://HOST:PORT/PREFIX, consul://HOST:PORT/PREFIX " +
			"or a folder; start a folder's name with ./ if it looks like one of the others")
	}
	if strings.ContainsAny(rest, "@?#") {
		return location{}, errors.New("a store's URL takes no user, password or parameters: " +
			"set ETCDCTL_USER and ETCDCTL_PASSWORD, or CONSUL_HTTP_TOKEN")
	}
	hosts, prefix, _ := strings.Cut(rest, "/")
	at := location{scheme: scheme, prefix: strings.TrimSuffix(prefix, "/")}
	if hosts != "" {
		at.hosts = parse.List(hosts)
		if at.hosts == nil {
			return location{}, fmt.Errorf("the store's endpoint %q is not HOST or HOST:PORT", hosts)
		}
	}
	return at, nil
}

// isFolder is false for what may be a mistyped URL. Taking that for a folder would give each daemon locks of its own.
func isFolder(spec string) bool {
	spec = strings.ToLower(strings.TrimSpace(spec))
	first, _, _ := strings.Cut(spec, "/")
	return spec != "" && !strings.Contains(first, ":") && first != etcdScheme && first != consulScheme
}

func endpointURLs(endpoints []string, scheme, port string) ([]string, error) {
	urls := make([]string, len(endpoints))
	for i, endpoint := range endpoints {
		var err error
		urls[i], err = endpointURL(endpoint, scheme, port)
		if err != nil {
			return nil, err
		}
	}
	return urls, nil
}

// endpointURL completes HOST, HOST:PORT or a URL with the given scheme and port.
func endpointURL(endpoint, scheme, port string) (string, error) {
	endpoint = strings.TrimSpace(endpoint)
	if strings.ContainsAny(endpoint, "@?#") {
		return "", errors.New("a store's endpoint takes no user, password or parameters")
	}
	if strings.HasPrefix(endpoint, "unix://") {
		return endpoint, nil
	}
	full, bare := endpoint, !strings.Contains(endpoint, "://")
	if bare {
		full = scheme + "://" + endpoint
	}
	u, err := url.Parse(full)
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || !validHost(u) {
		return "", fmt.Errorf("the store's endpoint %q is not HOST or HOST:PORT", endpoint)
	}
	// Consul takes a URL with no port to mean port 80 or 443, while etcd always needs one.
	if u.Port() == "" && (bare || port == etcdPort) {
		u.Host = net.JoinHostPort(u.Hostname(), port)
	}
	return u.String(), nil
}

func validHost(u *url.URL) bool {
	bareIPv6 := strings.Contains(u.Hostname(), ":") && u.Host[0] != '['
	if u.Hostname() == "" || strings.HasSuffix(u.Host, ":") || bareIPv6 {
		return false
	}
	port, err := strconv.ParseUint(u.Port(), 10, 16)
	return u.Port() == "" || err == nil && port != 0
}

// boolVariable refuses a value that it cannot read, where the stores' own tools might carry on without TLS.
func boolVariable(name string, unset bool) (bool, error) {
	text := os.Getenv(name)
	if text == "" {
		return unset, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fmt.Errorf("%s is %q; it must be true or false", name, text)
	}
	return value, nil
}
