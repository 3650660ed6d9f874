package client

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
)

var sharedTransport = sync.OnceValue(newTransport)

func newTransport() *http.Transport {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	if standard, ok := http.DefaultTransport.(*http.Transport); ok {
		transport = standard.Clone()
	}
	// With the standard two, a program with many leases would dial for almost every call.
	transport.MaxIdleConns, transport.MaxIdleConnsPerHost = 0, 256
	return transport
}

func trusting(file string) (http.RoundTripper, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		if strings.Contains(file, "-----BEGIN") {
			err = errors.New("LOCKD_CA_CERT takes the path of a file, not its text")
		}
		return nil, fmt.Errorf("reading the CA certificate: %w", err)
	}
	roots := x509.NewCertPool()
	if !roots.AppendCertsFromPEM(bytes.TrimPrefix(data, []byte("\ufeff"))) {
		return nil, fmt.Errorf("%s holds no CA certificate in PEM, which starts with -----BEGIN CERTIFICATE-----", file)
	}
	transport := newTransport()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}
