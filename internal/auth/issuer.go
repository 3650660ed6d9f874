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
	// fetchTimeout is short enough for a client to be told that the issuer is down before its own call times out.
	fetchTimeout     = 4 * time.Second
	maxDocumentBytes = 1 << 20
	// maxKeyAge is how long keys are cached, and so how long one that its issuer has withdrawn is still accepted.
	maxKeyAge = time.Hour
	// maxKeyAgeInOutage replaces it while the issuer cannot be reached.
	maxKeyAgeInOutage = 24 * time.Hour
)

// issuer has the keys of one configured issuer, which it fetches when a token first needs them.
type issuer struct {
	config.Issuer
	client    *http.Client
	discovery singleflight.Group
	// newest is the latest set of keys, and lastGood the latest that has verified a token.
	newest, lastGood atomic.Pointer[keySet]
}

type keySet struct {
	*oidc.RemoteKeySet
	created time.Time
}

func (k *keySet) youngerThan(age time.Duration) bool { return k != nil && time.Since(k.created) < age }

func newIssuer(settings config.Issuer) *issuer {
	return &issuer{Issuer: settings, client: &http.Client{
		Timeout:       fetchTimeout,
		Transport:     issuerTransport{settings, rate.NewLimiter(1, 10)},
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
	if err == nil {
		i.lastGood.Store(keys)
		return nil
	}
	if errors.Is(err, errSignature) {
		return err
	}
	// The issuer cannot be reached, so the keys from before the outage get a try.
	lastGood := i.lastGood.Load()
	if lastGood != keys && lastGood.youngerThan(maxKeyAgeInOutage) {
		oldKeysErr := lastGood.check(ctx, token)
		if oldKeysErr == nil {
			return nil
		}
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
	keys := i.newest.Load()
	if keys.youngerThan(maxKeyAge) {
		return keys, nil
	}
	_, err, _ := i.discovery.Do("", func() (any, error) { return nil, i.discover() })
	if err != nil {
		return nil, err
	}
	return i.newest.Load(), nil
}

// discover finds the address of the issuer's keys, and starts a new set from it.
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
	decodeErr := provider.Claims(&document)
	err = errors.Join(decodeErr, config.CheckIssuerURL(document.Keys))
	if err != nil {
		return fmt.Errorf("its jwks_uri: %w", err)
	}
	i.newest.Store(&keySet{oidc.NewRemoteKeySet(ctx, document.Keys), time.Now()})
	return nil
}
