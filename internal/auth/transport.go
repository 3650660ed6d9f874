package auth

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"golang.org/x/time/rate"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/parse"
)

// issuerTransport carries the calls to one issuer. It reads the issuer's files for each, since Kubernetes replaces
// them while a pod runs.
type issuerTransport struct {
	config.Issuer
	// limiter keeps forged tokens, each of which asks for the keys again, from flooding an issuer.
	// It delays a fetch and never skips one, so a new key is not mistaken for a forgery.
	limiter *rate.Limiter
}

func (t issuerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	err := t.limiter.Wait(r.Context())
	if err != nil {
		return nil, err
	}
	roots, token, err := readFiles(t.Issuer)
	if err != nil {
		return nil, err
	}
	if token != "" && t.mayShowToken(r.URL) {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+token)
	}
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true,
	}
	response, err := transport.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocumentBytes)
	}
	return response, err
}

// mayShowToken reports whether the daemon's own token may be sent to a server. One that only the issuer's document
// names gets it only if the issuer's CA has certified it. Kubernetes needs that, as it names its API server by address.
func (t issuerTransport) mayShowToken(to *url.URL) bool {
	for _, configured := range []string{t.URL, t.KeysURL} {
		u, err := url.Parse(configured)
		if err == nil && u.Scheme == to.Scheme && u.Host == to.Host {
			return true
		}
	}
	return t.CAFile != "" && to.Scheme == "https"
}

// readFiles returns nil roots for the system's, and an empty token for none.
func readFiles(issuer config.Issuer) (roots *x509.CertPool, token string, err error) {
	if issuer.CAFile != "" {
		data, err := os.ReadFile(issuer.CAFile)
		if err != nil {
			return nil, "", fmt.Errorf("ca_file: %w", err)
		}
		roots = x509.NewCertPool()
		found := roots.AppendCertsFromPEM([]byte(parse.Trim(string(data))))
		if !found {
			return nil, "", fmt.Errorf("ca_file: %s holds no certificate in PEM", issuer.CAFile)
		}
	}
	if issuer.TokenFile == "" {
		return roots, "", nil
	}
	data, err := os.ReadFile(issuer.TokenFile)
	if err != nil {
		return nil, "", fmt.Errorf("token_file: %w", err)
	}
	token = parse.Trim(string(data))
	if token == "" {
		return nil, "", fmt.Errorf("token_file: %s is empty", issuer.TokenFile)
	}
	return roots, token, nil
}

// CheckFiles returns an error if a file that one of the rules names cannot be used.
func CheckFiles(rules []config.Rule) error {
	for _, rule := range rules {
		if rule.OIDC == nil {
			continue
		}
		_, _, err := readFiles(rule.OIDC.Issuer)
		if err != nil {
			return fmt.Errorf("the access entry %s: %w", rule.Name, err)
		}
	}
	return nil
}
