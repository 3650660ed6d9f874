package tfconfig

import (
	"net/url"
	"strconv"
	"strings"
	"time"
)

// Variable is a setting in the environment.
type Variable struct{ Name, Value string }

// VariableOf returns the variable that gives a setting, unless the backend's configuration does.
func VariableOf(key string) string { return "TF_HTTP_" + strings.ToUpper(key) }

// Addresses points an empty http backend at a name on a daemon.
func Addresses(daemon, name string) []Variable {
	address := daemon + (&url.URL{Path: "/tf/" + name}).EscapedPath()
	return []Variable{
		{VariableOf(Address), address},
		{VariableOf(LockAddress), address},
		{VariableOf(UnlockAddress), address},
	}
}

// SplitAddress undoes [Addresses]. ok is false for an address that cannot be a lockd's.
func SplitAddress(address string) (daemon, name string, ok bool) {
	u, err := url.Parse(address)
	if err != nil {
		return "", "", false
	}
	base, name, ok := strings.Cut(u.Path, "/tf/")
	return (&url.URL{Scheme: u.Scheme, Host: u.Host, Path: base}).String(), name, ok
}

// Retries makes Terraform outlast a restart of the daemon: by itself it gives up after 3 s, and its state is lost.
func Retries(ttl time.Duration) []Variable {
	const pause, least = 2 * time.Second, time.Minute
	return []Variable{
		{"TF_HTTP_RETRY_MAX", strconv.Itoa(int(max(least, 2*ttl) / pause))},
		{"TF_HTTP_RETRY_WAIT_MAX", strconv.Itoa(int(pause / time.Second))},
	}
}
