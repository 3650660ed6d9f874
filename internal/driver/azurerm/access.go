package azurerm

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"
	"github.com/hashicorp/go-azure-sdk/sdk/environments"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

const managerVersion = "2023-01-01"

// access is the backend's settings for reaching its container.
type access struct {
	location
	cloud, metadataHost string
	// The first of these that is set counts. With none, the account's key is asked of the Resource Manager.
	accessKey, sas string
	useEntra       bool

	subscription, resourceGroup string
	lookUpEndpoint              bool
	encryption                  http.Header
	identity                    identity
}

func openContainer(block *settings.Block, r driver.Request, p location) (*Container, error) {
	block.Ignore("snapshot", "timeout_seconds", "use_microsoft_graph")
	a := access{
		location:      p,
		cloud:         cmp.Or(block.String("environment", "ARM_ENVIRONMENT"), "public"),
		metadataHost:  block.String("metadata_host", "ARM_METADATA_HOSTNAME", "ARM_METADATA_HOST"),
		accessKey:     block.String("access_key", "ARM_ACCESS_KEY"),
		sas:           strings.TrimPrefix(block.String("sas_token", "ARM_SAS_TOKEN"), "?"),
		useEntra:      block.Bool("use_azuread_auth", "ARM_USE_AZUREAD", false),
		subscription:  block.String("subscription_id", "ARM_SUBSCRIPTION_ID"),
		resourceGroup: block.String("resource_group_name"),
		identity:      readIdentity(block, r),
	}
	var err error
	if r.OpenTofu {
		a.metadataHost = block.String("metadata_host", "ARM_METADATA_HOST")
		a.identity.AzureCliSubscriptionIDHint = a.subscription
		a.encryption, err = readEncryption(block)
	} else {
		a.lookUpEndpoint = block.Bool("lookup_blob_endpoint", "ARM_USE_DNS_ZONE_ENDPOINT", false)
	}
	err = cmp.Or(block.Err(), err, a.check())
	if err != nil {
		return nil, err
	}
	return NewContainer(p.Account+"/"+p.Container, a.connect), nil
}

func readEncryption(block *settings.Block) (http.Header, error) {
	header := http.Header{}
	// OpenTofu spells the variable so.
	scope := block.String("encryption_scope", "ARM_ENCYRPTION_SCOPE")
	if scope != "" {
		header.Set("X-Ms-Encryption-Scope", scope)
	}
	encoded := block.String("customer_provided_key", "ARM_CUSTOMER_PROVIDED_KEY")
	if encoded == "" {
		return header, nil
	}
	key, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(key) != 32 {
		return nil, errors.New("customer_provided_key is not 32 bytes in base64")
	}
	digest := sha256.Sum256(key)
	header.Set("X-Ms-Encryption-Algorithm", "AES256")
	header.Set("X-Ms-Encryption-Key", encoded)
	header.Set("X-Ms-Encryption-Key-Sha256", base64.StdEncoding.EncodeToString(digest[:]))
	return header, nil
}

func (a access) looksUpKey() bool { return a.accessKey == "" && a.sas == "" && !a.useEntra }

func (a access) check() error {
	notInName := func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') && r != '-' }
	_, cloudErr := environments.FromName(a.cloud)
	_, keyErr := base64.StdEncoding.DecodeString(a.accessKey)
	switch {
	case strings.ContainsFunc(strings.ToLower(a.Account), notInName):
		// It becomes part of a host's name.
		return errors.New("storage_account_name is not the name of a storage account")
	case a.metadataHost == "" && cloudErr != nil:
		return fmt.Errorf("lockd does not know the environment %q", a.cloud)
	case keyErr != nil:
		return errors.New("access_key is not base64")
	case a.resourceGroup == "" && (a.looksUpKey() || a.lookUpEndpoint):
		return errors.New("resource_group_name is empty, so the account's key or endpoint cannot be looked up")
	case a.accessKey != "" || a.sas != "":
		return nil
	}
	_, err := a.identity.credentials()
	return err
}

func (a access) connect(ctx context.Context) (Connection, error) {
	silenceLibrary()
	cloud, err := environments.FromName(a.cloud)
	if a.metadataHost != "" {
		cloud, err = environments.FromEndpoint(ctx, "https://"+a.metadataHost)
	}
	if err != nil {
		return Connection{}, fmt.Errorf("metadata_host: %w", err)
	}
	a.identity.Environment = *cloud
	suffix, hasSuffix := cloud.Storage.DomainSuffix()
	if !hasSuffix {
		return Connection{}, errors.New("metadata_host describes a cloud with no storage")
	}
	endpoint, key := "https://"+a.Account+".blob."+*suffix, a.accessKey
	if a.looksUpKey() || a.lookUpEndpoint {
		endpoint, key, err = a.lookUp(ctx, endpoint)
		if err != nil {
			return Connection{}, err
		}
	}
	c := Connection{URL: endpoint + "/" + url.PathEscape(a.Container), Encryption: a.encryption}
	switch {
	case key != "":
		c.Authorizer, err = auth.NewSharedKeyAuthorizer(a.Account, key, auth.SharedKey)
	case a.sas != "":
		c.SAS = a.sas
	default:
		c.Authorizer, err = authorize(ctx, a.identity.credentials, cloud.Storage)
	}
	return c, err
}

// lookUp asks the Resource Manager what the tool would: for the account's endpoint, its key, or both.
func (a access) lookUp(ctx context.Context, usualEndpoint string) (endpoint, key string, err error) {
	manager := a.identity.Environment.ResourceManager
	signedIn, err := authorize(ctx, a.identity.credentials, manager)
	if err != nil {
		return "", "", err
	}
	subscription := cmp.Or(a.subscription, signedIn.cliSubscription)
	base, hasBase := manager.Endpoint()
	if subscription == "" || !hasBase {
		return "", "", errors.New("subscription_id is empty, so the account cannot be looked up")
	}
	account := fmt.Sprintf("%s/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Storage/storageAccounts/%s",
		strings.TrimSuffix(*base, "/"), url.PathEscape(subscription), url.PathEscape(a.resourceGroup), a.Account)
	client := &rest.Client{
		Service: "Azure Resource Manager", Transport: rest.NewTransport(),
		Authorize: func(request *http.Request) error { return sign(request, signedIn) },
	}
	endpoint, key = usualEndpoint, a.accessKey
	if !a.identity.openTofu {
		endpoint, err = lookUpEndpoint(ctx, client, account)
	}
	if err == nil && a.looksUpKey() {
		key, err = lookUpKey(ctx, client, account)
	}
	return endpoint, key, err
}

func lookUpEndpoint(ctx context.Context, client *rest.Client, account string) (string, error) {
	type description struct {
		Properties struct{ PrimaryEndpoints struct{ Blob string } }
	}
	call := rest.Call{Method: http.MethodGet, URL: account + "?api-version=" + managerVersion}
	found, _, err := rest.JSON[description](ctx, client, call)
	endpoint := strings.TrimSuffix(found.Properties.PrimaryEndpoints.Blob, "/")
	if err == nil && endpoint == "" {
		err = errors.New("the storage account has no endpoint for blobs")
	}
	return endpoint, err
}

func lookUpKey(ctx context.Context, client *rest.Client, account string) (string, error) {
	type accountKey struct{ Permissions, Value string }
	call := rest.Call{Method: http.MethodPost, URL: account + "/listKeys?api-version=" + managerVersion}
	found, _, err := rest.JSON[struct{ Keys []accountKey }](ctx, client, call)
	at := slices.IndexFunc(found.Keys, func(k accountKey) bool { return strings.EqualFold(k.Permissions, "full") })
	if at < 0 {
		return "", cmp.Or(err, errors.New("the storage account has no key that may write"))
	}
	return found.Keys[at].Value, nil
}
