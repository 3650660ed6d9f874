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

var algorithms = []string{oidc.RS256, oidc.RS384, oidc.RS512, oidc.PS256, oidc.PS384, oidc.PS512, oidc.ES256, oidc.ES384, oidc.ES512, oidc.EdDSA}

// idToken is an ID token whose signature and times have been checked.
type idToken struct {
	*oidc.IDToken
	claims map[string]json.RawMessage
}

func (r *Rules) verifyIDToken(ctx context.Context, raw string) (*idToken, error) {
	// The signature comes last, so that a token which is bad on its face costs no call to an issuer.
	token, err := oidc.NewVerifier("", nil, &oidc.Config{
		SupportedSigningAlgs: algorithms, InsecureSkipSignatureCheck: true, SkipIssuerCheck: true, SkipClientIDCheck: true,
	}).Verify(ctx, raw)
	if expired, ok := errors.AsType[*oidc.TokenExpiredError](err); ok {
		return nil, fmt.Errorf("the ID token expired at %s", expired.Expiry.UTC().Format(time.RFC3339))
	} else if err != nil {
		return nil, errors.New("the ID token is malformed, or not valid yet")
	}
	issuer := r.issuers[token.Issuer]
	if issuer == nil {
		return nil, fmt.Errorf("no access entry has the ID token's issuer, %.100q", token.Issuer)
	}
	if err := issuer.checkSignature(ctx, raw); err != nil {
		return nil, err
	}
	id := &idToken{IDToken: token}
	return id, token.Claims(&id.claims)
}

func (t *idToken) meets(rule *config.OIDC) bool {
	return t.Issuer == rule.Issuer.URL && slices.Contains(t.Audience, rule.Audience) && rule.Admits(t.valuesOf)
}

// valuesOf gives numbers and booleans as they are written, and each element of a list.
func (t *idToken) valuesOf(claim string) (values []string) {
	var elements []json.RawMessage
	if raw, present := t.claims[claim]; present && json.Unmarshal(raw, &elements) != nil {
		elements = []json.RawMessage{raw}
	}
	for _, element := range elements {
		var text string
		if json.Unmarshal(element, &text) != nil {
			text = string(element)
		}
		if text != "" {
			values = append(values, text)
		}
	}
	return values
}

func (t *idToken) unmatched() error {
	return fmt.Errorf("the ID token is genuine, but no access entry matches its audience %.100q and its claims (sub is %.200q)",
		t.Audience[:min(len(t.Audience), 3)], t.Subject)
}
