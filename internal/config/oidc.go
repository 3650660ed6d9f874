package config

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
	"github.com/lockd/lockd/internal/parse"
)

// OIDC says which ID tokens a rule admits.
type OIDC struct {
	Issuer   Issuer
	Audience string
	// Warnings name the claims that do not mean what they seem to, with their lines.
	Warnings []string
	claims   []claim
}

// Issuer says where the keys that sign ID tokens come from. All but URL may be empty.
type Issuer struct {
	// URL is what a token has as its issuer.
	URL string
	// KeysURL serves the key set. Without it, the document under URL says where that is.
	KeysURL string
	// CAFile has the authorities to trust in place of the system's.
	CAFile string
	// TokenFile has the bearer token with which to ask.
	TokenFile string
}

// claim is met by any one of its values.
type claim struct {
	name   string
	values []string
}

// Admits reports whether every claim of the rule is met. valuesOf gives a token's values for a claim.
func (o *OIDC) Admits(valuesOf func(claim string) []string) bool {
	for _, c := range o.claims {
		if !slices.ContainsFunc(valuesOf(c.name), c.metBy) {
			return false
		}
	}
	return true
}

func (c claim) metBy(value string) bool {
	return slices.ContainsFunc(c.values, func(want string) bool {
		return want == value || strings.Contains(want, "*") && pattern(want).matches(value)
	})
}

// ownerClaims start with something that only one customer of GitHub or GitLab can have.
// job_workflow_ref does not: anyone may call a public reusable workflow.
var ownerClaims = []string{
	"repository", "repository_id", "repository_owner", "repository_owner_id", "workflow_ref",
	"project_path", "project_id", "namespace_path", "namespace_id",
}

// pinsOwner reports whether every value of the claim names one customer of the issuer. Without such a claim, a rule
// would admit anyone's job.
func (c claim) pinsOwner(issuer string) bool {
	for _, value := range c.values {
		if !valuePinsOwner(issuer, c.name, value) {
			return false
		}
	}
	return true
}

func valuePinsOwner(issuer, claim, value string) bool {
	owner, _, _ := strings.Cut(value, "/")
	github := strings.Contains(issuer, "token.actions.") || strings.HasSuffix(issuer, "/_services/token")
	switch {
	case claim == "sub" && strings.HasPrefix(value, serviceAccounts) && !github:
		return true // a cluster is its own issuer
	case strings.Contains(owner, "*"):
		return false
	case claim != "sub":
		return slices.Contains(ownerClaims, claim)
	case strings.HasPrefix(value, "repo:"), strings.HasPrefix(value, "project_path:"):
		return true
	}
	// GitHub's customers choose what else their subjects hold. Other issuers' subjects name one caller.
	return !github && !strings.Contains(value, "*")
}

// serviceAccounts starts the subject of every token of a Kubernetes service account.
const serviceAccounts = "system:serviceaccount:"

// stopsBeforeBranch reports whether a GitHub subject ends in a star that was meant, as it is in AWS, to take in
// "ref:refs/heads/main". Here it stops at the slash, so it admits pull requests and no branch.
func stopsBeforeBranch(subject string) bool {
	return strings.HasPrefix(subject, "repo:") &&
		strings.HasSuffix(subject, "*") && !strings.HasSuffix(subject, "**") &&
		!strings.Contains(subject, "refs/") && !strings.Contains(subject, ":environment:")
}

func branchWarning(file yamlfile.File, value yamlfile.Node) string {
	return fmt.Sprintf("%s:%d: sub: '%s' admits no branch or tag, though it may admit pull requests, because * stops "+
		"at a slash; write '%[3]s/**' to admit them all, or 'repo:OWNER/NAME:ref:refs/heads/main' for one branch",
		file.Name, value.Line(), value.Text())
}

// CheckIssuerURL refuses an address whose keys could be replaced in transit.
func CheckIssuerURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil {
		return errors.New("this must be a URL with no password, such as https://token.actions.githubusercontent.com")
	}
	if u.Scheme != "https" && (u.Scheme != "http" || !parse.IsLoopback(u.Hostname())) {
		return fmt.Errorf("%.100q must use https", address)
	}
	return nil
}

func readOIDC(file yamlfile.File, mapping yamlfile.Node) (*OIDC, error) {
	o := &OIDC{}
	path := func(field yamlfile.Node) (string, error) { return readPath(file, field) }
	err := readKeys(file, mapping, "oidc", []key{
		keyInto("issuer", &o.Issuer.URL, readIssuerURL),
		keyInto("audience", &o.Audience, scalar),
		{"claims", func(field yamlfile.Node) error { return o.readClaims(file, field) }},
		keyInto("jwks_url", &o.Issuer.KeysURL, readIssuerURL),
		keyInto("ca_file", &o.Issuer.CAFile, path),
		keyInto("token_file", &o.Issuer.TokenFile, path),
	})
	switch {
	case err != nil:
		return nil, err
	case o.Issuer.URL == "":
		return nil, errors.New("issuer is missing; " +
			"GitHub's is https://token.actions.githubusercontent.com, and GitLab's is its own URL")
	case o.Audience == "":
		return nil, errors.New("audience is missing; add audience: lockd")
	case !slices.ContainsFunc(o.claims, func(c claim) bool { return c.pinsOwner(o.Issuer.URL) }):
		return nil, fmt.Errorf("the claims pin no repository or owner, so anyone's job could get such a token; "+
			"add one of %s or sub, with no * before its first slash", strings.Join(ownerClaims, ", "))
	}
	return o, nil
}

func readIssuerURL(field yamlfile.Node) (string, error) {
	address, err := scalar(field)
	if err != nil {
		return "", err
	}
	return address, CheckIssuerURL(address)
}

// readPath resolves a relative path against the configuration's folder.
func readPath(file yamlfile.File, field yamlfile.Node) (string, error) {
	path, err := scalar(field)
	if err != nil {
		return "", err
	}
	// The error does not quote the value, since it may be the token itself.
	if path == "" || len(path) > maxPathBytes || strings.Contains(path, "\n") {
		return "", errors.New("this takes the path of a file, not its text")
	}
	if filepath.IsAbs(path) {
		return path, nil
	}
	return filepath.Join(filepath.Dir(file.Name), path), nil
}

// maxPathBytes is shorter than any token of a service account, so a token that is pasted as a path is caught.
const maxPathBytes = 400

func (o *OIDC) readClaims(file yamlfile.File, mapping yamlfile.Node) error {
	if !mapping.IsMap() {
		return errors.New("this must be a mapping, such as {repository: acme/infra}")
	}
	var keys []key
	for _, field := range mapping.Fields() {
		keys = append(keys, key{field.Key(), func(field yamlfile.Node) error { return o.readClaim(file, field) }})
	}
	return readKeys(file, mapping, "claims", keys)
}

func (o *OIDC) readClaim(file yamlfile.File, field yamlfile.Node) error {
	c := claim{name: field.Key()}
	err := eachValue(file, field, func(value yamlfile.Node) error {
		c.values = append(c.values, value.Text())
		if !strings.Contains(value.Text(), "*") {
			return nil
		}
		if c.name == "sub" && stopsBeforeBranch(value.Text()) {
			o.Warnings = append(o.Warnings, branchWarning(file, value))
		}
		_, err := parsePattern(value.Text())
		return err
	})
	if err == nil && (len(c.values) == 0 || slices.Contains(c.values, "")) {
		return errors.New("the value is empty; give one, or remove the claim")
	}
	o.claims = append(o.claims, c)
	return err
}
