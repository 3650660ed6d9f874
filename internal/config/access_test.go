package config

import (
	"strings"
	"testing"
)

const (
	someHash = "9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08"
	someRule = "- name: ci\n  token_sha256: " + someHash + "\n"
)

func withClaims(issuer, claims string) string {
	return "- name: gh\n  oidc: {issuer: '" + issuer + "', audience: lockd, claims: {" + claims + "}}\n"
}

func TestEmptyAccessSectionIsStillAccessControl(t *testing.T) {
	for text, want := range map[string]bool{
		"": false, "policies: []": false, "access:": true, "access: []": true, "access:\n" + someRule: true,
	} {
		_, present := mustParse(t, text).Access()
		if present != want {
			t.Errorf("%q: got %v, want %v", text, present, want)
		}
	}
}

func TestBadAccessEntriesNameTheirLineAndCause(t *testing.T) {
	for _, c := range []struct{ entries, want string }{
		{"- name: ci\n", ":2: ci has neither token_sha256 nor oidc"},
		{"- token_sha256: " + someHash, ":2: this access entry has no name"},
		{"- name: a+b\n", `:2: name: "a+b" is not a name`},
		{"- name: ci\n  token_sha256: lockd_SECRET\n", ":3: token_sha256: this must be the token's SHA-256"},
		{
			"- name: ci\n  token_sha256: e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855\n",
			"an empty token",
		},
		{"- name: ci\n  token_sha256:\n", ":3: token_sha256: the value is missing"},
		{someRule + someRule, ":4: name: ci is already the name of the entry on line 2"},
		{someRule + strings.Replace(someRule, "ci", "cd", 1), ":5: token_sha256: the same token is on line 3"},
		{someRule + "  wirte: [a]\n", `:4: unknown key "wirte" in an access entry; did you mean "write"?`},
		{someRule + "  write:\n  - a\n  - b**\n", ":6: write: in the pattern"},
		{someRule + "  write: {a: b}\n", ":4: write: this takes a value, or a list"},
		{someRule + "  write: prod/*, dev/*\n", ":4: write: this has a comma"},
		{withClaims("https://x.test", "repository: a/b") + "  token_sha256: " + someHash, ":2: gh has both"},
		{withClaims("http://x.test", "repository: a/b"), "must use https"},
		{withClaims("x.test", "repository: a/b"), ":3: issuer: this must be a URL"},
		{withClaims("https://x.test", "repository: ''"), "the value is empty"},
		{withClaims("https://x.test", "repository: []"), "the value is empty"},
		{withClaims("https://x.test", "repository: a/b, repository: a/c"), "already set"},
		{"- name: gh\n  oidc: {issuer: 'https://x.test', claims: {repository: a/b}}", ":3: oidc: audience is missing"},
		{"- name: k\n  oidc: {jwks_url: 'http://x.test/keys'}", ":3: jwks_url: \"http://x.test/keys\" must use https"},
		{"- name: k\n  oidc: {token_file: " + strings.Repeat("SECRET", 99) + "}", "takes the path"},
		{
			withClaims("https://x.test", "sub: a") +
				"- {name: k, oidc: {issuer: 'https://x.test', audience: a, claims: {sub: b}, ca_file: c}}",
			":4: gh and k have the same issuer",
		},
		{"- name: gh\n  oidc: {audience: a, claims: {repository: a/b}}", ":3: oidc: issuer is missing"},
	} {
		_, err := Parse("c.yaml", []byte("access:\n"+c.entries))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%q: got %v, want %q", c.entries, err, c.want)
		}
	}
}

func TestOIDCRuleMustPinAnOwner(t *testing.T) {
	const github, cluster = "https://token.actions.githubusercontent.com", "https://cluster.test"
	for _, c := range []struct {
		issuer, claims string
		pins           bool
	}{
		{github, "repository: acme/infra, ref: refs/heads/main", true},
		{github, "repository: 'acme/*'", true},
		{github, "repository_owner_id: 42", true},
		{github, "sub: 'repo:acme/infra:environment:prod'", true},
		{"https://gitlab.com", "namespace_path: acme", true},
		{cluster, "sub: 'system:serviceaccount:ci:runner'", true},
		{cluster, "sub: 'system:serviceaccount:ci:*'", true},
		{github, "sub: 'system:serviceaccount:ci:*'", false},
		{cluster, "sub: 'system:*'", false},
		{github, "", false},
		{github, "ref: refs/heads/main, environment: prod", false},
		{github, "repository: '*/infra'", false},
		{github, "repository: 'acme*/infra'", false},
		{github, "repository: [acme/infra, '**']", false},
		{github, "repository_owner: '*'", false},
		{github, "job_workflow_ref: acme/ci/.github/workflows/a.yml@refs/heads/main", false},
		{github, "sub: 'repo:*/infra'", false},
		{github, "sub: 'environment:prod'", false},
		{cluster, "sub: 'ref:refs/heads/*'", false},
	} {
		_, err := Parse("c.yaml", []byte("access:\n"+withClaims(c.issuer, c.claims)))
		if (err == nil) != c.pins || err != nil && !strings.Contains(err.Error(), "pin no repository or owner") {
			t.Errorf("%s: got %v, want pinned = %v", c.claims, err, c.pins)
		}
	}
}

func TestSubjectFromAWSIsNotWidenedButWarnedOf(t *testing.T) {
	const pullRequest, main = "repo:acme/infra:pull_request", "repo:acme/infra:ref:refs/heads/main"
	for subject, want := range map[string]struct{ warns, pullRequest, main bool }{
		"repo:acme/infra:*":                {true, true, false},
		"repo:acme/*":                      {true, true, false},
		"repo:acme/infra:ref:*":            {true, false, false},
		"repo:acme/infra:*/**":             {false, true, true},
		"repo:acme/*/**":                   {false, true, true},
		"repo:acme/infra:ref:refs/heads/*": {false, false, true},
		"repo:acme/infra:environment:*":    {false, false, false},
		"repo:acme/infra-2:*/**":           {false, false, false},
	} {
		rules, _ := mustParse(t, "access:\n"+withClaims("https://x.test", "sub: '"+subject+"'")).Access()
		o := rules[0].OIDC
		admits := func(sub string) bool { return o.Admits(func(string) []string { return []string{sub} }) }
		warning := strings.Join(o.Warnings, "")
		warns := strings.Contains(warning, ":3: sub:") && strings.Contains(warning, "write '"+subject+"/**'")
		if warns != want.warns || admits(pullRequest) != want.pullRequest || admits(main) != want.main {
			t.Errorf("%s: admits a pull request: %v, main: %v; warns %q",
				subject, admits(pullRequest), admits(main), warning)
		}
	}
}
