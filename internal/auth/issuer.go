package auth

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/sync/singleflight"
	"golang.org/x/time/rate"

	"github.com/lockd/lockd/internal/config"
)

const (
	// fetchTimeout leaves a client time to hear that the issuer is down.
	fetchTimeout = 4 * time.Second
	maxDocument  = 1 << 20
	// keyLife is how long a key that its issuer has withdrawn is still believed.
	keyLife = time.Hour
	// keyLifeInOutage is how long keys serve while their issuer cannot be asked.
	keyLifeInOutage = 24 * time.Hour
)

// issuer has the keys of one configured issuer, which it fetches when a token first needs them.
type issuer struct {
	config.Issuer
	client    *http.Client
	discovery singleflight.Group
	// proven is the last set that verified a token.
	newest, proven atomic.Pointer[keySet]
}

type keySet struct {
	*oidc.RemoteKeySet
	found time.Time
}

func (k *keySet) youngerThan(age time.Duration) bool { return k != nil && time.Since(k.found) < age }

func newIssuer(settings config.Issuer) *issuer {
	return &issuer{Issuer: settings, client: &http.Client{
		Timeout: fetchTimeout, Transport: issuerTransport{settings, rate.NewLimiter(1, 10)},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

var errSignature = errors.New("the ID token is not signed by its issuer")

func (i *issuer) checkSignature(ctx context.Context, token string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*fetchTimeout+time.Second)
	defer cancel()
	keys, err := i.keys()
	if err == nil {
		err = keys.check(ctx, token)
	}
	switch proven := i.proven.Load(); {
	case err == nil:
		i.proven.Store(keys)
		return nil
	case errors.Is(err, errSignature):
		return err
	case proven != keys && proven.youngerThan(keyLifeInOutage) && proven.check(ctx, token) == nil:
		return nil
	}
	return fmt.Errorf("%w: %s: %.200s", ErrIssuerDown, i.URL, err.Error())
}

func (k *keySet) check(ctx context.Context, token string) error {
	_, err := k.VerifySignature(ctx, token)
	// The library wraps a cause only when it could not fetch the keys.
	if err != nil && errors.Unwrap(err) == nil {
		return errSignature
	}
	return err
}

func (i *issuer) keys() (*keySet, error) {
	if keys := i.newest.Load(); keys.youngerThan(keyLife) {
		return keys, nil
	}
	_, err, _ := i.discovery.Do("", func() (any, error) { return nil, i.discover() })
	if err != nil {
		return nil, err
	}
	return i.newest.Load(), nil
}

func (i *issuer) discover() error {
	ctx := oidc.ClientContext(context.Background(), i.client)
	if i.KeysURL != "" {
		i.newest.Store(&keySet{oidc.NewRemoteKeySet(ctx, i.KeysURL), time.Now()})
		return nil
	}
	provider, err := oidc.NewProvider(ctx, i.URL)
	if err != nil {
		return err
	}
	var document struct {
		Keys string `json:"jwks_uri"`
	}
	if err := errors.Join(provider.Claims(&document), config.CheckIssuerURL(document.Keys)); err != nil {
		return fmt.Errorf("its jwks_uri: %w", err)
	}
	i.newest.Store(&keySet{oidc.NewRemoteKeySet(ctx, document.Keys), time.Now()})
	return nil
}
