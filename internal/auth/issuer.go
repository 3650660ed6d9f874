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
	url       string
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

func newIssuer(url string) *issuer {
	return &issuer{url: url, client: &http.Client{
		Timeout: fetchTimeout, Transport: pacedTransport{rate.NewLimiter(1, 10)},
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
	return fmt.Errorf("%w: %s: %.200s", ErrIssuerDown, i.url, err.Error())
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
	provider, err := oidc.NewProvider(ctx, i.url)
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

// pacedTransport keeps forged tokens, each of which asks for the keys again, from flooding an issuer.
// It delays a fetch and never skips one, so a new key is not mistaken for a forgery.
type pacedTransport struct{ pace *rate.Limiter }

func (t pacedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := t.pace.Wait(r.Context()); err != nil {
		return nil, err
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxDocument)
	}
	return response, err
}
