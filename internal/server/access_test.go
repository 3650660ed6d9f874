package server

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	lockID   = "6e1f2a3b-0000-4000-8000-123456789abc"
	lockBody = `{"ID":"` + lockID + `","Who":"claimed"}`
)

func TestHistoryAndVersionsRecordWhoAuthenticated(t *testing.T) {
	g := startGuarded(t, Options{})
	g.want(400, "unknown field", "POST /v1/locks/prod/a", `{"identity":"admin"}`, as("writer"))
	g.want(200, `"identity":"github"`, "POST /v1/locks/prod/a", `{"who":"claimed"}`, bearer(g.issuer.Token(nil)))
	g.want(200, "", "POST /v1/revoke/prod/a", `{"who":"ann"}`, as("admin"))
	g.want(200, "by ann as admin", "GET /v1/history/prod/a", "", as("reader"))
	g.want(200, `"identity":"writer"`, "POST /v1/hold/prod/b", `{"for":"1h"}`, as("writer"))
	g.want(200, `"identity":"writer"`, "LOCK /tf/prod/c", lockBody, basic("lockd_writer"))
	g.want(200, "", "POST /tf/prod/d", theState, basic("lockd_writer"))
	g.want(200, `"identity":"writer"`, "GET /v1/versions/prod/d", "", as("reader"))
}

func TestCallerLearnsItsRoles(t *testing.T) {
	g := startGuarded(t, Options{})
	g.want(200, `{"access_control":true,"identity":"mixed"}`, "GET /v1/access", "", as("mixed"))
	for name, role := range map[string]string{"prod/a": "read", "dev/a": "write", "x": "none"} {
		g.want(200, `{"role":"`+role+`"}`, "GET /v1/access/"+name, "", as("mixed"))
	}
	g.access.Store(nil)
	g.want(200, `{"access_control":false,"identity":""}`, "GET /v1/access", "")
	g.want(200, `{"role":"admin"}`, "GET /v1/access/x", "")
}

func TestTerraformsLockIDOutlastsItsPassword(t *testing.T) {
	g := startGuarded(t, Options{})
	expired := basic(g.issuer.Token(issuertest.Claims{"exp": 1}))
	g.want(401, "expired", "LOCK /tf/prod/a", lockBody, expired)
	g.want(200, "", "LOCK /tf/prod/a", lockBody, basic(g.issuer.Token(nil)))
	g.want(200, "", "POST /tf/prod/a?ID="+lockID, theState, expired)
	g.want(403, "", "POST /tf/prod/b?ID="+lockID, theState, expired, withSecret(g.take("prod/c", "writer")))
	g.want(200, "", "UNLOCK /tf/prod/a", lockBody, expired)
	g.want(200, "", "UNLOCK /tf/prod/a", lockBody, expired)
	g.want(200, "", "UNLOCK /tf/prod/a", lockBody, basic("lockd_writer"))
	g.want(409, "The write is kept", "POST /tf/prod/a?ID="+lockID, `{"late":1}`, expired)
	g.want(410, "", "GET /tf/prod/a?ID="+lockID, "", expired)
}

func TestShortLockIDIsNoCredential(t *testing.T) {
	g := startGuarded(t, Options{})
	g.want(200, "", "LOCK /tf/prod/a", `{"ID":"1"}`, as("writer"))
	g.want(401, "", "GET /tf/prod/a?ID=1", "")
	g.want(401, "", "UNLOCK /tf/prod/a", `{"ID":"1"}`)
	g.want(403, "", "UNLOCK /tf/prod/a", `{"ID":"1"}`, as("reader"))
	g.want(200, "", "UNLOCK /tf/prod/a", `{"ID":"1"}`, as("writer"))
}

func TestForceUnlockNeedsAdmin(t *testing.T) {
	g := startGuarded(t, Options{})
	spent := g.spend("prod/a", "writer")
	g.want(200, "", "LOCK /tf/prod/a", lockBody, as("writer"))
	for _, body := range []string{"", `{"ID":"` + g.status("prod/a").Holders[0].ID + `"}`} {
		const denial = "needs the role admin on prod/a, where writer has write"
		g.want(403, denial, "UNLOCK /tf/prod/a", body, basic("lockd_writer"))
		g.want(200, "", "UNLOCK /tf/prod/a", body, basic(spent))
	}
	if len(g.status("prod/a").Holders) != 1 {
		t.Fatal("the lock was revoked without admin")
	}
	g.want(200, "", "UNLOCK /tf/prod/a", "", basic("lockd_admin"))
	g.want(200, "by admin: force-unlock", "GET /v1/history/prod/a", "", as("reader"))
}

// A secret must admit only a call that the handler will hold against that same secret.
func TestOneSecretDoesNotAdmitAnother(t *testing.T) {
	g := startGuarded(t, Options{})
	spent := g.spend("prod/a", "writer")
	g.want(410, "", "POST /v1/locks/prod/a", "", bearer(spent))
	g.want(401, "", "POST /v1/locks/prod/a", "", bearer(spent), withSecret("a-secret-of-no-lease"))
	g.want(401, "", "LOCK /tf/prod/a?ID="+spent, lockBody)
	g.want(410, "", "LOCK /tf/prod/a", lockBody, basic(spent))
	g.want(401, "", "POST /tf/prod/a", theState, basic(spent), withSecret("a-secret-of-no-lease"))
	status := g.status("prod/a")
	if len(status.Holders) > 0 {
		t.Errorf("a spent secret got %+v", status.Holders)
	}
}

func TestSpentSecretLearnsOfNoStateAndReadsNone(t *testing.T) {
	g := startGuarded(t, Options{})
	sawNone := g.spend("prod/a", "writer")
	g.want(404, "", "GET /tf/prod/a", "", basic(sawNone))
	g.write("prod/a")
	g.want(404, "there was none under this lease", "GET /tf/prod/a", "", basic(sawNone))
	g.want(410, "has ended", "GET /tf/prod/a", "", basic(g.spend("prod/a", "writer")))
}

func TestSecretThatIsForgottenDuringAnUploadIsRefused(t *testing.T) {
	g := startGuarded(t, Options{})
	secret := g.spend("prod/a", "writer")
	body, upload := io.Pipe()
	answer := g.later("POST /tf/prod/a", body, basic(secret))
	_, err := io.WriteString(upload, "{")
	g.check(err)
	g.until("the write to be admitted", func() bool { return len(g.working.slots) == 1 })
	g.until("the secret to be forgotten", func() bool {
		g.spend("prod/a", "writer")
		l, _, _ := g.leases.Recognise(t.Context(), "prod/a", secret)
		return l == nil
	})
	upload.Close()
	got := <-answer
	if got.status != http.StatusConflict {
		t.Errorf("got %d %s, want 409", got.status, got.body)
	}
	g.want(404, "", "GET /tf/prod/a", "", as("reader"))
}

func TestListsShowOnlyWhatTheCallerMayRead(t *testing.T) {
	g := startGuarded(t, Options{})
	readable := []string{"a/0-ok", "a/z-ok", "c", "c/1", "c/2"}
	for _, name := range append([]string{"b", "cx", "d"}, readable...) {
		g.take(name, "")
	}
	for i := range minScanSize + 5 {
		g.take(fmt.Sprint("a/hidden-", i), "")
	}
	for _, limit := range []int{0, 1, 2, 5, 1000} {
		var names []string
		for page, more := (lease.Locks{}), true; more; more = page.Next != "" {
			list := fmt.Sprintf("GET /v1/locks?limit=%d&after=%s", limit, page.Next)
			got := g.want(200, "", list, "", as("scattered"))
			page = lease.Locks{}
			g.check(json.Unmarshal([]byte(got.body), &page))
			for _, status := range page.Locks {
				names = append(names, status.Name)
			}
			if page.Next != "" && (len(page.Locks) != limit || !slices.Contains(readable, page.Next)) {
				t.Fatalf("limit %d: a page of %d has the next %q", limit, len(page.Locks), page.Next)
			}
		}
		if !slices.Equal(names, readable) {
			t.Errorf("limit %d: got %q, want %q", limit, names, readable)
		}
	}
	g.want(200, `{"locks":[],"next":""}`, "GET /v1/locks?prefix=a/hidden&limit=1", "", as("scattered"))
	g.want(400, "limit", "GET /v1/locks?limit=1001", "", as("scattered"))
}

func TestNewRulesEndWaitsThatTheyDoNotAllow(t *testing.T) {
	g := startGuarded(t, Options{})
	g.write("prod/b")
	secret := g.take("prod/a", "writer")
	removed := g.later("POST /v1/locks/prod/a", strings.NewReader(`{"wait":"1h"}`), as("writer"))
	g.until("a waiter", func() bool { return len(g.status("prod/a").Waiters) == 1 })
	kept := g.later("POST /v1/locks/prod/a", strings.NewReader(`{"wait":"1h"}`), bearer(g.issuer.Token(nil)))
	g.until("two waiters", func() bool { return len(g.status("prod/a").Waiters) == 2 })
	g.want(200, theState, "GET /tf/prod/b", "", basic(secret))

	fewer := maps.Clone(roles)
	delete(fewer, "writer")
	g.SetAccess(g.rules(fewer))
	got := <-removed
	if got.status != http.StatusForbidden {
		t.Errorf("the removed token's wait: got %d %s", got.status, got.body)
	}
	g.want(401, "", "GET /v1/locks", "", as("writer"))
	g.want(403, "", "GET /tf/prod/b", "", basic(secret))
	g.want(200, "", "PUT /v1/locks/prod/a", "", withSecret(secret), as("writer"))
	g.want(204, "", "DELETE /v1/locks/prod/a", "", withSecret(secret), as("writer"))
	got = <-kept
	if got.status != http.StatusOK {
		t.Errorf("the other wait: got %d %s", got.status, got.body)
	}
}

func TestIssuerThatIsDownGives503AndHoldsUpNoLease(t *testing.T) {
	g := startGuarded(t, Options{})
	g.issuer.Down.Store(true)
	token, secret := bearer(g.issuer.Token(nil)), withSecret(g.take("prod/a", "github"))
	g.want(200, "", "PUT /v1/locks/prod/a", "", token, secret)
	g.want(200, "", "GET /v1/locks/prod/a", "", token, secret)
	g.want(204, "", "DELETE /v1/locks/prod/a", "", token, secret)
	calls := g.issuer.Calls.Load()
	if calls > 0 {
		t.Errorf("a lease's own calls asked the issuer %d times", calls)
	}
	g.want(503, "cannot be fetched", "POST /v1/locks/prod/a", "", token)
}

func TestForgeries(t *testing.T) {
	const other = "Origin: https://other.test"
	const crossSite, sameOrigin = "Sec-Fetch-Site: cross-site", "Sec-Fetch-Site: same-origin"
	link := []string{crossSite, "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: document"}
	page := func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "page ", r.URL.Path) }
	g := startGuarded(t, Options{Page: http.HandlerFunc(page)})
	g.want(200, "", "GET /v1/locks", "", as("reader"), "Host: lockd.test", other, crossSite)
	g.want(200, "", "GET /v1/locks", "", basic("lockd_reader"), "Host: inner.test", other, sameOrigin)
	g.want(200, "page /", "GET /", "", append(link, basic("lockd_admin"))...)
	g.want(403, "Origin", "POST /v1/revoke/prod/a", "", basic("lockd_admin"), crossSite)
	g.want(403, "Origin", "POST /v1/revoke/prod/a", "", basic("lockd_admin"), other)
	g.want(403, "Origin", "GET /tf/prod/a", "", append(link, basic("lockd_admin"))...)

	g.access.Store(nil)
	g.want(200, "page /", "GET /?from=chat", "", link...)
	g.want(200, "page /ui/a/b.js", "GET /ui/a/b.js", "", sameOrigin)
	g.want(403, "Origin", "GET /", "", crossSite, "Sec-Fetch-Mode: navigate", "Sec-Fetch-Dest: iframe")
	g.want(403, "Host", "GET /", "", append(link, "Host: other.test")...)
	g.want(403, "Origin", "GET /v1/locks", "", link...)
	g.want(403, "Origin", "POST /v1/revoke/prod/a", "", link...)
	g.want(403, "Origin", "POST /v1/revoke/prod/a", "", other)
}
