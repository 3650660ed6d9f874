package page_test

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
)

func tokenOf(role string) string { return "the-token-for-" + role }

// accessFor gives each role, on prod/**, to an identity named after it.
func accessFor(roles ...string) string {
	config := fmt.Sprintf("access:\n  - {name: ci, token_sha256: '%x', write: ['**']}\n",
		sha256.Sum256([]byte(tokenOf("ci"))))
	for _, role := range roles {
		config += fmt.Sprintf("  - {name: %s-bot, token_sha256: '%x', %[1]s: ['prod/**']}\n",
			role, sha256.Sum256([]byte(tokenOf(role))))
	}
	return config
}

func guardedDaemon(t *testing.T) *rig.Daemon {
	t.Helper()
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{Config: accessFor("read", "write", "admin")})
	d.Client = rig.Must(client.New(client.Options{Addr: d.Addr, Token: tokenOf("ci")}))(t)
	acquire(t, d.Client, "prod/vpc", client.Request{Who: "runner-1"})
	acquire(t, d.Client, "secret/vpc", client.Request{Who: "runner-2"})
	return d
}

func (b *tab) signIn(token string) {
	b.t.Helper()
	b.awaitFocus("[name=token]")
	b.press(token + kb.Enter)
}

func TestTheTokenStaysInItsTab(t *testing.T) {
	d := guardedDaemon(t)
	b := open(t, d, "")
	b.signIn("mistyped")
	b.sees("#sign-in", "Refused")
	b.signIn(" " + tokenOf("read") + " ")
	b.sees("body", "read-bot", "runner-1 as ci")
	b.lists("prod/vpc")

	b.do(chromedp.Reload())
	b.lists("prod/vpc")
	lasting := evaluate[string](b,
		`JSON.stringify([localStorage, document.cookie, location.href, document.body.innerHTML])`)
	if strings.Contains(lasting+strings.Join(b.calls(), " "), tokenOf("read")) {
		t.Error("the token is in storage that outlasts the tab, in an address or in the document")
	}
	open(t, d, "").sees("#view", "Sign in")

	b.click("#sign-out")
	b.sees("#view", "Sign in")
	b.lacks("body", "prod/vpc")
	b.do(chromedp.Reload())
	b.sees("#view", "Sign in")
}

func TestAWithdrawnTokenClearsThePage(t *testing.T) {
	d := guardedDaemon(t)
	b := open(t, d, "prod/vpc")
	b.signIn(tokenOf("write"))
	b.click("[name=cancel]")
	rig.WriteFile(t, filepath.Dir(d.ConfigFile), filepath.Base(d.ConfigFile), accessFor("read"))
	d.Signal(syscall.SIGHUP)
	b.sees("#sign-in", "Refused")
	b.awaitCount("dialog[open], #holders", 0)
	b.signIn(tokenOf("read"))
	b.sees("body", "read-bot", "runner-1")
}

func TestButtonsObeyRoles(t *testing.T) {
	d := guardedDaemon(t)
	hold(t, d.Client, "prod/frozen", "release-bot", "")
	for role, want := range map[string]string{
		"read":  "",
		"write": "Hold… Cancel run…",
		"admin": "Hold… Release hold… Cancel run… Force release…",
	} {
		b := open(t, d, "secret/vpc")
		b.signIn(tokenOf(role))
		b.sees("#trouble", "Refused", "needs the role read on secret/vpc")
		var usable []string
		for _, name := range []string{"prod/free", "prod/frozen", "prod/vpc"} {
			evaluate[string](b, `location.hash = "name=%s"`, name)
			b.sees("h1, #holders button", name, "…")
			usable = append(usable, b.text("#holders button:not([aria-disabled])"))
		}
		got := strings.Join(strings.Fields(strings.Join(usable, " ")), " ")
		if got != want {
			t.Errorf("%s may press %q, want %q", role, got, want)
		}
		b.click("[name=revoke]")
		opened := b.count("dialog[open]") == 1
		if opened != (role == "admin") {
			t.Errorf("for %s, a forced release opens its dialog: %v", role, opened)
		}
	}
}

func TestAWriterActsUnderItsIdentity(t *testing.T) {
	d := guardedDaemon(t)
	b := open(t, d, "prod/dns")
	b.signIn(tokenOf("write"))
	b.sees("#role", "Your role on this name is write")
	b.click("[name=hold]")
	b.fill("[name=reason]", "a freeze"+kb.Enter)
	b.sees("#holders", "the page as write-bot", "On hold")
	b.click("[name=unhold]")
	b.fill("[name=reason]", "done"+kb.Enter)
	b.sees("#outcome", "Released the hold")
}

func TestThePagesFilesNeedNoTokenAndNeverAnswer404(t *testing.T) {
	d := guardedDaemon(t)
	statuses := map[string]int{"/": http.StatusOK, "/ui/main.js": http.StatusOK, "/ui/prod/vpc": http.StatusBadRequest}
	for path, want := range statuses {
		response, err := http.Get(d.Addr + path)
		if err != nil {
			t.Fatal(err)
		}
		response.Body.Close()
		framing := response.Header.Get("X-Frame-Options")
		if response.StatusCode != want || framing != "DENY" {
			t.Errorf("%s: got %d with X-Frame-Options %q, want %d with DENY", path, response.StatusCode, framing, want)
		}
	}
}

func TestAProxyMayPutThePageUnderAPath(t *testing.T) {
	d := guardedDaemon(t)
	proxy := httptest.NewServer(http.StripPrefix("/tools/lockd", cluster.Proxy(rig.Must(url.Parse(d.Addr))(t))))
	t.Cleanup(proxy.Close)
	b := newTab(t)
	b.do(chromedp.Navigate(proxy.URL + "/tools/lockd/"))
	b.signIn(tokenOf("read"))
	b.click("tbody .name")
	b.sees("#holders", "runner-1")
}
