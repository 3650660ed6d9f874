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

// ErrIssuerDown means that an ID token could not be checked. Any other error of [Rules.Verify] means that it is bad.
var ErrIssuerDown = errors.New("the keys of the token's issuer cannot be fetched")

// Rules is one version of the access section. It is safe for concurrent use.
type Rules struct {
	rules []config.Rule
	// byToken and byName give a rule's index, by the hash of one of its tokens and by its name.
	byToken map[[sha256.Size]byte]int
	byName  map[string]int
	// issuers is keyed by URL.
	issuers map[string]*issuer
}

// New makes no network call. It takes over the issuers' keys that previous, which may be nil, has fetched.
func New(rules []config.Rule, previous *Rules) *Rules {
	r := &Rules{
		rules:   rules,
		byToken: map[[sha256.Size]byte]int{},
		byName:  map[string]int{},
		issuers: map[string]*issuer{},
	}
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

// Proof is a token that has been verified. Later rules can be applied to it, even after the token has expired.
type Proof struct {
	hash [sha256.Size]byte
	id   *idToken
}

// Verify returns a proof that at least one rule admits. Its errors never quote the token.
func (r *Rules) Verify(ctx context.Context, token string) (Proof, error) {
	// The lookup need not take constant time, since its timing can give away only a part of a hash.
	proof := Proof{hash: sha256.Sum256([]byte(token))}
	_, known := r.byToken[proof.hash]
	if known {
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
	proof.id = id
	if r.Caller(proof).Identity() == "" {
		return Proof{}, id.noRuleError()
	}
	return proof, nil
}

// Caller returns the owner of a proof, who has the roles of every rule that admits it.
func (r *Rules) Caller(proof Proof) (c Caller) {
	i, known := r.byToken[proof.hash]
	if known {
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

// Reader returns the caller that a live lease's secret stands for. It may read the lease's name, and whatever the
// [Caller.Identity] that acquired the lease may read under these rules.
func (r *Rules) Reader(identity, name string) Caller {
	c := Caller{leaseName: name}
	for ruleName := range strings.SplitSeq(identity, identitySeparator) {
		i, known := r.byName[ruleName]
		if known {
			c.rules = append(c.rules, r.rules[i])
		}
	}
	return c
}
