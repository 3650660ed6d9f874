package server

import (
	"net/url"
	"slices"
	"strings"
)

// route is one call of the API. A path that ends in "/{name}" takes a lock's name there.
type route struct {
	method, path string
	// query lists the parameters that the route takes.
	query  []string
	need   need
	handle func(*call) error
	// withoutStore marks a route that answers even while the store is unavailable. Its query is not checked.
	withoutStore bool
	// priority marks a route that is never refused or delayed because the daemon is busy.
	priority bool
	// onSpentSecret, if set, answers a caller who has only the secret of an ended lease. The default answer is 410.
	onSpentSecret func(*call) error
	// onLookupError, if set, is called when the store fails while a secret is being looked up.
	onLookupError func(error)
}

const (
	namePlaceholder = "{name}"
	pagePrefix      = "/ui/"
	terraformPrefix = "/tf/"
)

// match reports whether a URL's path is the route's, and returns what stands in the route's placeholder.
func (r route) match(path string) (name string, ok bool) {
	prefix, _, hasPlaceholder := strings.Cut(r.path, "{")
	if hasPlaceholder {
		return strings.CutPrefix(path, prefix)
	}
	return "", path == r.path
}

func (r route) checkQuery(query url.Values) error {
	for key := range query {
		if !slices.Contains(r.query, key) {
			return invalid("unknown query parameter %.40q; this route takes %q", key, r.query)
		}
	}
	return nil
}

func (s *Server) routeTable() []route {
	// Terraform is usually given one address for everything, and adds its lock's ID to writes.
	terraformQuery := []string{"wait", "ttl", "ID"}
	listQuery := []string{"prefix", "after", "limit"}
	endingsQuery := append([]string{"since", "unclean"}, listQuery...)
	purgeQuery := []string{"version", "keep", "refused"}
	return []route{
		// Leases.
		{method: "POST", path: "/v1/locks/{name}", need: writer.orLiveSecret(), handle: s.acquire},
		{
			method: "PUT", path: "/v1/locks/{name}", need: writer.orAnySecret(), handle: renew,
			priority: true, onLookupError: s.options.Metrics.Renewed,
		},
		{method: "DELETE", path: "/v1/locks/{name}", need: writer.orAnySecret(), handle: release, priority: true},
		{method: "GET", path: "/v1/locks/{name}", need: reader, handle: s.show, query: []string{"wait", "revision"}},
		{method: "GET", path: "/v1/locks", need: signedIn, handle: listLocks, query: listQuery},
		{method: "GET", path: "/v1/names", need: signedIn, handle: listNames, query: listQuery},
		{method: "GET", path: "/v1/history/{name}", need: reader, handle: history, query: []string{"after", "limit"}},
		{method: "POST", path: "/v1/hold/{name}", need: writer.orLiveSecret(), handle: s.hold},
		{method: "POST", path: "/v1/note/{name}", need: writer.orAnySecret(), handle: note, priority: true},
		{method: "POST", path: "/v1/unhold/{name}", need: writer, handle: s.unhold},
		{method: "POST", path: "/v1/cancel/{name}", need: writer, handle: cancelRun},
		{method: "POST", path: "/v1/revoke/{name}", need: admin, handle: revoke},
		{method: "GET", path: "/v1/history", need: signedIn, handle: listEndings, query: endingsQuery},
		{method: "GET", path: "/v1/unclean", need: signedIn, handle: listUnclean, query: listQuery},
		{method: "POST", path: "/v1/ack/{name}", need: writer, handle: s.acknowledge},
		{method: "GET", path: "/v1/policy/{name}", need: reader, handle: policy},

		// Freezes. The handlers of freeze and thaw ask for the role admin on all that the body's pattern matches.
		{method: "GET", path: "/v1/freezes", need: signedIn, handle: listFreezes},
		{method: "POST", path: "/v1/freeze", need: signedIn, handle: s.freeze},
		{method: "POST", path: "/v1/thaw", need: signedIn, handle: s.thaw},

		// State and backups.
		{method: "GET", path: "/v1/versions/{name}", need: reader, handle: listVersions, query: []string{"limit"}},
		{method: "GET", path: "/v1/state/{name}", need: reader, handle: s.readVersion, query: []string{"version"}},
		{method: "GET", path: "/v1/states", need: signedIn, handle: listStates, query: listQuery},
		{method: "POST", path: "/v1/restore/{name}", need: admin, handle: s.restoreVersion, query: []string{"version"}},
		{method: "POST", path: "/v1/rekey/{name}", need: admin, handle: s.rekey},
		{method: "POST", path: "/v1/purge/{name}", need: admin, handle: s.purge, query: purgeQuery},
		{method: "GET", path: "/v1/failure/{name}", need: public, handle: s.lastFailure, withoutStore: true},
		{method: "GET", path: "/v1/backup", need: adminOfAll, handle: s.backUp, query: []string{"damaged"}},
		{method: "PUT", path: "/v1/backup", need: adminOfAll, handle: s.restoreBackup},

		// Terraform's http backend.
		{
			method: "GET", path: "/tf/{name}", need: reader, handle: s.terraformRead,
			query: terraformQuery, onSpentSecret: terraformReadSpent,
		},
		{
			method: "POST", path: "/tf/{name}", need: writer.orAnySecret(), handle: s.terraformWrite,
			query: terraformQuery,
		},
		{
			method: "DELETE", path: "/tf/{name}", need: writer.orAnySecret(), handle: s.terraformDeleteOrUnlock,
			query: terraformQuery,
		},
		{
			method: "LOCK", path: "/tf/{name}", need: writer.orLiveSecret(), handle: s.terraformLockOrUnlock,
			query: terraformQuery,
		},
		// An UNLOCK with no secret of its own is a force-unlock, which revokes.
		{
			method: "UNLOCK", path: "/tf/{name}", need: admin.orLiveSecret(), handle: s.terraformUnlock,
			query: terraformQuery, onSpentSecret: alreadyUnlocked, priority: true,
		},

		// The daemon itself.
		{method: "GET", path: "/v1/daemon", need: signedIn, handle: s.describeDaemon},
		{method: "GET", path: "/v1/access", need: signedIn, handle: describeAccess, withoutStore: true},
		{method: "GET", path: "/v1/access/{name}", need: signedIn, handle: describeRole, withoutStore: true},
		{method: "GET", path: "/readyz", need: public, handle: s.ready},
		{method: "GET", path: "/healthz", need: public, handle: healthy, withoutStore: true},
		{method: "GET", path: "/metrics", need: public, handle: s.metrics, withoutStore: true},
		{method: "GET", path: "/openapi.yaml", need: public, handle: describeAPI, withoutStore: true},
		{method: "GET", path: "/", need: public, handle: s.page, withoutStore: true},
		{method: "GET", path: pagePrefix + "{file}", need: public, handle: s.page, withoutStore: true},
	}
}
