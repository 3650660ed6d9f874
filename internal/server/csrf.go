package server

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/lockd/lockd/internal/parse"
)

var (
	errOtherOrigin = statusError{http.StatusForbidden, "the request comes from a web page of another Origin"}
	errOtherHost   = statusError{
		http.StatusForbidden,
		"the Host header is not a loopback address or localhost, as it must be for a daemon with no access control",
	}
)

// checkCSRF refuses a request that another site's web page may have made a browser send.
//
// With no access control, being on loopback is the credential, and a page gets there by a cross-site request, or by
// DNS rebinding. With access control, the only credential that a browser adds by itself is a Basic one.
func checkCSRF(c *call) error {
	host := (&url.URL{Host: c.Host}).Hostname()
	if c.rules == nil && !isLoopbackName(host) {
		return errOtherHost
	}
	if c.followsLinkToPage() {
		return nil
	}
	origin := c.Header.Get("Origin")
	site := c.Header.Get("Sec-Fetch-Site")
	otherOrigin := origin != "" && origin != "https://"+c.Host && (origin != "http://"+c.Host || c.TLS != nil)
	otherSite := site != "" && site != "same-origin" && site != "none"
	if c.rules == nil && (otherSite || otherOrigin) {
		return errOtherOrigin
	}
	// A proxy may have changed the Host, so Origin is compared with it only if the browser sent no Sec-Fetch-Site.
	_, _, isBasic := c.BasicAuth()
	if isBasic && (otherSite || otherOrigin && site == "") {
		return errOtherOrigin
	}
	return nil
}

// followsLinkToPage reports whether a person has opened lockd's page by a link. It is false for a frame, in which
// another site could trick them into pressing buttons.
func (c *call) followsLinkToPage() bool {
	return c.Method == http.MethodGet && (c.URL.Path == "/" || strings.HasPrefix(c.URL.Path, pagePrefix)) &&
		c.Header.Get("Sec-Fetch-Mode") == "navigate" && c.Header.Get("Sec-Fetch-Dest") == "document"
}

// isLoopbackName also accepts "localhost.", with the final dot of a fully qualified name.
func isLoopbackName(host string) bool {
	return parse.IsLoopback(host) || strings.EqualFold(host, "localhost.")
}
