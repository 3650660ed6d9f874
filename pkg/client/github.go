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
	// fetching is a lock that a context can give up on.
	fetching chan struct{}
	latest   atomic.Pointer[idToken]
}

type idToken struct {
	text  string
	stale time.Time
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

func (g *githubTokens) last() string {
	if token := g.latest.Load(); token != nil {
		return token.text
	}
	return ""
}

// current replaces a token that is half-way through its life. If that fails, the old one may still serve.
func (g *githubTokens) current(ctx context.Context) string {
	if token := g.latest.Load(); token != nil && time.Now().After(token.stale) {
		_, _ = g.replace(ctx, token.text)
	}
	return g.last()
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
	if g.last() == old {
		asked := time.Now()
		text, err := g.fetch(ctx)
		if err != nil {
			return "", fmt.Errorf("GitHub has given no ID token: %w", err)
		}
		g.latest.Store(&idToken{text, asked.Add(lifeOf(text) / 2)})
	}
	return g.last(), nil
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
	switch status := response.StatusCode; {
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return "", outage{error: errors.New("it answered " + response.Status)}
	case status != http.StatusOK || err != nil || answer.Value == "":
		return "", errors.New("it answered " + response.Status + ", with no token")
	}
	return answer.Value, nil
}

// lifeOf compares a token's own times, so that this machine's clock may be wrong.
func lifeOf(token string) time.Duration {
	_, rest, _ := strings.Cut(token, ".")
	encoded, _, _ := strings.Cut(rest, ".")
	payload, err := base64.RawURLEncoding.DecodeString(encoded)
	var claims struct{ Iat, Exp int64 }
	if err != nil || json.Unmarshal(payload, &claims) != nil || claims.Iat == 0 {
		return time.Minute // a token that lapses sooner is replaced when it is refused
	}
	return time.Duration(claims.Exp-claims.Iat) * time.Second
}
