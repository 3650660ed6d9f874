package cluster

import (
	"net/http"
	"net/http/httputil"
	"net/url"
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
