package kubernetes

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/driver/internal/rest"
)

// fileCacheTTL is how long a credential from a file is used. A pod's token is replaced there before it expires.
const fileCacheTTL = 3 * time.Minute

// api is one namespace of a cluster.
type api struct {
	server, namespace string
	client            rest.Client
	credentials       rest.Cached[credential]
}

type credential struct {
	token       string
	certificate tls.Certificate
}

// connect sends no request.
func (a access) connect(namespace string) (*api, error) {
	c, u, err := a.resolve()
	if err != nil {
		return nil, err
	}
	if u.Exec != nil && u.Exec.InteractiveMode == "Always" {
		return nil, errors.New("lockd cannot honour interactiveMode: Always in the kubeconfig")
	}
	ca, err := dataOrFile(c.CAData, c.CA)
	if err != nil {
		return nil, fmt.Errorf("the cluster's certificate authority: %w", err)
	}
	transport, err := newTransport(c, ca)
	if err != nil {
		return nil, err
	}
	server, err := serverURL(c.Server, ca != nil || c.Insecure || u.hasCertificate())
	if err != nil {
		return nil, err
	}
	result := &api{server: server, namespace: cmp.Or(namespace, "default")}
	result.credentials.Fetch = func(ctx context.Context) (credential, time.Time, error) {
		defer transport.CloseIdleConnections() // they were opened with the last certificate
		if u.Exec == nil || u.Token != "" || u.TokenFile != "" || u.Username != "" || u.hasCertificate() {
			own, err := u.credential()
			return own, time.Now().Add(fileCacheTTL), err
		}
		return u.Exec.run(ctx, a.dir, execCluster{c.Server, c.ServerName, c.Insecure, ca, c.Proxy})
	}
	transport.TLSClientConfig.GetClientCertificate = func(ask *tls.CertificateRequestInfo) (*tls.Certificate, error) {
		current, err := result.credentials.Get(ask.Context())
		return &current.certificate, err
	}
	result.client = rest.Client{
		Service: "Kubernetes", Transport: transport, Rejected: result.credentials.Forget,
		Authorize: func(request *http.Request) error {
			current, err := result.credentials.Get(request.Context())
			u.authorize(request, current.token)
			return err
		},
	}
	return result, nil
}

func newTransport(c cluster, ca []byte) (*http.Transport, error) {
	transport := rest.NewTransport()
	transport.TLSClientConfig = &tls.Config{ServerName: c.ServerName, InsecureSkipVerify: c.Insecure}
	if ca != nil {
		transport.TLSClientConfig.RootCAs = x509.NewCertPool()
		added := transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(ca)
		if !added {
			return nil, errors.New("the cluster's certificate authority is not PEM")
		}
	}
	if c.Proxy != "" {
		proxy, err := url.Parse(c.Proxy)
		if err != nil {
			return nil, errors.New("proxy_url, or proxy-url in the kubeconfig, is not an address")
		}
		transport.Proxy = http.ProxyURL(proxy)
	}
	return transport, nil
}

func isTLS(server string) bool { return strings.HasPrefix(strings.ToLower(server), "https://") }

func serverURL(server string, hasTLSSettings bool) (string, error) {
	switch {
	case strings.Contains(server, "://"):
	case hasTLSSettings:
		server = "https://" + server
	default:
		server = "http://" + server
	}
	parsed, err := url.Parse(server)
	if err != nil || parsed.Host == "" || parsed.User != nil {
		return "", errors.New("host, or server in the kubeconfig, is not a plain address")
	}
	return parsed.Scheme + "://" + parsed.Host + strings.TrimRight(parsed.EscapedPath(), "/"), nil
}

func dataOrFile(data base64Text, path string) ([]byte, error) {
	switch {
	case data != "":
		return []byte(data), nil
	case path != "":
		return os.ReadFile(path)
	}
	return nil, nil
}

func (u user) hasCertificate() bool { return u.Certificate != "" || u.CertificateData != "" }

// credential lets a token's file beat the token setting, as the tools do.
func (u user) credential() (credential, error) {
	own := credential{token: u.Token}
	if u.TokenFile != "" {
		token, err := os.ReadFile(u.TokenFile)
		if err != nil {
			return own, err
		}
		own.token = strings.TrimSpace(string(token))
	}
	if !u.hasCertificate() {
		return own, nil
	}
	certificate, certificateErr := dataOrFile(u.CertificateData, u.Certificate)
	key, keyErr := dataOrFile(u.KeyData, u.Key)
	err := errors.Join(certificateErr, keyErr)
	if err != nil {
		return own, err
	}
	own.certificate, err = tls.X509KeyPair(certificate, key)
	return own, err
}

func (u user) authorize(request *http.Request, token string) {
	switch {
	case token != "":
		request.Header.Set("Authorization", "Bearer "+token)
	case u.Username != "":
		request.SetBasicAuth(u.Username, u.Password)
	}
	if u.As == "" {
		return
	}
	request.Header.Set("Impersonate-User", u.As)
	request.Header["Impersonate-Group"] = u.AsGroups
	if u.AsUID != "" {
		request.Header.Set("Impersonate-Uid", u.AsUID)
	}
}

// secretURL and leaseURL give the whole collection for an empty name.
func (a *api) secretURL(name string) string { return a.objectURL("/api/v1", "secrets", name) }

func (a *api) leaseURL(name string) string {
	return a.objectURL("/apis/coordination.k8s.io/v1", "leases", name)
}

func (a *api) objectURL(group, kind, name string) string {
	path := group + "/namespaces/" + url.PathEscape(a.namespace) + "/" + kind + "/" + url.PathEscape(name)
	return a.server + strings.TrimSuffix(path, "/")
}

func get(address string) rest.Call { return rest.Call{Method: http.MethodGet, URL: address} }

func send(method, address string, body []byte) rest.Call {
	header := http.Header{"Content-Type": {"application/json"}}
	return rest.Call{Method: method, URL: address, Header: header, Body: body}
}
