// Package auth decides who a token belongs to, and what its owner may do with a name.
//
// It knows nothing of leases: what a lease's secret authorises is the server's business.
package auth

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strings"

	"github.com/lockd/lockd/internal/config"
	"github.com/lockd/lockd/internal/parse"
)

// tokenPrefix lets secret scanners, and the daemon, tell a token from other passwords.
const tokenPrefix = "lockd_"

// NewToken returns a token, and the hash of it that goes into the configuration.
func NewToken() (token, sha256Hex string) {
	token = tokenPrefix + rand.Text() + rand.Text()
	hash := sha256.Sum256([]byte(token))
	return token, hex.EncodeToString(hash[:])
}

// LooksLikeToken reports whether text has the form of a token or an ID token, valid or not.
func LooksLikeToken(text string) bool { return strings.HasPrefix(text, tokenPrefix) || IsIDToken(text) }

// IsIDToken reports whether text has the form of a JWT, whose verification may have to wait for its issuer.
func IsIDToken(text string) bool {
	return strings.HasPrefix(text, "ey") && strings.Count(text, ".") == 2
}

// ErrIssuerDown means that an ID token could not be judged. Any other error of [Rules.Verify] means that it is bad.
var ErrIssuerDown = errors.New("the keys of the token's issuer cannot be fetched")

// Rules is one version of the access section. It is safe for concurrent use.
type Rules struct {
	rules   []config.Rule
	byToken map[[sha256.Size]byte]int
	byName  map[string]int
	issuers map[string]*issuer
}

// New contacts nobody. It takes over the keys that previous, which may be nil, has fetched.
func New(rules []config.Rule, previous *Rules) *Rules {
	r := &Rules{rules, map[[sha256.Size]byte]int{}, map[string]int{}, map[string]*issuer{}}
	for i, rule := range rules {
		r.byName[rule.Name] = i
		for _, hash := range rule.Tokens {
			r.byToken[hash] = i
		}
		if rule.OIDC != nil {
			r.issuers[rule.OIDC.Issuer.URL] = previous.issuerFor(rule.OIDC.Issuer)
		}
	}
	return r
}

// issuerFor returns the issuer that r, which may be nil, has for those settings, or else a new one.
func (r *Rules) issuerFor(settings config.Issuer) *issuer {
	if r != nil && r.issuers[settings.URL] != nil && r.issuers[settings.URL].Issuer == settings {
		return r.issuers[settings.URL]
	}
	return newIssuer(settings)
}

// Proof is what a token has proved. It can be held against later rules, also after the token has expired.
type Proof struct {
	hash [sha256.Size]byte
	id   *idToken
}

// Verify returns a proof that at least one rule admits. Its errors never quote the token.
func (r *Rules) Verify(ctx context.Context, token string) (Proof, error) {
	// The time that this look-up takes can give away only a part of a hash.
	proof := Proof{hash: sha256.Sum256([]byte(token))}
	if _, known := r.byToken[proof.hash]; known {
		return proof, nil
	}
	// Terraform sends its password as it is, with the final newline of the file that it came from.
	trimmed := parse.Trim(token)
	if trimmed != token {
		return r.Verify(ctx, trimmed)
	}
	if !IsIDToken(token) {
		return Proof{}, errors.New("the token is not one that this daemon knows")
	}
	id, err := r.verifyIDToken(ctx, token)
	if err != nil {
		return Proof{}, err
	}
	if proof.id = id; r.Caller(proof).Identity() == "" {
		return Proof{}, id.unmatched()
	}
	return proof, nil
}

// Caller returns the owner of a proof, who has the roles of every rule that admits it.
func (r *Rules) Caller(proof Proof) (c Caller) {
	if i, known := r.byToken[proof.hash]; known {
		return Caller{rules: r.rules[i : i+1]}
	}
	if proof.id == nil {
		return c
	}
	for _, rule := range r.rules {
		if rule.OIDC != nil && proof.id.meets(rule.OIDC) {
			c.rules = append(c.rules, rule)
		}
	}
	return c
}

// Reader returns a caller who may read name, and what a [Caller.Identity] may read under today's rules.
func (r *Rules) Reader(identity, name string) Caller {
	c := Caller{leased: name}
	for ruleName := range strings.SplitSeq(identity, identitySeparator) {
		if i, known := r.byName[ruleName]; known {
			c.rules = append(c.rules, r.rules[i])
		}
	}
	return c
}

// identitySeparator cannot be part of a rule's name.
const identitySeparator = "+"

// Caller is someone with roles. The zero value has none.
type Caller struct {
	rules []config.Rule
	// leased is set for a [Rules.Reader].
	leased string
}

// Identity names the rules that admit the caller.
func (c Caller) Identity() string {
	names := make([]string, len(c.rules))
	for i, rule := range c.rules {
		names[i] = rule.Name
	}
	return strings.Join(names, identitySeparator)
}

// Known reports whether the caller has authenticated.
func (c Caller) Known() bool { return len(c.rules) > 0 || c.leased != "" }

// Role returns the caller's highest role on name.
func (c Caller) Role(name string) (role config.Role) {
	for _, rule := range c.rules {
		role = max(role, rule.Role(name))
	}
	if c.leased != "" && (role > config.None || name == c.leased) {
		return config.Read
	}
	return role
}

// Prefixes covers the names that start with prefix and that the caller may read. They are in byte order, and none
// starts with another.
func (c Caller) Prefixes(prefix string) (disjoint []string) {
	var all []string
	if c.leased != "" {
		all = append(all, c.leased)
	}
	for _, rule := range c.rules {
		all = append(all, rule.Prefixes()...)
	}
	slices.Sort(all)
	for _, p := range all {
		if strings.HasPrefix(prefix, p) {
			return []string{prefix}
		}
		if strings.HasPrefix(p, prefix) && (disjoint == nil || !strings.HasPrefix(p, disjoint[len(disjoint)-1])) {
			disjoint = append(disjoint, p)
		}
	}
	return disjoint
}
