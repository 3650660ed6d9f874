package server

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/lockd/lockd/pkg/lease"
)

// route is one call of the API. A path that ends in "/{name}" takes a lock's name there.
type route struct {
	method, path string
	query        []string
	handle       func(*call) error
	storeless    bool
}

const namePart = "{name}"

func (s *Server) routeTable() []route {
	// Terraform is usually given one address for everything, and adds its lock's ID to writes.
	terraformQuery := []string{"wait", "ttl", "ID"}
	return []route{
		{method: "POST", path: "/v1/locks/{name}", handle: s.acquire},
		{method: "PUT", path: "/v1/locks/{name}", handle: s.renew},
		{method: "DELETE", path: "/v1/locks/{name}", handle: s.release},
		{method: "GET", path: "/v1/locks/{name}", handle: s.show, query: []string{"wait", "revision"}},
		{method: "GET", path: "/v1/locks", handle: s.list, query: []string{"prefix", "after", "limit"}},
		{method: "GET", path: "/v1/history/{name}", handle: s.history, query: []string{"after", "limit"}},
		{method: "POST", path: "/v1/hold/{name}", handle: s.hold},
		{method: "POST", path: "/v1/unhold/{name}", handle: intervention((*lease.Manager).Unhold)},
		{method: "POST", path: "/v1/cancel/{name}", handle: intervention((*lease.Manager).Cancel)},
		{method: "POST", path: "/v1/revoke/{name}", handle: intervention((*lease.Manager).Revoke)},
		{method: "GET", path: "/v1/policy/{name}", handle: s.policy},
		{method: "GET", path: "/v1/versions/{name}", handle: s.versions, query: []string{"limit"}},
		{method: "GET", path: "/v1/state/{name}", handle: s.readVersion, query: []string{"version"}},
		{method: "GET", path: "/v1/daemon", handle: s.describeDaemon},

		{method: "GET", path: "/tf/{name}", handle: s.terraformRead, query: terraformQuery},
		{method: "POST", path: "/tf/{name}", handle: s.terraformWrite, query: terraformQuery},
		{method: "DELETE", path: "/tf/{name}", handle: s.terraformDelete, query: terraformQuery},
		{method: "LOCK", path: "/tf/{name}", handle: s.terraformLock, query: terraformQuery},
		{method: "UNLOCK", path: "/tf/{name}", handle: s.terraformUnlock, query: terraformQuery},

		{method: "GET", path: "/readyz", handle: s.ready},
		{method: "GET", path: "/healthz", handle: s.healthy, storeless: true},
		{method: "GET", path: "/metrics", handle: s.metrics, storeless: true},
		{method: "GET", path: "/openapi.yaml", handle: s.describeAPI, storeless: true},
		{method: "GET", path: "/", handle: s.index, storeless: true},
	}
}

func (r route) match(path string) (name string, ok bool) {
	if prefix, named := strings.CutSuffix(r.path, namePart); named {
		return strings.CutPrefix(path, prefix)
	}
	return "", path == r.path
}

// dispatch does not use [http.ServeMux], whose 404 reads to Terraform as an empty state, and whose redirect of
// an unclean path turns a write into a GET that succeeds.
func (s *Server) dispatch(c *call) error {
	if err := refuseForgery(c.Request); err != nil {
		return err
	}
	method := c.Method
	if method == http.MethodHead {
		method = http.MethodGet
	}
	var allowed []string
	for _, r := range s.routes {
		name, ok := r.match(c.URL.Path)
		if ok && r.method == method {
			return r.serve(c, name)
		}
		if ok {
			allowed = append(allowed, r.method)
		}
	}
	if allowed == nil {
		return invalid("there is no route %.100q; Terraform's address is /tf/NAME, and /openapi.yaml lists the others", c.URL.Path)
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refusal{http.StatusMethodNotAllowed, "this route takes " + strings.Join(allowed, ", ")}
}

func (r route) serve(c *call, name string) (err error) {
	if strings.HasSuffix(r.path, namePart) {
		if err := lease.CheckName(name); err != nil {
			return err
		}
		c.name = name
	}
	if c.query, err = url.ParseQuery(c.URL.RawQuery); err != nil {
		return invalid("the query is malformed: %v", err)
	}
	for key := range c.query {
		if !r.storeless && !slices.Contains(r.query, key) {
			return invalid("unknown query parameter %.40q; this route takes %q", key, r.query)
		}
	}
	if !r.storeless && c.absent != nil {
		return c.absent
	}
	return r.handle(c)
}
