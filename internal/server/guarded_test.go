package server

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/metrics"
	"github.com/lockd/lockd/internal/state"
	"github.com/lockd/lockd/pkg/backend/embedded"
	"github.com/lockd/lockd/pkg/lease"
)

// guarded is a server with access control, on the embedded store.
type guarded struct {
	*Server
	t      *testing.T
	url    string
	issuer *issuertest.Issuer
	leases *lease.Manager
	states *state.Store
}

// roles gives each token's entry. The token is "lockd_" and the entry's name.
var roles = map[string]string{
	"reader":    `read: ["prod/**"]`,
	"writer":    `write: ["prod/**"]`,
	"admin":     `admin: ["prod/**"]`,
	"outsider":  `admin: ["dev/**"]`,
	"mixed":     `write: ["dev/**"], read: ["prod/**"]`,
	"scattered": `read: ["a/*-ok", "c/**"]`,
	"root":      `admin: ["**"]`,
	"shallow":   `admin: ["*"]`,
}

const theState = `{"password":"only-for-readers"}`

func startGuarded(t *testing.T, options Options) *guarded {
	t.Helper()
	g := &guarded{t: t, issuer: issuertest.Start(t)}
	store, err := embedded.Open(t.TempDir())
	g.check(err)
	t.Cleanup(func() { store.Close() })
	g.leases, err = lease.Open(t.Context(), store, lease.Options{})
	g.check(err)
	t.Cleanup(g.leases.Close)
	options.Log, options.Metrics, options.Access = slog.New(slog.DiscardHandler), metrics.New("test"), g.rules(roles)
	g.states, g.Server = state.New(store, g.leases, state.LocalLimits, options.Log), New(options)
	g.Attach(g.leases, g.states)
	web := httptest.NewUnstartedServer(nil)
	web.Config = g.HTTP()
	web.Start()
	t.Cleanup(func() { g.Drain(); web.CloseClientConnections(); web.Close() })
	g.url = web.URL
	return g
}

func (g *guarded) check(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g *guarded) rules(tokens map[string]string) *auth.Rules {
	oidc := fmt.Sprintf("{issuer: %q, audience: lockd, claims: {repository: acme/infra}}", g.issuer.URL)
	text := "access:\n- {name: github, write: ['prod/**'], oidc: " + oidc + "}\n"
	for name, grants := range tokens {
		text += fmt.Sprintf("- {name: %s, token_sha256: %x, %s}\n", name, sha256.Sum256([]byte("lockd_"+name)), grants)
	}
	parsed, err := config.Parse("c.yaml", []byte(text))
	g.check(err)
	rules, _ := parsed.Access()
	return auth.New(rules, nil)
}

func bearer(token string) string { return "Authorization: Bearer " + token }
func as(name string) string      { return bearer("lockd_" + name) }
func basic(password string) string {
	return "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte("lockd:"+password))
}
func withSecret(secret string) string { return secretHeader + ": " + secret }

type reply struct {
	status int
	header http.Header
	body   string
}

// send makes a call such as "GET /healthz". One that fails has the status 0.
func (g *guarded) send(call string, body io.Reader, headers ...string) reply {
	method, path, _ := strings.Cut(call, " ")
	r, err := http.NewRequestWithContext(g.t.Context(), method, g.url+path, body)
	if err != nil {
		return reply{body: err.Error()}
	}
	for _, header := range headers {
		key, value, _ := strings.Cut(header, ": ")
		if key == "Host" {
			r.Host = value
		} else if key != "" {
			r.Header.Set(key, value)
		}
	}
	r.Close = true
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer response.Body.Close()
	answer, _ := io.ReadAll(response.Body) // a short answer fails the check that follows
	return reply{response.StatusCode, response.Header, string(answer)}
}

func (g *guarded) want(status int, text, call, body string, headers ...string) reply {
	g.t.Helper()
	got := g.send(call, strings.NewReader(body), headers...)
	if got.status != status || !strings.Contains(got.body, text) {
		g.t.Errorf("%s with %q: got %d %s, want %d %s", call, headers, got.status, got.body, status, text)
	}
	return got
}

func (g *guarded) later(call string, body io.Reader, headers ...string) <-chan reply {
	answer := make(chan reply, 1)
	go func() { answer <- g.send(call, body, headers...) }()
	return answer
}

// take returns the secret of a new lease, once it is known on other names too.
func (g *guarded) take(name, identity string) string {
	g.t.Helper()
	request := lease.Request{Identity: identity, TTL: lease.Duration(time.Hour)}
	grant, err := g.leases.Acquire(g.t.Context(), name, request, lease.Owner{Secret: rand.Text()})
	g.check(err)
	g.until("the secret to be known", func() bool {
		_, live, _ := g.leases.Recognise(g.t.Context(), "", grant.Secret)
		return live
	})
	return grant.Secret
}

func (g *guarded) spend(name, identity string) string {
	g.t.Helper()
	secret := g.take(name, identity)
	_, err := g.leases.Release(g.t.Context(), name, secret, lease.Outcome{})
	g.check(err)
	return secret
}

func (g *guarded) write(name string) {
	g.t.Helper()
	_, err := g.states.Write(g.t.Context(), name, lease.Claim{}, strings.NewReader(theState))
	g.check(err)
}

func (g *guarded) status(name string) lease.Status {
	g.t.Helper()
	status, err := g.leases.Status(g.t.Context(), name)
	g.check(err)
	return status
}

func (g *guarded) until(what string, done func() bool) {
	g.t.Helper()
	poll := time.NewTicker(time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(time.Minute); !done(); <-poll.C {
		if time.Now().After(deadline) {
			g.t.Fatalf("gave up waiting for %s", what)
		}
	}
}
