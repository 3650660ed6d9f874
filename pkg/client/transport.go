package client

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
)

func transportFor(options Options) (http.RoundTripper, error) {
	if options.Transport != nil {
		return options.Transport, nil
	}
	caFile := cmp.Or(options.CACert, os.Getenv("LOCKD_CA_CERT"))
	if caFile != "" {
		return transportWithCA(caFile)
	}
	return sharedTransport(), nil
}

var sharedTransport = sync.OnceValue(newTransport)

func newTransport() *http.Transport {
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment}
	standard, ok := http.DefaultTransport.(*http.Transport)
	if ok {
		transport = standard.Clone()
	}
	// With the default of two idle connections, a program with many leases would dial for almost every call.
	transport.MaxIdleConns = 0
	transport.MaxIdleConnsPerHost = 256
	return transport
}

// transportWithCA returns a transport that accepts only certificates from the authorities in a file.
func transportWithCA(file string) (http.RoundTripper, error) {
	data, err := os.ReadFile(file)
	if err != nil {
		if strings.Contains(file, "-----BEGIN") {
			err = errors.New("LOCKD_CA_CERT takes the path of a file, not its text")
		}
		return nil, fmt.Errorf("reading the CA certificate: %w", err)
	}
	roots := x509.NewCertPool()
	found := roots.AppendCertsFromPEM(bytes.TrimPrefix(data, []byte("\ufeff")))
	if !found {
		return nil, fmt.Errorf("%s holds no CA certificate in PEM, which starts with -----BEGIN CERTIFICATE-----", file)
	}
	transport := newTransport()
	transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	return transport, nil
}
