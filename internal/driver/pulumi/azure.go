package pulumi

import (
	"cmp"
	"context"
	"errors"
	"os"
	"strconv"
	"strings"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"

	"github.com/lockd/lockd/internal/driver/azurerm"
)

func (p location) openAzure(dir string) (store, error) {
	connection, err := p.azureConnection(dir)
	if err != nil {
		return nil, err
	}
	connect := func(context.Context) (azurerm.Connection, error) { return connection, nil }
	return azurerm.NewContainer(p.azureAccount()+"/"+p.bucket, connect),
		p.refuseOptions("prefix storage_account domain protocol cdn localemu")
}

// azureConnection takes the credentials in Pulumi's order.
func (p location) azureConnection(dir string) (c azurerm.Connection, err error) {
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

func (p location) azureAccount() string {
	fromEnvironment := cmp.Or(os.Getenv("AZURE_STORAGE_ACCOUNT"), connectionString()["AccountName"])
	return cmp.Or(p.options.Get("storage_account"), fromEnvironment)
}

func (p location) azureService() string {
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
