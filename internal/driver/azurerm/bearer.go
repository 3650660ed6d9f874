package azurerm

import (
	"context"
	"io"
	"log"
	"net/http"
	"time"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"
	"github.com/hashicorp/go-azure-sdk/sdk/environments"
	"golang.org/x/oauth2"

	"github.com/lockd/lockd/internal/driver/internal/rest"
)

// silenceLibrary keeps the addresses that the library logs, which may be secret, off the user's terminal.
func silenceLibrary() { log.SetOutput(io.Discard) }

// Authorize signs in to Entra ID for one of its cloud's services, and keeps the token fresh.
func Authorize(ctx context.Context, c auth.Credentials, service environments.Api) (auth.Authorizer, error) {
	return authorize(ctx, func() (auth.Credentials, error) { return c, nil }, service)
}

// bearer asks for a token only shortly before the last one ends. The library would run az on every call for the last
// third of a token's life.
type bearer struct {
	tokens rest.Cached[entraToken]
	// cliSubscription is the default one, where az has signed in.
	cliSubscription string
}

type entraToken struct {
	*oauth2.Token
	cliSubscription string
}

func authorize(
	ctx context.Context, credentials func() (auth.Credentials, error), service environments.Api,
) (*bearer, error) {
	silenceLibrary()
	b := &bearer{}
	b.tokens.Fetch = func(ctx context.Context) (entraToken, time.Time, error) {
		c, err := credentials()
		if err != nil {
			return entraToken{}, time.Time{}, err
		}
		source, err := auth.NewAuthorizerFromCredentials(ctx, c, service)
		if err != nil {
			return entraToken{}, time.Time{}, err
		}
		token, err := source.Token(ctx, &http.Request{})
		if err != nil {
			return entraToken{}, time.Time{}, err
		}
		return entraToken{token, cliSubscription(source)}, token.Expiry, nil
	}
	first, err := b.tokens.Get(ctx)
	b.cliSubscription = first.cliSubscription
	return b, err
}

func cliSubscription(source auth.Authorizer) string {
	cached, isCached := source.(*auth.CachedAuthorizer)
	if !isCached {
		return ""
	}
	cli, isCLI := cached.Source.(*auth.AzureCliAuthorizer)
	if !isCLI {
		return ""
	}
	return cli.DefaultSubscriptionID
}

func (b *bearer) Token(ctx context.Context, _ *http.Request) (*oauth2.Token, error) {
	token, err := b.tokens.Get(ctx)
	return token.Token, err
}

func (b *bearer) AuxiliaryTokens(context.Context, *http.Request) ([]*oauth2.Token, error) {
	return nil, nil
}

func sign(request *http.Request, authorizer auth.Authorizer) error {
	token, err := authorizer.Token(request.Context(), request)
	if err != nil {
		return err
	}
	token.SetAuthHeader(request)
	return nil
}
