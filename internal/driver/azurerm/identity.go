package azurerm

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

// identity is the tool's credentials for Entra ID. They are given to the library that Terraform uses, so the methods of
// signing in are tried in the same order.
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
		mergeSettingFile(&c.ClientID, "client_id", i.clientIDFile),
		mergeSettingFile(&c.ClientSecret, "client_secret", i.secretFile),
		mergeSettingFile(&c.OIDCAssertionToken, "oidc_token", i.tokenFile),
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
			mergeSetting(&c.ClientID, "client_id", os.Getenv("AZURE_CLIENT_ID")),
			mergeSetting(&c.TenantID, "tenant_id", os.Getenv("AZURE_TENANT_ID")),
			mergeSettingFile(&c.OIDCAssertionToken, "oidc_token",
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

// mergeSetting gives a setting the value from another source, unless both have one and they differ.
func mergeSetting(value *string, setting, other string) error {
	*value, other = strings.TrimSpace(*value), strings.TrimSpace(other)
	if *value != "" && other != "" && *value != other {
		return fmt.Errorf("%s is given twice, with different values", setting)
	}
	*value = cmp.Or(*value, other)
	return nil
}

func mergeSettingFile(value *string, setting, path string) error {
	if path == "" {
		return mergeSetting(value, setting, "")
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("the file of %s: %w", setting, err)
	}
	return mergeSetting(value, setting, string(content))
}
