package client

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"sync/atomic"
	"time"
)

const githubTimeout = 5 * time.Second

// githubTokens fetches the ID tokens of a GitHub Actions job, from the first time that a daemon asks for a credential.
// The audience is the client's choice: a server that could choose it could get tokens for a cloud account.
type githubTokens struct {
	url, bearer, audience string
	// fetching is a mutex, in the form of a channel so that the wait for it can end with a context.
	fetching chan struct{}
	latest   atomic.Pointer[idToken]
}

type idToken struct {
	text      string
	replaceAt time.Time
}

// newGitHubTokens returns nil outside a job that has the permission id-token: write.
func newGitHubTokens(audience string) *githubTokens {
	address, bearer := os.Getenv("ACTIONS_ID_TOKEN_REQUEST_URL"), os.Getenv("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
	if address == "" || bearer == "" {
		return nil
	}
	return &githubTokens{url: address, bearer: bearer, audience: audience, fetching: make(chan struct{}, 1)}
}

func githubHint() string {
	if os.Getenv("GITHUB_ACTIONS") == "" {
		return ""
	}
	return ", or give the job the permission `id-token: write`"
}

// cached returns the latest token, however old, or "" if there is none.
func (g *githubTokens) cached() string {
	token := g.latest.Load()
	if token == nil {
		return ""
	}
	return token.text
}

// current is like cached, but first replaces a token that is half-way through its life.
// If that fails, the old one may still be accepted.
func (g *githubTokens) current(ctx context.Context) string {
	token := g.latest.Load()
	if token != nil && time.Now().After(token.replaceAt) {
		_, _ = g.replace(ctx, token.text)
	}
	return g.cached()
}

// replace returns a newer token than old. Its error is an outage if GitHub may yet give one.
func (g *githubTokens) replace(ctx context.Context, old string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, githubTimeout)
	defer cancel()
	select {
	case g.fetching <- struct{}{}:
		defer func() { <-g.fetching }()
	case <-ctx.Done():
		return "", outage{error: fmt.Errorf("GitHub has given no ID token: %w", ctx.Err())}
	}
	if g.cached() == old {
		asked := time.Now()
		text, err := g.fetch(ctx)
		if err != nil {
			return "", fmt.Errorf("GitHub has given no ID token: %w", err)
		}
		g.latest.Store(&idToken{text, asked.Add(lifetimeOf(text) / 2)})
	}
	return g.cached(), nil
}

func (g *githubTokens) fetch(ctx context.Context) (string, error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, g.url, nil)
	if err != nil {
		return "", errors.New("ACTIONS_ID_TOKEN_REQUEST_URL is not a URL")
	}
	r.URL.RawQuery = strings.TrimPrefix(r.URL.RawQuery+"&audience="+url.QueryEscape(g.audience), "&")
	r.Header.Set("Authorization", "Bearer "+g.bearer)
	response, err := http.DefaultClient.Do(r)
	if err != nil {
		return "", outage{error: errors.Unwrap(err)}
	}
	defer response.Body.Close()
	var answer struct{ Value string }
	err = json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&answer)
	status := response.StatusCode
	switch {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return "", outage{error: errors.New("it answered " + response.Status)}
	case status != http.StatusOK || err != nil || answer.Value == "":
		return "", errors.New("it answered " + response.Status + ", with no token")
	}
	return answer.Value, nil
}

// lifetimeOf returns how long a token lasts. It compares the token's own times, so this machine's clock may be wrong.
func lifetimeOf(token string) time.Duration {
	const unknown = time.Minute // a token that expires sooner is replaced when it is refused
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	if err != nil {
		return unknown
	}
	var claims struct{ Iat, Exp int64 }
	err = json.Unmarshal(payload, &claims)
	if err != nil || claims.Iat == 0 {
		return unknown
	}
	return time.Duration(claims.Exp-claims.Iat) * time.Second
}
