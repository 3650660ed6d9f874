package azurerm

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"
	"github.com/hashicorp/go-azure-sdk/sdk/environments"
	"golang.org/x/oauth2"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

// identity is who the tool is to Entra ID. Terraform's own library signs it in, and so tries the ways in its order.
type identity struct {
	auth.Credentials
	certificate                         string
	clientIDFile, secretFile, tokenFile string
	useOIDC, useWorkloadIdentity        bool
	openTofu                            bool
	dir                                 string
}

func readIdentity(block *settings.Block, r driver.Request) identity {
	path := func(key string, variables ...string) string {
		return settings.InDir(r.Dir, block.String(key, variables...))
	}
	connections := []string{"ARM_ADO_PIPELINE_SERVICE_CONNECTION_ID", "ARM_OIDC_AZURE_SERVICE_CONNECTION_ID"}
	i := identity{
		Credentials: auth.Credentials{
			TenantID:                  strings.TrimSpace(block.String("tenant_id", "ARM_TENANT_ID")),
			ClientID:                  block.String("client_id", "ARM_CLIENT_ID"),
			ClientSecret:              block.String("client_secret", "ARM_CLIENT_SECRET"),
			ClientCertificatePath:     path("client_certificate_path", "ARM_CLIENT_CERTIFICATE_PATH"),
			ClientCertificatePassword: block.String("client_certificate_password", "ARM_CLIENT_CERTIFICATE_PASSWORD"),
			OIDCAssertionToken:        block.String("oidc_token", "ARM_OIDC_TOKEN"),
			OIDCTokenRequestURL: block.String("oidc_request_url",
				"ARM_OIDC_REQUEST_URL", "ACTIONS_ID_TOKEN_REQUEST_URL", "SYSTEM_OIDCREQUESTURI"),
			OIDCTokenRequestToken: block.String("oidc_request_token",
				"ARM_OIDC_REQUEST_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN", "SYSTEM_ACCESSTOKEN"),
			ADOPipelineServiceConnectionID: block.String("ado_pipeline_service_connection_id", connections...),
			CustomManagedIdentityEndpoint:  block.String("msi_endpoint", "ARM_MSI_ENDPOINT"),

			EnableAuthenticatingUsingClientCertificate: true,
			EnableAuthenticatingUsingClientSecret:      true,
			EnableAuthenticatingUsingManagedIdentity:   block.Bool("use_msi", "ARM_USE_MSI", false),
			EnableAuthenticatingUsingAzureCLI:          block.Bool("use_cli", "ARM_USE_CLI", true),
		},
		certificate:         block.String("client_certificate", "ARM_CLIENT_CERTIFICATE"),
		clientIDFile:        path("client_id_file_path", "ARM_CLIENT_ID_FILE_PATH"),
		secretFile:          path("client_secret_file_path", "ARM_CLIENT_SECRET_FILE_PATH"),
		tokenFile:           path("oidc_token_file_path", "ARM_OIDC_TOKEN_FILE_PATH"),
		useOIDC:             block.Bool("use_oidc", "ARM_USE_OIDC", false),
		useWorkloadIdentity: block.Bool("use_aks_workload_identity", "ARM_USE_AKS_WORKLOAD_IDENTITY", false),
		openTofu:            r.OpenTofu,
		dir:                 r.Dir,
	}
	if r.OpenTofu {
		i.tokenFile = path("oidc_token_file_path", "ARM_OIDC_TOKEN_FILE_PATH", "AZURE_FEDERATED_TOKEN_FILE")
		i.ADOPipelineServiceConnectionID = block.String("ado_service_connection_id",
			append(connections, "AZURESUBSCRIPTION_SERVICE_CONNECTION_ID")...)
	}
	return i
}

// credentials reads the identity's files afresh, since a federated token is replaced in its file.
func (i identity) credentials() (auth.Credentials, error) {
	c := i.Credentials
	var certificateErr error
	c.ClientCertificateData, certificateErr = base64.StdEncoding.DecodeString(i.certificate)
	if certificateErr != nil {
		return c, errors.New("client_certificate is not base64")
	}
	err := cmp.Or(
		agreeWithFile(&c.ClientID, "client_id", i.clientIDFile),
		agreeWithFile(&c.ClientSecret, "client_secret", i.secretFile),
		agreeWithFile(&c.OIDCAssertionToken, "oidc_token", i.tokenFile),
	)
	if err != nil {
		return c, err
	}
	workload := i.useWorkloadIdentity
	if i.openTofu {
		workload, err = i.followOpenTofu(&c)
	}
	if workload {
		err = cmp.Or(
			agree(&c.ClientID, "client_id", os.Getenv("AZURE_CLIENT_ID")),
			agree(&c.TenantID, "tenant_id", os.Getenv("AZURE_TENANT_ID")),
			agreeWithFile(&c.OIDCAssertionToken, "oidc_token",
				settings.InDir(i.dir, os.Getenv("AZURE_FEDERATED_TOKEN_FILE"))),
		)
	}
	federated := i.useOIDC || workload
	c.EnableAuthenticationUsingOIDC = federated
	c.EnableAuthenticationUsingGitHubOIDC = federated
	c.EnableAuthenticationUsingADOPipelineOIDC = federated
	return c, err
}

// followOpenTofu makes the library choose as OpenTofu does, which puts a pipeline's connection before a given token,
// and the workload's identity after the machine's. It reports whether the workload's is the one.
func (i identity) followOpenTofu(c *auth.Credentials) (workload bool, err error) {
	named := c.TenantID != "" && c.ClientID != ""
	canAsk := c.OIDCTokenRequestURL != "" && c.OIDCTokenRequestToken != ""
	switch {
	case named && (len(c.ClientCertificateData) > 0 || c.ClientCertificatePath != "" || c.ClientSecret != ""):
	case named && i.useOIDC && canAsk && c.ADOPipelineServiceConnectionID != "":
		c.OIDCAssertionToken = ""
	case named && i.useOIDC && (canAsk || c.OIDCAssertionToken != ""):
	case c.EnableAuthenticatingUsingManagedIdentity:
		// OpenTofu's library has a protocol for each of these.
		for _, variable := range []string{"IDENTITY_ENDPOINT", "MSI_ENDPOINT"} {
			if os.Getenv(variable) != "" {
				return false, fmt.Errorf("lockd cannot honour use_msi with %s", variable)
			}
		}
		if c.CustomManagedIdentityEndpoint != "" {
			return false, errors.New("lockd cannot honour msi_endpoint under OpenTofu")
		}
	case i.useWorkloadIdentity:
		*c = auth.Credentials{Environment: c.Environment}
		return true, nil
	}
	return false, nil
}

// agree gives a setting the value from another source, unless both have one and they differ.
func agree(value *string, setting, other string) error {
	*value, other = strings.TrimSpace(*value), strings.TrimSpace(other)
	if *value != "" && other != "" && *value != other {
		return fmt.Errorf("%s is given twice, with different values", setting)
	}
	*value = cmp.Or(*value, other)
	return nil
}

func agreeWithFile(value *string, setting, path string) error {
	if path == "" {
		return agree(value, setting, "")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("the file of %s: %w", setting, err)
	}
	return agree(value, setting, string(content))
}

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
