package server

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// refuseForgery refuses what a web page could make a browser on this machine send. Being on loopback is the only
// credential here, and a page gets there by a cross-site request, or by pointing its own host name at 127.0.0.1.
func refuseForgery(r *http.Request) error {
	if host := (&url.URL{Host: r.Host}).Hostname(); !isLoopbackName(host) {
		return refusal{http.StatusForbidden, "the Host header is not a loopback address or localhost, as it must be for a daemon with no access control"}
	}
	origin, site := r.Header.Get("Origin"), r.Header.Get("Sec-Fetch-Site")
	if (origin != "" && origin != "http://"+r.Host) || (site != "" && site != "same-origin" && site != "none") {
		return refusal{http.StatusForbidden, "the request comes from a web page of another Origin"}
	}
	return nil
}

func isLoopbackName(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || (err == nil && addr.IsLoopback())
}
