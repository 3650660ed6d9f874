// Package page serves the web page that shows who holds what. The page is static, and a client of the JSON API
// like any other, so nothing here needs a credential or the store.
package page

import (
	"embed"
	"net/http"
	"path"
	"strings"
)

//go:embed index.html ui
var files embed.FS

// securityPolicy lets the page load its own files and call its own daemon. Trusted Types make the browser refuse
// to parse any string as markup, should a script ever try.
const securityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; " +
	"connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Handler serves the page at / and its files under /ui/.
func Handler() http.Handler { return http.HandlerFunc(serve) }

// serve does not use [http.FileServer], whose 404 reads to Terraform as an empty state.
func serve(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", securityPolicy)
	header.Set("X-Frame-Options", "DENY")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "same-origin")
	// A browser must not mix the modules of two versions.
	header.Set("Cache-Control", "no-store")

	name := strings.TrimPrefix(r.URL.Path, "/")
	if name == "" {
		name = "index.html"
	}
	content, err := files.ReadFile(name)
	if err != nil {
		http.Error(w, "the page has no such file; Terraform's address is /tf/NAME", http.StatusBadRequest)
		return
	}
	header.Set("Content-Type", contentType(name))
	_, _ = w.Write(content) // a browser that has hung up cannot be told
}

// contentType does not ask package mime, which the host's own tables can overrule.
func contentType(name string) string {
	return map[string]string{
		".html": "text/html; charset=utf-8",
		".css":  "text/css; charset=utf-8",
		".js":   "text/javascript; charset=utf-8",
		".svg":  "image/svg+xml",
	}[path.Ext(name)]
}
