package pulumi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"
	"github.com/hashicorp/go-azure-sdk/sdk/environments"
	"golang.org/x/oauth2"

	"github.com/lockd/lockd/internal/driver/azurerm"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

func (p place) openAzure(dir string) (store, error) {
	connection, err := p.azureConnection(dir)
	if err != nil {
		return nil, err
	}
	connect := func(context.Context) (azurerm.Connection, error) { return connection, nil }
	return azurerm.NewContainer(p.azureAccount()+"/"+p.bucket, connect),
		p.refuseOptions("prefix storage_account domain protocol cdn localemu")
}

// azureConnection takes the credentials in Pulumi's order.
func (p place) azureConnection(dir string) (c azurerm.Connection, err error) {
	account, key := os.Getenv("AZURE_STORAGE_ACCOUNT"), os.Getenv("AZURE_STORAGE_KEY")
	sas, fields := os.Getenv("AZURE_STORAGE_SAS_TOKEN"), connectionString()
	service := p.azureService()
	switch {
	case p.azureAccount() == "":
		return c, errors.New("neither storage_account nor AZURE_STORAGE_ACCOUNT names the backend's account")
	case account != "" && key != "":
		c.Authorizer, err = auth.NewSharedKeyAuthorizer(account, key, auth.SharedKey)
	case sas != "":
		c.SAS = sas
	case fields["AccountName"] != "" && fields["AccountKey"] != "":
		service = serviceOf(fields)
		c.Authorizer, err = auth.NewSharedKeyAuthorizer(fields["AccountName"], fields["AccountKey"], auth.SharedKey)
	case len(fields) > 0:
		service, c.SAS = serviceOf(fields), fields["SharedAccessSignature"]
	default:
		c.Authorizer, err = newEntraLogin(dir)
	}
	c.URL, c.SAS = strings.TrimSuffix(service, "/")+"/"+p.bucket, strings.TrimPrefix(c.SAS, "?")
	return c, err
}

func (p place) azureAccount() string {
	fromEnvironment := cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT"), connectionString()["AccountName"])
	return cmp.Or(p.options.Get("storage_account"), fromEnvironment)
}

func (p place) azureService() string {
	setting := func(option, variable string) string {
		return cmp.Or(p.options.Get(option), os.Getenv("AZURE_STORAGE_"+variable))
	}
	protocol := cmp.Or(setting("protocol", "PROTOCOL"), connectionString()["DefaultEndpointsProtocol"], "https")
	domain := cmp.Or(setting("domain", "DOMAIN"), "blob.core.windows.net")
	isEmulator, _ := strconv.ParseBool(setting("localemu", "IS_LOCAL_EMULATOR"))
	isCDN, _ := strconv.ParseBool(setting("cdn", "IS_CDN"))
	switch {
	case isEmulator, strings.HasPrefix(domain, "127.0.0.1"), strings.HasPrefix(domain, "localhost"):
		return protocol + "://" + domain + "/" + p.azureAccount()
	case isCDN:
		return protocol + "://" + domain
	}
	return protocol + "://" + p.azureAccount() + "." + domain
}

func connectionString() map[string]string {
	fields := map[string]string{}
	whole := cmp.Or(os.Getenv("AZURE_STORAGE_CONNECTION_STRING"), os.Getenv("AZURE_STORAGEBLOB_CONNECTIONSTRING"))
	for field := range strings.SplitSeq(whole, ";") {
		name, value, isField := strings.Cut(field, "=")
		if isField {
			fields[name] = value
		}
	}
	return fields
}

// serviceOf returns the address in a connection string, which beats the URL's where its credentials are used.
func serviceOf(fields map[string]string) string {
	protocol := cmp.Or(fields["DefaultEndpointsProtocol"], "https")
	host := fields["AccountName"] + ".blob." + cmp.Or(fields["EndpointSuffix"], "core.windows.net")
	return cmp.Or(fields["BlobEndpoint"], protocol+"://"+host)
}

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
