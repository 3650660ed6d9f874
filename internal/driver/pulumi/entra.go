package pulumi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"
	"github.com/hashicorp/go-azure-sdk/sdk/environments"
	"golang.org/x/oauth2"

	"github.com/lockd/lockd/internal/driver/azurerm"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

// entraLogin signs in to Entra ID as whoever Azure's default chain of credentials would choose.
type entraLogin struct {
	credentials auth.Credentials
	// tokenFile holds a federated token. It is replaced while a run lasts, so each sign-in reads it.
	tokenFile string
	tokens    rest.Cached[*oauth2.Token]
}

// newEntraLogin fails where only trying would show which link of the chain counts.
func newEntraLogin(dir string) (*entraLogin, error) {
	c := auth.Credentials{
		Environment: *environments.AzurePublic(),
		TenantID:    os.Getenv("AZURE_TENANT_ID"), ClientID: os.Getenv("AZURE_CLIENT_ID"),
	}
	authority := strings.TrimSuffix(os.Getenv("AZURE_AUTHORITY_HOST"), "/")
	c.Environment.Authorization.LoginEndpoint = cmp.Or(authority, c.Environment.Authorization.LoginEndpoint)
	chosen := strings.ToLower(os.Getenv("AZURE_TOKEN_CREDENTIALS"))
	tries := func(link string) bool {
		return c.TenantID != "" && c.ClientID != "" && (chosen == "" || chosen == "prod" || chosen == link)
	}
	login := &entraLogin{}
	switch {
	case tries("environmentcredential") && os.Getenv("AZURE_CLIENT_SECRET") != "":
		c.EnableAuthenticatingUsingClientSecret, c.ClientSecret = true, os.Getenv("AZURE_CLIENT_SECRET")
	case tries("environmentcredential") && os.Getenv("AZURE_CLIENT_CERTIFICATE_PATH")+os.Getenv("AZURE_USERNAME") != "":
		return nil, errors.New("lockd cannot honour AZURE_CLIENT_CERTIFICATE_PATH or AZURE_USERNAME")
	case tries("workloadidentitycredential") && os.Getenv("AZURE_FEDERATED_TOKEN_FILE") != "":
		c.EnableAuthenticationUsingOIDC = true
		login.tokenFile = settings.InDir(dir, os.Getenv("AZURE_FEDERATED_TOKEN_FILE"))
	case chosen == "azureclicredential":
		c = auth.Credentials{Environment: c.Environment, EnableAuthenticatingUsingAzureCLI: true}
	default:
		return nil, errors.New("lockd cannot honour a managed identity, or tell whether Pulumi will find one; " +
			"if it uses `az login`, set AZURE_TOKEN_CREDENTIALS=AzureCLICredential")
	}
	login.credentials, login.tokens.Fetch = c, login.signIn
	return login, nil
}

func (l *entraLogin) signIn(ctx context.Context) (*oauth2.Token, time.Time, error) {
	c := l.credentials
	if l.tokenFile != "" {
		assertion, err := os.ReadFile(l.tokenFile)
		if err != nil {
			return nil, time.Time{}, fmt.Errorf("AZURE_FEDERATED_TOKEN_FILE: %w", err)
		}
		c.OIDCAssertionToken = strings.TrimSpace(string(assertion))
	}
	source, err := azurerm.Authorize(ctx, c, c.Environment.Storage)
	if err != nil {
		return nil, time.Time{}, err
	}
	token, err := source.Token(ctx, &http.Request{})
	if err != nil {
		return nil, time.Time{}, err
	}
	return token, token.Expiry, nil
}

// Token implements [auth.Authorizer].
func (l *entraLogin) Token(ctx context.Context, _ *http.Request) (*oauth2.Token, error) {
	return l.tokens.Get(ctx)
}

// AuxiliaryTokens implements [auth.Authorizer].
func (*entraLogin) AuxiliaryTokens(context.Context, *http.Request) ([]*oauth2.Token, error) {
	return nil, nil
}
