package server

import (
	"cmp"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/internal/config"
)

// promise is what docs/operate/access.md says of a route, for a name that has state, a live lease and a spent one.
type promise struct {
	public bool
	role   config.Role
	// The statuses for a caller with the role, for the name's live secret, and for its spent one.
	withRole, live, spent int
	body, query           string
	// everywhere is set if the role must cover all names.
	everywhere bool
}

var (
	forAnybody = promise{public: true, withRole: 200, live: 200, spent: 200}
	forCallers = promise{withRole: 200, live: 200, spent: 410}
	forReaders = promise{role: config.Read, withRole: 200, live: 200, spent: 410}
)

const unusedLock = `{"ID":"00000000-0000-0000-0000-000000000001"}`

var promises = map[string]promise{
	"POST /v1/locks/{name}":   {role: config.Write, withRole: 423, live: 200, spent: 410},
	"PUT /v1/locks/{name}":    {role: config.Write, withRole: 410, live: 200, spent: 410},
	"DELETE /v1/locks/{name}": {role: config.Write, withRole: 204, live: 204, spent: 204},
	"POST /v1/hold/{name}":    {role: config.Write, withRole: 423, live: 200, spent: 410, body: `{"for":"1h"}`},
	"POST /v1/note/{name}":    {role: config.Write, withRole: 410, live: 200, spent: 410, body: `{"note":"x"}`},
	"POST /v1/unhold/{name}":  {role: config.Write, withRole: 409, live: 403, spent: 410},
	"POST /v1/cancel/{name}":  {role: config.Write, withRole: 200, live: 403, spent: 410},
	"POST /v1/revoke/{name}":  {role: config.Admin, withRole: 200, live: 403, spent: 410},
	"POST /tf/{name}":         {role: config.Write, withRole: 409, live: 200, spent: 409, body: `{"new":1}`},
	"DELETE /tf/{name}":       {role: config.Write, withRole: 409, live: 200, spent: 409},
	"LOCK /tf/{name}":         {role: config.Write, withRole: 423, live: 200, spent: 410, body: unusedLock},
	"UNLOCK /tf/{name}":       {role: config.Admin, withRole: 409, live: 200, spent: 200},

	"POST /v1/restore/{name}": {role: config.Admin, withRole: 409, live: 403, spent: 410, query: "?version=1"},
	"POST /v1/ack/{name}":     {role: config.Write, withRole: 200, live: 403, spent: 410, body: `{"reason":"r"}`},
	"POST /v1/purge/{name}":   {role: config.Admin, withRole: 200, live: 403, spent: 410},
	"POST /v1/rekey/{name}":   {role: config.Admin, withRole: 200, live: 403, spent: 410},

	"GET /v1/locks/{name}": forReaders, "GET /v1/history/{name}": forReaders, "GET /v1/policy/{name}": forReaders,
	"GET /v1/versions/{name}": forReaders, "GET /v1/state/{name}": forReaders, "GET /tf/{name}": forReaders,

	// These have no name on which a spent secret could be known.
	"GET /v1/locks":   {withRole: 200, live: 200, spent: 401},
	"GET /v1/names":   {withRole: 200, live: 200, spent: 401},
	"GET /v1/history": {withRole: 200, live: 200, spent: 401},
	"GET /v1/unclean": {withRole: 200, live: 200, spent: 401},
	"GET /v1/freezes": {withRole: 200, live: 200, spent: 401},
	"POST /v1/freeze": {
		role: config.Admin, withRole: 200, live: 403, spent: 401, body: `{"pattern":"prod/x","for":"1h","reason":"r"}`,
	},
	"POST /v1/thaw":  {role: config.Admin, withRole: 200, live: 403, spent: 401, body: `{"pattern":"prod/x/**"}`},
	"GET /v1/states": {withRole: 200, live: 200, spent: 401},
	"GET /v1/backup": {role: config.Admin, everywhere: true, withRole: 200, live: 403, spent: 401},
	"PUT /v1/backup": {role: config.Admin, everywhere: true, withRole: 400, live: 403, spent: 401},
	"GET /v1/daemon": {withRole: 200, live: 200, spent: 401},
	"GET /v1/access": {withRole: 200, live: 200, spent: 401},

	"GET /v1/access/{name}": forCallers,

	"GET /readyz": forAnybody, "GET /healthz": forAnybody, "GET /metrics": forAnybody, "GET /openapi.yaml": forAnybody,
	"GET /": forAnybody, "GET /ui/{file}": forAnybody, "GET /v1/failure/{name}": forAnybody,
}

// visitor is one kind of credential, with the status that it must get.
type visitor struct {
	kind    string
	want    int
	headers []string
}

func (g *guarded) visitors(p promise, name string) []visitor {
	g.write(name)
	spent, live := g.spend(name, "writer"), g.take(name, "writer")
	elsewhere := strings.Replace(name, "prod", "dev", 1)
	spentElsewhere := g.spend(elsewhere, "mixed")
	readersSecret := g.take(elsewhere, "mixed")
	outsidersSecret := g.take(elsewhere+"/x", "outsider")
	rootsSecret := g.take(elsewhere+"/y", "root")
	having := func(role config.Role) int {
		if role < p.role || p.everywhere {
			return http.StatusForbidden
		}
		return p.withRole
	}
	bad := http.StatusUnauthorized
	if p.public {
		bad = http.StatusOK
	}
	// A token comes with a new secret, as from a client that is about to acquire.
	fresh, expired := withSecret("a-secret-of-no-lease"), bearer(g.issuer.Token(issuertest.Claims{"exp": 1}))
	otherAudience := bearer(g.issuer.Token(issuertest.Claims{"aud": "x"}))
	otherRepository := bearer(g.issuer.Token(issuertest.Claims{"repository": "a/b"}))
	return []visitor{
		{"nothing", bad, nil},
		{"an unknown secret", bad, []string{fresh}},
		{"an unknown token", bad, []string{as("stranger"), fresh}},
		{"an unknown password", bad, []string{basic("not-the-password-of-anyone")}},
		{"an empty password", bad, []string{basic("")}},
		{"an empty bearer", bad, []string{bearer("")}},
		{"a token in another scheme", bad, []string{"Authorization: Token lockd_admin"}},
		{"a token as a secret", bad, []string{withSecret("lockd_admin")}},
		{"the lease's public id", bad, []string{withSecret(g.status(name).Holders[0].ID)}},
		{"an expired ID token", bad, []string{expired, fresh}},
		{"an ID token for another audience", bad, []string{otherAudience, fresh}},
		{"an ID token of another repository", bad, []string{otherRepository, fresh}},
		{"a forged ID token", bad, []string{bearer(g.issuer.Forged()), fresh}},
		{"a spent secret of another name", bad, []string{withSecret(spentElsewhere)}},
		{"an admin of other names", having(config.None), []string{as("outsider"), fresh}},
		{"a live secret whose acquirer cannot read this", having(config.None), []string{withSecret(outsidersSecret)}},
		{"a live secret whose acquirer can read this", having(config.Read), []string{withSecret(readersSecret)}},
		{"the same as a password", having(config.Read), []string{basic(readersSecret)}},
		{"a reader", having(config.Read), []string{as("reader"), fresh}},
		{"a writer", having(config.Write), []string{as("writer"), fresh}},
		{"a writer by password", having(config.Write), []string{basic("lockd_writer"), fresh}},
		{"an ID token", having(config.Write), []string{bearer(g.issuer.Token(nil)), fresh}},
		{"an ID token as a password", having(config.Write), []string{basic(g.issuer.Token(nil)), fresh}},
		{"an admin", having(config.Admin), []string{"Authorization: bearer lockd_admin", fresh}},
		{"an admin of every top-level name", having(config.None), []string{as("shallow"), fresh}},
		{"a live secret whose acquirer is an admin of all", having(config.Read), []string{withSecret(rootsSecret)}},
		{"an admin of all", p.withRole, []string{as("root"), fresh}},
		{"the spent secret", p.spent, []string{withSecret(spent)}},
		{"the spent secret and an expired token", p.spent, []string{withSecret(spent), expired}},
		{"the live secret", p.live, []string{withSecret(live)}},
		{"the live secret and an expired token", p.live, []string{withSecret(live), expired}},
		{"the live secret and an unknown token", p.live, []string{withSecret(live), as("stranger")}},
	}
}

func TestEveryRouteWithEveryCredential(t *testing.T) {
	routes := New(Options{}).routes
	if len(routes) != len(promises) {
		t.Errorf("there are %d routes and %d promises", len(routes), len(promises))
	}
	for _, r := range routes {
		route := r.method + " " + r.path
		t.Run(route, func(t *testing.T) {
			t.Parallel()
			p, promised := promises[route]
			if !promised {
				t.Fatal("say who may call this route, here and in docs/operate/access.md")
			}
			g := startGuarded(t, Options{Page: http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})})
			name := "prod/0"
			visitors := g.visitors(p, name)
			for i := range visitors {
				v, before := visitors[i], g.everythingOf(name)
				request := strings.NewReplacer("{name}", name, "{file}", "app.js").Replace(route) + p.query
				got := g.send(request, strings.NewReader(p.body), v.headers...)
				if got.status != v.want {
					t.Errorf("%s: got %d %.200s, want %d", v.kind, got.status, got.body, v.want)
				}
				challenge := got.header.Get("WWW-Authenticate")
				if (challenge == "Bearer") != (got.status == http.StatusUnauthorized) {
					t.Errorf("%s: got %d with the challenge %q", v.kind, got.status, challenge)
				}
				changed := g.everythingOf(name) != before
				refused := v.want == 401 || v.want == 403 || v.want == 410
				if refused && (changed || strings.Contains(got.body, theState)) {
					t.Errorf("%s: a refused call changed or showed something: %s", v.kind, got.body)
				}
				if changed {
					name = fmt.Sprint("prod/", i+1)
					visitors = g.visitors(p, name)
				}
			}
		})
	}
}

func (g *guarded) everythingOf(name string) string {
	versions, err := g.states.Versions(g.t.Context(), name, 0)
	g.check(err)
	return fmt.Sprint(g.status(name).Revision, versions)
}

func TestEveryRouteIsDescribed(t *testing.T) {
	for _, r := range New(Options{}).routes {
		_, rest, _ := strings.Cut(string(openAPI), "\n  "+r.path+":\n")
		operations, _, _ := strings.Cut(rest, "\n  /")
		key := cmp.Or(map[string]string{"LOCK": "x-lock", "UNLOCK": "x-unlock"}[r.method], strings.ToLower(r.method))
		describedAsPublic := strings.Contains(operations, "security: []")
		if !strings.Contains(operations, "    "+key+":\n") || describedAsPublic != (r.need == public) {
			t.Errorf("openapi.yaml lacks %s %s, or is wrong about its need of a credential", r.method, r.path)
		}
	}
}
