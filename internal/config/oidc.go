package config

import (
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config/yamlfile"
)

// OIDC says which ID tokens a rule admits.
type OIDC struct {
	Issuer, Audience string
	claims           []claim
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

func (c claim) pinsOwner(issuer string) bool {
	return !slices.ContainsFunc(c.values, func(value string) bool {
		owner, _, _ := strings.Cut(value, "/")
		switch {
		case strings.Contains(owner, "*"):
			return true
		case c.name != "sub":
			return !slices.Contains(ownerClaims, c.name)
		case strings.HasPrefix(value, "repo:"), strings.HasPrefix(value, "project_path:"):
			return false
		}
		// GitHub's customers choose what else their subjects hold. Other issuers' subjects name one caller.
		return strings.Contains(value, "*") || strings.Contains(issuer, "token.actions.") || strings.HasSuffix(issuer, "/_services/token")
	})
}

// CheckIssuerURL refuses an address from which keys could be forged on their way.
func CheckIssuerURL(address string) error {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.User != nil {
		return errors.New("this must be a URL with no password, such as https://token.actions.githubusercontent.com")
	}
	ip, _ := netip.ParseAddr(u.Hostname()) // a host name is no loopback address
	if local := ip.IsLoopback() || u.Hostname() == "localhost"; u.Scheme != "https" && (u.Scheme != "http" || !local) {
		return fmt.Errorf("%.100q must use https", address)
	}
	return nil
}

func readOIDC(file yamlfile.File, mapping yamlfile.Node) (*OIDC, error) {
	o := &OIDC{}
	err := readKeys(file, mapping, "oidc", []key{
		{"issuer", func(field yamlfile.Node) (err error) {
			if o.Issuer, err = scalar(field); err != nil {
				return err
			}
			return CheckIssuerURL(o.Issuer)
		}},
		{"audience", func(field yamlfile.Node) (err error) { o.Audience, err = scalar(field); return err }},
		{"claims", func(field yamlfile.Node) (err error) { o.claims, err = readClaims(file, field); return err }},
	})
	switch {
	case err != nil:
		return nil, err
	case o.Issuer == "":
		return nil, errors.New("issuer is missing; GitHub's is https://token.actions.githubusercontent.com, and GitLab's is its own URL")
	case o.Audience == "":
		return nil, errors.New("audience is missing; add audience: lockd")
	case !slices.ContainsFunc(o.claims, func(c claim) bool { return c.pinsOwner(o.Issuer) }):
		return nil, fmt.Errorf("the claims pin no repository or owner, so anyone's job could get such a token; "+
			"add one of %s or sub, with no * before its first slash", strings.Join(ownerClaims, ", "))
	}
	return o, nil
}

func readClaims(file yamlfile.File, mapping yamlfile.Node) (claims []claim, err error) {
	if !mapping.IsMap() {
		return nil, errors.New("this must be a mapping, such as {repository: acme/infra}")
	}
	var keys []key
	for _, field := range mapping.Fields() {
		keys = append(keys, key{field.Key(), func(field yamlfile.Node) error {
			c := claim{name: field.Key()}
			err := eachValue(file, field, func(value yamlfile.Node) (err error) {
				if c.values = append(c.values, value.Text()); strings.Contains(value.Text(), "*") {
					_, err = parsePattern(value.Text())
				}
				return err
			})
			if err == nil && (len(c.values) == 0 || slices.Contains(c.values, "")) {
				return errors.New("the value is empty; give one, or remove the claim")
			}
			claims = append(claims, c)
			return err
		}})
	}
	err = readKeys(file, mapping, "claims", keys)
	return claims, err
}
