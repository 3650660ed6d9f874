// Package issuertest runs an OIDC issuer for tests. It also hands out ID tokens as GitHub's runner does.
package issuertest

import (
	"crypto/rand"
	"crypto/rsa"
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Claims is a token's payload, in which values are of any JSON type.
type Claims map[string]any

// Issuer signs tokens for the repository acme/infra, unless it is told otherwise.
type Issuer struct {
	URL string
	// Down makes it answer 503.
	Down atomic.Bool
	// Calls counts requests for its description and keys, and JobTokens those of a job for a token.
	Calls, JobTokens atomic.Int64
	// JobTokenSeconds is how long a job's token lasts.
	JobTokenSeconds atomic.Int64

	t   testing.TB
	key atomic.Pointer[jose.JSONWebKey]
}

const runnerToken = "the-runners-own-token"

// Start serves until the test ends.
func Start(t testing.TB) *Issuer {
	i := &Issuer{t: t}
	i.key.Store(firstKey())
	i.JobTokenSeconds.Store(300)
	server := httptest.NewServer(http.HandlerFunc(i.serve))
	t.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

var firstKey, secondKey = sync.OnceValue(newKey), sync.OnceValue(newKey)

func newKey() *jose.JSONWebKey {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		panic(err)
	}
	return &jose.JSONWebKey{Key: key, KeyID: rand.Text(), Algorithm: string(jose.RS256), Use: "sig"}
}

func (i *Issuer) serve(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	if r.URL.Path != "/job" {
		i.Calls.Add(1)
	}
	out := json.NewEncoder(w)
	fromRunner := r.URL.Query().Has("api-version") && r.Header.Get("Authorization") == "Bearer "+runnerToken
	switch {
	case i.Down.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
	case r.URL.Path == "/.well-known/openid-configuration":
		_ = out.Encode(map[string]string{"issuer": i.URL, "jwks_uri": i.URL + "/keys"})
	case r.URL.Path == "/keys":
		_ = out.Encode(jose.JSONWebKeySet{Keys: []jose.JSONWebKey{i.key.Load().Public()}})
	case r.URL.Path == "/job" && fromRunner:
		now := time.Now().Unix()
		expiry := now + i.JobTokenSeconds.Load()
		token := i.Token(Claims{"aud": r.URL.Query().Get("audience"), "iat": now, "exp": expiry})
		_ = out.Encode(map[string]string{"value": token})
		i.JobTokens.Add(1)
	default:
		w.WriteHeader(http.StatusForbidden)
	}
}

// JobEnv is the environment of a GitHub Actions job that may ask for tokens.
func (i *Issuer) JobEnv() []string {
	return []string{
		"ACTIONS_ID_TOKEN_REQUEST_URL=" + i.URL + "/job?api-version=2.0",
		"ACTIONS_ID_TOKEN_REQUEST_TOKEN=" + runnerToken,
	}
}

// Rotate replaces the issuer's key.
func (i *Issuer) Rotate() { i.key.Store(secondKey()) }

// Token signs the usual claims, with changes. A nil value removes a claim.
func (i *Issuer) Token(changes Claims) string { return i.sign(*i.key.Load(), changes) }

// Forged is a token that names the issuer's first key, and is signed with another.
func (i *Issuer) Forged() string {
	key := *secondKey()
	key.KeyID = firstKey().KeyID
	return i.sign(key, nil)
}

func (i *Issuer) sign(key jose.JSONWebKey, changes Claims) string {
	claims := Claims{
		"iss": i.URL, "aud": "lockd", "jti": rand.Text(),
		"iat": time.Now().Unix(), "exp": time.Now().Add(time.Hour).Unix(),
		"sub": "repo:acme/infra:ref:refs/heads/main", "repository": "acme/infra", "ref": "refs/heads/main",
	}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.RS256, Key: key}, nil)
	var token string
	if err == nil {
		token, err = jwt.Signed(signer).Claims(map[string]any(claims)).Serialize()
	}
	if err != nil {
		i.t.Error(err)
	}
	return token
}
