package server

import (
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

var errOtherOrigin = refusal{http.StatusForbidden, "the request comes from a web page of another Origin"}

// refuseForgery refuses what a web page could make a browser send with authority that the page does not have.
//
// With no access control, being on loopback is the credential, and a page gets there by a cross-site request, or by
// pointing its own host name at 127.0.0.1. With it, the only credential that a browser adds by itself is a Basic one.
func refuseForgery(c *call) error {
	if c.rules == nil && !isLoopbackName((&url.URL{Host: c.Host}).Hostname()) {
		return refusal{http.StatusForbidden, "the Host header is not a loopback address or localhost, as it must be for a daemon with no access control"}
	}
	if c.followsLinkToPage() {
		return nil
	}
	origin, site := c.Header.Get("Origin"), c.Header.Get("Sec-Fetch-Site")
	otherOrigin := origin != "" && origin != "https://"+c.Host && (origin != "http://"+c.Host || c.TLS != nil)
	otherSite := site != "" && site != "same-origin" && site != "none"
	if c.rules == nil && (otherSite || otherOrigin) {
		return errOtherOrigin
	}
	// A proxy may have changed the Host, so the browser's own word counts first.
	if _, _, basic := c.BasicAuth(); basic && (otherSite || otherOrigin && site == "") {
		return errOtherOrigin
	}
	return nil
}

// followsLinkToPage is false for a frame, in which another site could trick a person into pressing buttons.
func (c *call) followsLinkToPage() bool {
	return c.Method == http.MethodGet && (c.URL.Path == "/" || strings.HasPrefix(c.URL.Path, pagePrefix)) &&
		c.Header.Get("Sec-Fetch-Mode") == "navigate" && c.Header.Get("Sec-Fetch-Dest") == "document"
}

func isLoopbackName(host string) bool {
	addr, err := netip.ParseAddr(host)
	return strings.EqualFold(strings.TrimSuffix(host, "."), "localhost") || (err == nil && addr.IsLoopback())
}
