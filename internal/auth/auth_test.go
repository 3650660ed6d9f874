package auth

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/auth/issuertest"
	"github.com/lockd/lockd/internal/config"
)

type claims = issuertest.Claims

func rulesOf(t *testing.T, previous *Rules, format string, args ...any) *Rules {
	t.Helper()
	parsed, err := config.Parse("c.yaml", fmt.Appendf(nil, "access:\n"+format, args...))
	if err != nil {
		t.Fatal(err)
	}
	rules, _ := parsed.Access()
	return New(rules, previous)
}

const githubRules = `
- name: any-branch
  oidc: {issuer: %q, audience: lockd, claims: {repository: "acme/*"}}
  read: ["**"]
- name: main
  oidc: {issuer: %[1]q, audience: lockd, claims: {repository: acme/infra, ref: [refs/heads/main, "refs/tags/v*"]}}
  write: ["prod/**"]
- name: typed
  oidc: {issuer: %[1]q, audience: other, claims: {project_id: 12345678901234567, ref_protected: true, groups: ops}}
`

func TestIDTokens(t *testing.T) {
	issuer, stranger := issuertest.Start(t), issuertest.Start(t)
	rules := rulesOf(t, nil, githubRules, issuer.URL)
	parts := strings.Split(issuer.Token(nil), ".")
	withHeader := func(header, signature string) string {
		return base64.RawURLEncoding.EncodeToString([]byte(header)) + "." + parts[1] + "." + signature
	}
	typed := func(c claims) string {
		c["aud"] = "other"
		return issuer.Token(c)
	}
	const noMatch = "error: no access entry matches"
	inAnHour := time.Now().Add(time.Hour).Unix()
	for name, c := range map[string]struct{ token, want string }{
		"numbers, booleans, lists": {
			typed(claims{"project_id": 12345678901234567, "ref_protected": true, "groups": []string{"a", "ops"}}),
			"typed",
		},
		"GitLab's strings": {
			typed(claims{"project_id": "12345678901234567", "ref_protected": "true", "groups": "ops"}), "typed",
		},
		"a number that is near": {
			typed(claims{"project_id": 12345678901234568, "ref_protected": true, "groups": "ops"}), noMatch,
		},
		"every rule that matches":   {issuer.Token(nil), "any-branch+main"},
		"one of several values":     {issuer.Token(claims{"ref": "refs/tags/v1.2"}), "any-branch+main"},
		"another branch":            {issuer.Token(claims{"ref": "refs/heads/main2"}), "any-branch"},
		"a missing claim":           {issuer.Token(claims{"ref": nil}), "any-branch"},
		"one of several audiences":  {issuer.Token(claims{"aud": []string{"x", "lockd"}, "ref": ""}), "any-branch"},
		"another owner":             {issuer.Token(claims{"repository": "acme2/infra"}), noMatch},
		"a star in the token":       {issuer.Token(claims{"repository": "*/infra"}), noMatch},
		"another audience":          {issuer.Token(claims{"aud": "sts"}), `error: audience ["sts"]`},
		"expired":                   {issuer.Token(claims{"exp": 1000}), "error: expired at 1970-01-01T00:16:40Z"},
		"no expiry":                 {issuer.Token(claims{"exp": nil}), "error: expired"},
		"not valid yet":             {issuer.Token(claims{"nbf": inAnHour}), "error: not valid yet"},
		"another key":               {issuer.Forged(), "error: not signed by its issuer"},
		"no signature":              {withHeader(`{"alg":"none"}`, ""), "error: not signed by its issuer"},
		"a symmetric signature":     {withHeader(`{"alg":"HS256"}`, parts[2]), "error: malformed"},
		"an issuer that is unknown": {stranger.Token(nil), "error: no access entry has the ID token's issuer"},
		"not a JWT":                 {"eyJ.a.b", "error: malformed"},
	} {
		proof, err := rules.Verify(t.Context(), c.token)
		cause, bad := strings.CutPrefix(c.want, "error: ")
		caller := rules.Caller(proof)
		refused := err != nil && strings.Contains(err.Error(), cause) && !errors.Is(err, ErrIssuerDown)
		if !bad && (err != nil || caller.Identity() != c.want) {
			t.Errorf("%s: got %q, %v; want %q", name, caller.Identity(), err, c.want)
		} else if bad && (!refused || caller.Known()) {
			t.Errorf("%s: got %v, want a bad token: %s", name, err, cause)
		}
	}
	calls := stranger.Calls.Load()
	if calls != 0 {
		t.Errorf("an issuer that is not configured got %d calls", calls)
	}
}

func TestIssuerThatIsDownIsNoBadCredential(t *testing.T) {
	issuer := issuertest.Start(t)
	rules := rulesOf(t, nil, githubRules, issuer.URL)
	want := func(when string, want error) {
		t.Helper()
		_, err := rules.Verify(t.Context(), issuer.Token(nil))
		if !errors.Is(err, want) {
			t.Fatalf("%s: got %v, want %v", when, err, want)
		}
	}
	age := func(by time.Duration) { rules.issuers[issuer.URL].newest.Load().created = time.Now().Add(-by) }
	issuer.Down.Store(true)
	want("before any key is known", ErrIssuerDown)
	issuer.Down.Store(false)
	want("once it is up", nil)
	issuer.Down.Store(true)
	rules = rulesOf(t, rules, githubRules, issuer.URL)
	want("with known keys, after a reload", nil)
	age(maxKeyAge)
	want("with old keys", nil)
	age(maxKeyAgeInOutage)
	want("with keys that are too old", ErrIssuerDown)
	age(0)
	issuer.Rotate()
	want("with a new key that cannot be fetched", ErrIssuerDown)
	issuer.Down.Store(false)
	want("with a new key", nil)
}

func TestWithdrawnKeyStopsWorking(t *testing.T) {
	issuer := issuertest.Start(t)
	rules, token := rulesOf(t, nil, githubRules, issuer.URL), issuer.Token(nil)
	_, err := rules.Verify(t.Context(), token)
	if err != nil {
		t.Fatal(err)
	}
	issuer.Rotate()
	rules.issuers[issuer.URL].newest.Load().created = time.Now().Add(-maxKeyAge)
	_, err = rules.Verify(t.Context(), token)
	if !errors.Is(err, errSignature) {
		t.Errorf("got %v, want %v", err, errSignature)
	}
}

func TestBadSignaturesDoNotFloodTheIssuer(t *testing.T) {
	issuer := issuertest.Start(t)
	rules, forged, start := rulesOf(t, nil, githubRules, issuer.URL), issuer.Forged(), time.Now()
	var callers sync.WaitGroup
	for range 13 {
		_, err := rules.Verify(t.Context(), forged)
		if !errors.Is(err, errSignature) {
			t.Errorf("got %v, want %v", err, errSignature)
		}
		callers.Go(func() {
			_, err := rules.Verify(t.Context(), issuer.Token(nil))
			if err != nil {
				t.Errorf("a genuine token meanwhile: %v", err)
			}
		})
	}
	callers.Wait()
	calls, allowed := issuer.Calls.Load(), 10+int64(time.Since(start).Seconds())
	if calls > allowed {
		t.Errorf("the issuer got %d calls, want at most %d", calls, allowed)
	}
}

func TestTokensRolesAndPrefixes(t *testing.T) {
	old, oldHash := NewToken()
	token, hash := NewToken()
	const entry = `- {name: ci, token_sha256: [%s, %s], read: ["prod/**", "prod/eu/*", "dev/a*"], admin: prod/db}`
	rules := rulesOf(t, nil, entry, oldHash, strings.ToUpper(hash))
	_, err := rules.Verify(t.Context(), hash)
	if err == nil {
		t.Error("the hash serves as a token")
	}
	for _, token := range []string{old, token} {
		proof, err := rules.Verify(t.Context(), token)
		if err != nil {
			t.Fatal(err)
		}
		c := rules.Caller(proof)
		got := fmt.Sprint(c.Role("prod/db"), c.Role("prod/x"), c.Role("production"))
		if got != "admin read none" {
			t.Errorf("roles: got %s", got)
		}
		for prefix, want := range map[string][]string{
			"": {"dev/a", "prod"}, "p": {"prod"}, "prod/eu": {"prod/eu"}, "x": nil,
		} {
			got := c.Prefixes(prefix)
			if !slices.Equal(got, want) {
				t.Errorf("prefixes within %q: got %q, want %q", prefix, got, want)
			}
		}
	}
	reader := rules.Reader("gone+ci", "own")
	got := fmt.Sprint(reader.Role("prod/db"), reader.Role("own"), reader.Role("other"))
	if got != "read read none" {
		t.Errorf("a secret's roles: got %s", got)
	}
}
