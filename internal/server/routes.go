package server

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/lockd/lockd/pkg/lease"
)

// route is one call of the API. A path that ends in "/{name}" takes a lock's name there.
type route struct {
	method, path string
	query        []string
	handle       func(*call) error
	storeless    bool
	need         need
	// vital calls are never refused, nor made to wait, because the daemon is busy.
	vital bool
	// spent, if set, answers a caller who is not admitted, but has a spent secret of the name. The default is 410.
	spent func(*call) error
	// unjudged, if set, is told when the store could not say whether a secret admits a call.
	unjudged func(error)
}

const (
	namePart   = "{name}"
	pagePrefix = "/ui/"
)

func (s *Server) routeTable() []route {
	// Terraform is usually given one address for everything, and adds its lock's ID to writes.
	terraformQuery := []string{"wait", "ttl", "ID"}
	listQuery := []string{"prefix", "after", "limit"}
	endingsQuery := append([]string{"since", "unclean"}, listQuery...)
	return []route{
		{method: "POST", path: "/v1/locks/{name}", need: writer.orLiveSecret(), handle: s.acquire},
		{
			method: "PUT", path: "/v1/locks/{name}", need: writer.orAnySecret(), vital: true, unjudged: s.options.Metrics.Renewed,
			handle: s.renew,
		},
		{method: "DELETE", path: "/v1/locks/{name}", need: writer.orAnySecret(), vital: true, handle: s.release},
		{method: "GET", path: "/v1/locks/{name}", need: reader, handle: s.show, query: []string{"wait", "revision"}},
		{method: "GET", path: "/v1/locks", need: signedIn, handle: listLocks((*lease.Manager).List), query: listQuery},
		{method: "GET", path: "/v1/names", need: signedIn, handle: listNames, query: listQuery},
		{method: "GET", path: "/v1/history/{name}", need: reader, handle: s.history, query: []string{"after", "limit"}},
		{method: "POST", path: "/v1/hold/{name}", need: writer.orLiveSecret(), handle: s.hold},
		{method: "POST", path: "/v1/note/{name}", need: writer.orAnySecret(), vital: true, handle: s.note},
		{method: "POST", path: "/v1/unhold/{name}", need: writer, handle: s.unhold},
		{method: "POST", path: "/v1/cancel/{name}", need: writer, handle: intervention((*lease.Manager).Cancel)},
		{method: "POST", path: "/v1/revoke/{name}", need: admin, handle: intervention((*lease.Manager).Revoke)},
		{method: "GET", path: "/v1/history", need: signedIn, handle: listEndings, query: endingsQuery},
		{
			method: "GET", path: "/v1/unclean", need: signedIn,
			handle: listLocks((*lease.Manager).Unclean), query: listQuery,
		},
		{method: "POST", path: "/v1/ack/{name}", need: writer, handle: s.acknowledge},
		{method: "GET", path: "/v1/freezes", need: signedIn, handle: listFreezes},
		// These two ask for the role admin on all that the body's pattern matches.
		{method: "POST", path: "/v1/freeze", need: signedIn, handle: s.freeze},
		{method: "POST", path: "/v1/thaw", need: signedIn, handle: s.thaw},
		{method: "GET", path: "/v1/policy/{name}", need: reader, handle: s.policy},
		{method: "GET", path: "/v1/versions/{name}", need: reader, handle: s.versions, query: []string{"limit"}},
		{method: "GET", path: "/v1/state/{name}", need: reader, handle: s.readVersion, query: []string{"version"}},
		{
			method: "GET", path: "/v1/states", need: signedIn,
			handle: s.listStates, query: []string{"prefix", "after", "limit"},
		},
		{method: "POST", path: "/v1/restore/{name}", need: admin, handle: s.restoreVersion, query: []string{"version"}},
		{method: "POST", path: "/v1/rekey/{name}", need: admin, handle: s.rekey},
		{
			method: "POST", path: "/v1/purge/{name}", need: admin,
			handle: s.purge, query: []string{"version", "keep", "refused"},
		},
		{method: "GET", path: "/v1/failure/{name}", need: public, handle: s.lastFailure, storeless: true},
		{method: "GET", path: "/v1/backup", need: adminOfAll, handle: s.backUp, query: []string{"damaged"}},
		{method: "PUT", path: "/v1/backup", need: adminOfAll, handle: s.restoreBackup},
		{method: "GET", path: "/v1/daemon", need: signedIn, handle: s.describeDaemon},
		{method: "GET", path: "/v1/access", need: signedIn, handle: s.describeAccess, storeless: true},
		{method: "GET", path: "/v1/access/{name}", need: signedIn, handle: s.describeRole, storeless: true},

		{
			method: "GET", path: "/tf/{name}", need: reader, spent: terraformReadSpent,
			handle: s.terraformReadAfterLock, query: terraformQuery,
		},
		{
			method: "POST", path: "/tf/{name}", need: writer.orAnySecret(),
			handle: s.terraformWriteUnlessLock, query: terraformQuery,
		},
		{
			method: "DELETE", path: "/tf/{name}", need: writer.orAnySecret(),
			handle: s.terraformDeleteOrUnlock, query: terraformQuery,
		},
		{
			method: "LOCK", path: "/tf/{name}", need: writer.orLiveSecret(),
			handle: s.terraformLockOrUnlock, query: terraformQuery,
		},
		// An UNLOCK with no secret of its own is a force-unlock, which revokes.
		{
			method: "UNLOCK", path: "/tf/{name}", need: admin.orLiveSecret(), spent: unlockedBefore, vital: true,
			handle: s.terraformUnlock, query: terraformQuery,
		},

		{method: "GET", path: "/readyz", need: public, handle: s.ready},
		{method: "GET", path: "/healthz", need: public, handle: s.healthy, storeless: true},
		{method: "GET", path: "/metrics", need: public, handle: s.metrics, storeless: true},
		{method: "GET", path: "/openapi.yaml", need: public, handle: s.describeAPI, storeless: true},
		{method: "GET", path: "/", need: public, handle: s.page, storeless: true},
		{method: "GET", path: pagePrefix + "{file}", need: public, handle: s.page, storeless: true},
	}
}

func (r route) match(path string) (name string, ok bool) {
	if prefix, _, open := strings.Cut(r.path, "{"); open {
		return strings.CutPrefix(path, prefix)
	}
	return "", path == r.path
}

// dispatch does not use [http.ServeMux], whose 404 reads to Terraform as an empty state, and whose redirect of
// an unclean path turns a write into a GET that succeeds.
func (s *Server) dispatch(c *call) error {
	if err := refuseForgery(c); err != nil {
		return err
	}
	method, err := c.routeMethod()
	if err != nil {
		return err
	}
	var allowed []string
	for _, r := range s.routes {
		name, ok := r.match(c.URL.Path)
		if ok && r.method == method {
			return s.serve(c, r, name)
		}
		if ok {
			allowed = append(allowed, r.method)
		}
	}
	if allowed == nil {
		return noRoute(c)
	}
	c.w.Header().Set("Allow", strings.Join(allowed, ", "))
	return refusal{http.StatusMethodNotAllowed, "this route takes " + strings.Join(allowed, ", ")}
}

func (c *call) routeMethod() (string, error) {
	switch {
	case c.Method == http.MethodHead:
		return http.MethodGet, nil
	case strings.HasPrefix(c.URL.Path, "/tf/"):
		return c.terraformMethod()
	}
	return c.Method, nil
}

func noRoute(c *call) error {
	return invalid("there is no route %.100q; Terraform's address is /tf/NAME, and /openapi.yaml lists the others", c.URL.Path)
}

func (s *Server) serve(c *call, r route, name string) (err error) {
	if strings.HasSuffix(r.path, namePart) {
		if err := lease.CheckName(name); err != nil {
			return err
		}
		c.name = name
	}
	if c.query, err = url.ParseQuery(c.URL.RawQuery); err != nil {
		return invalid("the query is malformed: %v", err)
	}
	if r.method == methodLock || r.method == methodUnlock {
		c.lockInfo = sync.OnceValues(func() (lockInfo, error) { return readJSON[lockInfo](c, false) })
	}
	if err := s.authorise(c, r); errors.Is(err, errSpentHere) {
		return r.spent(c)
	} else if err != nil {
		return err
	}
	c.need = r.need
	for key := range c.query {
		if !r.storeless && !slices.Contains(r.query, key) {
			return invalid("unknown query parameter %.40q; this route takes %q", key, r.query)
		}
	}
	if !r.storeless && c.absent != nil {
		return c.absent
	}
	if r.need == public {
		c.hurryReader()
		return r.handle(c)
	}
	defer c.leavePool()
	if !r.vital {
		if err := s.seat(c, s.working); err != nil {
			return err
		}
	}
	defer s.connections.keep(c)()
	if !r.vital {
		c.lanes.calls.pass()
	}
	return r.handle(c)
}
