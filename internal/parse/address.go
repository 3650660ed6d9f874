package parse

import (
	"fmt"
	"net/netip"
	"net/url"
	"strings"
)

// DaemonURLs reads the addresses of one or more daemons, and returns them as URLs with no final slash.
//
// HOST:PORT means plain HTTP on this machine. Another host needs its scheme: a guess of http:// would send a token
// unencrypted.
func DaemonURLs(text string) ([]string, error) {
	items := List(text)
	if len(items) == 0 {
		return nil, notDaemonURL(text)
	}
	urls := make([]string, len(items))
	for i, item := range items {
		var err error
		urls[i], err = daemonURL(item)
		if err != nil {
			return nil, err
		}
	}
	return urls, nil
}

func daemonURL(text string) (string, error) {
	full := text
	bare := !strings.Contains(text, "://")
	if bare {
		full = "http://" + text
	}
	u, err := url.Parse(full)
	if err != nil || u.Host == "" || u.User != nil || u.RawQuery+u.Fragment != "" {
		return "", notDaemonURL(text)
	}
	if u.Scheme != "http" && u.Scheme != "https" || bare && u.Port() == "" {
		return "", notDaemonURL(text)
	}
	if bare && u.Hostname() != "" && !IsLoopback(u.Hostname()) {
		return "", fmt.Errorf("the daemon's address %q is not a URL: start it with https://, or with http:// "+
			"if that daemon has no TLS", text)
	}
	return strings.TrimRight(u.String(), "/"), nil
}

// notDaemonURL quotes nothing that could be a password.
func notDaemonURL(text string) error {
	return fmt.Errorf("the daemon's address %q is not a URL like http://127.0.0.1:7420, with no password or query",
		text[strings.LastIndex(text, "@")+1:])
}

// IsLoopback reports whether a host's name or address means this machine.
func IsLoopback(host string) bool {
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(host, "localhost")
}
