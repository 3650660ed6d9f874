package stores

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/pkg/backend/consul"
)

// consulOptions leaves the token to Consul's client, which reads it from the environment itself.
func consulOptions(at location) (consul.Options, error) {
	// These come first: the client would log a bad value and go on.
	secure, secureErr := boolVariable(api.HTTPSSLEnvName, false)
	_, verifyErr := boolVariable(api.HTTPSSLVerifyEnvName, true)
	if err := errors.Join(secureErr, verifyErr); err != nil {
		return consul.Options{}, err
	}
	options := consul.Options{Prefix: at.prefix}
	known, scheme, port := os.Getenv(api.HTTPAddrEnvName), "http", "8500"
	var err error
	if secure || strings.HasPrefix(known, "https://") {
		if options.TLS, err = api.SetupTLSConfig(&api.DefaultConfig().TLSConfig); err != nil {
			return consul.Options{}, fmt.Errorf("loading CONSUL_CACERT, CONSUL_CAPATH, CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY: %w", err)
		}
		// As for the consul command, CONSUL_HTTP_SSL overrules an http:// address.
		known, scheme, port = strings.TrimPrefix(known, "http://"), "https", "8501"
	}
	if at.hosts == nil {
		at.hosts = []string{cmp.Or(known, "127.0.0.1")}
	}
	options.Endpoints, err = endpointURLs(at.hosts, scheme, port)
	return options, err
}
