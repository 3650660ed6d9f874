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
	// These are checked first, since Consul's client would only log a bad value and go on.
	secure, secureErr := boolVariable(api.HTTPSSLEnvName, false)
	_, verifyErr := boolVariable(api.HTTPSSLVerifyEnvName, true)
	err := errors.Join(secureErr, verifyErr)
	if err != nil {
		return consul.Options{}, err
	}
	options := consul.Options{Prefix: at.prefix}
	fromEnv, scheme, port := os.Getenv(api.HTTPAddrEnvName), "http", "8500"
	if secure || strings.HasPrefix(fromEnv, "https://") {
		options.TLS, err = api.SetupTLSConfig(&api.DefaultConfig().TLSConfig)
		if err != nil {
			const variables = "CONSUL_CACERT, CONSUL_CAPATH, CONSUL_CLIENT_CERT and CONSUL_CLIENT_KEY"
			return consul.Options{}, fmt.Errorf("loading %s: %w", variables, err)
		}
		// As for the consul command, CONSUL_HTTP_SSL overrules an http:// address.
		fromEnv, scheme, port = strings.TrimPrefix(fromEnv, "http://"), "https", "8501"
	}
	if at.hosts == nil {
		at.hosts = []string{cmp.Or(fromEnv, "127.0.0.1")}
	}
	options.Endpoints, err = endpointURLs(at.hosts, scheme, port)
	return options, err
}
