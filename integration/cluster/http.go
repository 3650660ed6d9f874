package cluster

import (
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"
)

// transport stands in for [http.DefaultTransport]. Closing any httptest server closes that one's idle connections,
// which can break a request that a parallel test is just sending.
var transport = http.DefaultTransport.(*http.Transport).Clone()

func init() { http.DefaultClient.Transport = transport }

// Proxy returns a handler that passes each request on to target.
func Proxy(target *url.URL) *httputil.ReverseProxy {
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport = transport
	return proxy
}

// quietProxy is a proxy that does not log the requests that killed clients leave unfinished.
func quietProxy(rewrite func(*httputil.ProxyRequest)) *httputil.ReverseProxy {
	return &httputil.ReverseProxy{Transport: transport, ErrorLog: log.New(io.Discard, "", 0), Rewrite: rewrite}
}

// Answer is a server's reply.
type Answer struct {
	Status int
	Header http.Header
	Body   string
}

func (a Answer) expect(t testing.TB, status int) string {
	t.Helper()
	if a.Status != status {
		t.Fatalf("got %d, want %d: %s", a.Status, status, a.Body)
	}
	return a.Body
}

func newRequest(t testing.TB, method, address, body string) *http.Request {
	t.Helper()
	request, err := http.NewRequest(method, address, strings.NewReader(body))
	if err != nil {
		t.Fatal(err)
	}
	return request
}

func call(t testing.TB, client *http.Client, request *http.Request) Answer {
	t.Helper()
	response, err := client.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	return Answer{response.StatusCode, response.Header, string(body)}
}
