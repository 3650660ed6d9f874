package cluster

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"
)

// Front answers for the hosts of a cloud whose clients have no setting for an endpoint. It is a TLS server, and a proxy
// that leads there and nowhere else.
type Front struct {
	env []string
	// cutOff is a prefix of the user agents that get no answer.
	cutOff atomic.Pointer[string]
}

// StartFront serves the hosts, which may start with "*.", until the test ends. A call to any other fails the test.
func StartFront(t testing.TB, handler http.Handler, hosts ...string) *Front {
	t.Helper()
	f, pair := &Front{}, selfSigned(t, &x509.Certificate{DNSNames: hosts})
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		agent := f.cutOff.Load()
		if agent != nil && strings.HasPrefix(r.UserAgent(), *agent) {
			panic(http.ErrAbortHandler)
		}
		handler.ServeHTTP(w, r)
	}))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{pair.Certificate}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0) // killed clients leave handshakes unfinished
	server.StartTLS()
	t.Cleanup(server.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodConnect || pair.Leaf.VerifyHostname(r.URL.Hostname()) != nil {
			t.Errorf("a program tried to call out: %s %s", r.Method, r.Host)
			http.Error(w, "tests have no route out", http.StatusForbidden)
			return
		}
		tunnel(w, server.Listener.Addr().String())
	}))
	t.Cleanup(proxy.Close)
	f.env = []string{"HTTPS_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + pair.CertFile}
	return f
}

// CutOff drops the calls of programs whose user agent starts so, until [Front.Reconnect].
func (f *Front) CutOff(agent string) { f.cutOff.Store(&agent) }

// Reconnect undoes [Front.CutOff].
func (f *Front) Reconnect() { f.cutOff.Store(nil) }

func tunnel(w http.ResponseWriter, target string) {
	near, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer near.Close()
	far, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer far.Close()
	// A failed copy closes both ends, which is all that either needs to know.
	_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(far, near)
		far.Close()
	}()
	_, _ = io.Copy(near, far)
}

// KeyPair is a certificate that is its own authority.
type KeyPair struct {
	tls.Certificate
	CertPEM, KeyPEM   string
	CertFile, KeyFile string
}

// ClientKeyPair returns one that names a user.
func ClientKeyPair(t testing.TB, user string) KeyPair {
	t.Helper()
	return selfSigned(t, &x509.Certificate{Subject: pkix.Name{CommonName: user}})
}

func selfSigned(t testing.TB, template *x509.Certificate) KeyPair {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	template.NotBefore, template.NotAfter = time.Now().Add(-time.Hour), time.Now().Add(24*time.Hour)
	template.IsCA, template.BasicConstraintsValid = true, true
	template.KeyUsage = x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature
	certDER, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	keyDER, keyErr := x509.MarshalECPrivateKey(key)
	certPEM := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER})
	keyPEM := pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: keyDER})
	certificate, pairErr := tls.X509KeyPair(certPEM, keyPEM)
	dir := t.TempDir()
	pair := KeyPair{certificate, string(certPEM), string(keyPEM), filepath.Join(dir, "crt"), filepath.Join(dir, "key")}
	err = errors.Join(certErr, keyErr, pairErr,
		os.WriteFile(pair.CertFile, certPEM, 0o600), os.WriteFile(pair.KeyFile, keyPEM, 0o600))
	if err != nil {
		t.Fatal(err)
	}
	return pair
}
