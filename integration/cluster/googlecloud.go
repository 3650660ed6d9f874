package cluster

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/http/httputil"
	"path"
	"strings"
	"sync"
	"testing"
	"time"
)

// GoogleCloud puts the emulator at Google's own addresses, beside stand-ins for the services that issue tokens, which
// were written from Google's documentation.
//
// An access token shows how it was obtained. For a service account's key it is the account's address, for a refresh
// token or a federated token it is that token, and for impersonation it is TOKEN>DELEGATE>…>ACCOUNT.
// Only the token given to [GoogleCloud.Accept] opens the storage.
type GoogleCloud struct {
	*FakeHosts

	mu       sync.Mutex
	accepted string
	uploads  []*http.Request
}

// StartCloud puts a cloud in front of the emulator. Each test can have its own.
func (g *GCS) StartCloud(t testing.TB) *GoogleCloud {
	t.Helper()
	c := &GoogleCloud{}
	emulator := quietProxy(func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host, p.Out.Host = "http", g.Endpoint, g.Endpoint
	})
	routes := http.NewServeMux()
	routes.HandleFunc("storage.googleapis.com/", func(w http.ResponseWriter, r *http.Request) {
		c.recordUpload(r)
		if !c.accepts(r) {
			http.Error(w, `{"error": {"message": "The caller does not have access."}}`, http.StatusForbidden)
			return
		}
		emulator.ServeHTTP(w, r)
	})
	routes.HandleFunc("POST oauth2.googleapis.com/token", issueGoogleToken)
	routes.HandleFunc("POST sts.googleapis.com/v1/token", issueGoogleToken)
	routes.HandleFunc("POST iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/", impersonate)
	c.FakeHosts = startFakeHosts(t, routes, "*.googleapis.com")
	return c
}

// Env returns the variables, as NAME=VALUE, that lead Google's libraries here. They hold no credentials.
func (c *GoogleCloud) Env() []string { return c.env }

// Accept sets the token that has every right.
func (c *GoogleCloud) Accept(token string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.accepted = token
}

// Upload returns the first request that uploaded the object, without its body, or nil.
func (c *GoogleCloud) Upload(object string) *http.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.uploads {
		if r.URL.Query().Get("name") == object {
			return r
		}
	}
	return nil
}

func (c *GoogleCloud) recordUpload(r *http.Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if strings.HasPrefix(r.URL.Path, "/upload/") {
		c.uploads = append(c.uploads, r.Clone(r.Context()))
	}
}

func (c *GoogleCloud) accepts(r *http.Request) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return bearerToken(r) == c.accepted
}

func issueGoogleToken(w http.ResponseWriter, r *http.Request) {
	var claims struct{ Iss string }
	parts := strings.Split(r.FormValue("assertion"), ".")
	if len(parts) == 3 {
		payload, _ := base64.RawURLEncoding.DecodeString(parts[1])
		_ = json.Unmarshal(payload, &claims) // a bad assertion gives no token
	}
	token := cmp.Or(claims.Iss, r.FormValue("refresh_token"), r.FormValue("subject_token"))
	answerJSON(`{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)(w, r)
}

func impersonate(w http.ResponseWriter, r *http.Request) {
	var request struct{ Delegates []string }
	err := json.NewDecoder(r.Body).Decode(&request)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	chain := []string{bearerToken(r)}
	for _, account := range append(request.Delegates, strings.TrimSuffix(r.URL.Path, ":generateAccessToken")) {
		chain = append(chain, path.Base(account))
	}
	expiry := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	answerJSON(`{"accessToken": %q, "expireTime": %q}`, strings.Join(chain, ">"), expiry)(w, r)
}
