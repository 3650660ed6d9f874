package cluster

import (
	"crypto/tls"
	"crypto/x509"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
)

// FakeHosts answers for the hosts of a cloud whose clients have no setting for an endpoint. It is a TLS server, and an
// HTTPS proxy that leads there and nowhere else.
type FakeHosts struct {
	env []string
	// cutOff is a prefix of the user agents that get no answer.
	cutOff atomic.Pointer[string]
}

// startFakeHosts serves the hosts, which may start with "*.", until the test ends. A call to any other fails the test.
func startFakeHosts(t testing.TB, handler http.Handler, hosts ...string) *FakeHosts {
	t.Helper()
	f, pair := &FakeHosts{}, selfSigned(t, &x509.Certificate{DNSNames: hosts})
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

// CutOff drops the calls of programs whose user agent starts so, until [FakeHosts.Reconnect].
func (f *FakeHosts) CutOff(agent string) { f.cutOff.Store(&agent) }

// Reconnect undoes [FakeHosts.CutOff].
func (f *FakeHosts) Reconnect() { f.cutOff.Store(nil) }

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
