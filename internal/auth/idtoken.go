package auth

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/lockd/lockd/internal/config"
)

var algorithms = []string{
	oidc.RS256, oidc.RS384, oidc.RS512,
	oidc.PS256, oidc.PS384, oidc.PS512,
	oidc.ES256, oidc.ES384, oidc.ES512,
	oidc.EdDSA,
}

// idToken is an ID token whose signature and times have been checked.
type idToken struct {
	*oidc.IDToken
	claims map[string]json.RawMessage
}

func (r *Rules) verifyIDToken(ctx context.Context, raw string) (*idToken, error) {
	// This checks only the form and the times, so that a token which fails those costs no call to an issuer.
	// The issuer and the signature are checked below, and the audience by each rule.
	verifier := oidc.NewVerifier("", nil, &oidc.Config{
		SupportedSigningAlgs:       algorithms,
		InsecureSkipSignatureCheck: true,
		SkipIssuerCheck:            true,
		SkipClientIDCheck:          true,
	})
	token, err := verifier.Verify(ctx, raw)
	expired, isExpired := errors.AsType[*oidc.TokenExpiredError](err)
	if isExpired {
		return nil, fmt.Errorf("the ID token expired at %s", expired.Expiry.UTC().Format(time.RFC3339))
	}
	if err != nil {
		return nil, errors.New("the ID token is malformed, or not valid yet")
	}
	issuer := r.issuers[token.Issuer]
	if issuer == nil {
		return nil, fmt.Errorf("no access entry has the ID token's issuer, %.100q", token.Issuer)
	}
	err = issuer.checkSignature(ctx, raw)
	if err != nil {
		return nil, err
	}
	id := &idToken{IDToken: token}
	return id, token.Claims(&id.claims)
}

func (t *idToken) meets(rule *config.OIDC) bool {
	return t.Issuer == rule.Issuer.URL && slices.Contains(t.Audience, rule.Audience) && rule.Admits(t.valuesOf)
}

// valuesOf returns a claim's value as text, or each element if it is a list.
func (t *idToken) valuesOf(claim string) (values []string) {
	raw, present := t.claims[claim]
	if !present {
		return nil
	}
	var elements []json.RawMessage
	err := json.Unmarshal(raw, &elements)
	if err != nil {
		elements = []json.RawMessage{raw}
	}
	for _, element := range elements {
		var text string
		err = json.Unmarshal(element, &text)
		if err != nil {
			text = string(element) // a number or a boolean, as it is written
		}
		if text != "" {
			values = append(values, text)
		}
	}
	return values
}

func (t *idToken) noRuleError() error {
	return fmt.Errorf("the ID token is genuine, "+
		"but no access entry matches its audience %.100q and its claims (sub is %.200q)",
		t.Audience[:min(len(t.Audience), 3)], t.Subject)
}
