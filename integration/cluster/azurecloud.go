package cluster

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httputil"
	"strings"
	"sync/atomic"
	"testing"
)

// The hosts and IDs of an [AzureCloud].
const (
	// AzureLogin is the host of an [AzureCloud]'s Entra ID, and AzureTenant its one tenant.
	AzureLogin  = "login.azurite.test"
	AzureTenant = "00000000-0000-0000-0000-000000000001"
	// AzureSubscription and AzureResourceGroup are where its Resource Manager knows the account.
	AzureSubscription  = "00000000-0000-0000-0000-000000000002"
	AzureResourceGroup = "states"

	azureManager = "management.azurite.test"
	// azureDiscovery is whom Microsoft's library asks whether a login host is genuine.
	azureDiscovery = "login.microsoftonline.com"
)

// AzureCloud is a cloud that Terraform can be pointed at. Its storage is Azurite. Its Entra ID and Resource Manager are
// stand-ins, written from Azure's documentation.
//
// Entra ID gives anyone the token CLIENT/PROOF, where PROOF is the secret or the assertion that was shown. The
// account's key always works, and of tokens and signatures only the one that is given to [AzureCloud.Accept].
type AzureCloud struct {
	*FakeHosts
	storage  *Azurite
	accepted atomic.Pointer[string]
	renewals atomic.Int64
}

// StartCloud puts a cloud in front of the emulator. Each test can have its own.
func (a *Azurite) StartCloud(t testing.TB) *AzureCloud {
	t.Helper()
	c := &AzureCloud{storage: a}
	c.Accept("nothing")
	account := fmt.Sprintf("/subscriptions/%s/resourceGroups/%s/providers/Microsoft.Storage/storageAccounts/%s",
		AzureSubscription, AzureResourceGroup, a.Account)
	login := "https://" + AzureLogin + "/" + AzureTenant
	routes := http.NewServeMux()
	routes.HandleFunc(a.Account+".blob.azurite.test/", func(w http.ResponseWriter, r *http.Request) {
		isWrite := r.Method == http.MethodPut && r.Header.Get("X-Ms-Lease-Action") != "release"
		if r.UserAgent() == "lockd" && isWrite && r.Header.Get("If-Match") == "" {
			t.Errorf("lockd sent PUT %s with no condition, so it could arrive after the tool has unlocked", r.URL)
		}
		c.serveBlobs(w, r)
	})
	routes.Handle(azureManager+"/metadata/endpoints", answerJSON(`{"name": "Local", "resourceManager": "https://%[1]s",
		"microsoftGraphResourceId": "https://%[1]s", "suffixes": {"storage": "azurite.test"}, "authentication":
		{"loginEndpoint": "https://%[2]s", "audiences": ["https://%[1]s"],
		"tenant": "common", "identityProvider": "AAD"}}`,
		azureManager, AzureLogin))
	routes.Handle("GET "+azureManager+account, c.requireCredential(answerJSON(
		`{"properties": {"primaryEndpoints": {"blob": "https://%s.blob.azurite.test/"}}}`, a.Account)))
	routes.Handle("POST "+azureManager+account+"/listKeys", c.requireCredential(answerJSON(
		`{"keys": [{"keyName": "key1", "permissions": "FULL", "value": %q}]}`, a.Key)))
	routes.Handle(azureDiscovery+"/common/discovery/instance", answerJSON(
		`{"tenant_discovery_endpoint": "%s/v2.0/.well-known/openid-configuration"}`, login))
	routes.Handle(AzureLogin+"/"+AzureTenant+"/v2.0/.well-known/openid-configuration", answerJSON(
		`{"token_endpoint": "%[1]s/oauth2/v2.0/token", "authorization_endpoint": "%[1]s/oauth2/v2.0/authorize",
		"issuer": "%[1]s/v2.0"}`, login))
	routes.HandleFunc("POST "+AzureLogin+"/"+AzureTenant+"/oauth2/v2.0/token", issueAzureToken)
	routes.HandleFunc(AzureLogin+"/pipeline", issuePipelineAssertion)
	c.FakeHosts = startFakeHosts(t, routes, "*.blob.azurite.test", "*.azurite.test", azureDiscovery)
	return c
}

// Env returns the variables, as NAME=VALUE, that lead Terraform and OpenTofu here. They hold no credentials.
func (c *AzureCloud) Env() []string {
	return append([]string{"ARM_METADATA_HOST=" + azureManager}, c.env...)
}

// Accept sets the token, or the sig of the SAS, that has every right.
func (c *AzureCloud) Accept(credential string) { c.accepted.Store(&credential) }

// Renewals counts the requests to renew a lease.
func (c *AzureCloud) Renewals() int64 { return c.renewals.Load() }

func answerJSON(format string, args ...any) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, format, args...)
	}
}

func bearerToken(r *http.Request) string {
	return strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
}

func issueAzureToken(w http.ResponseWriter, r *http.Request) {
	proof := cmp.Or(r.FormValue("client_secret"), r.FormValue("client_assertion"))
	token := r.FormValue("client_id") + "/" + proof
	answerJSON(`{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, token)(w, r)
}

// issuePipelineAssertion answers as GitHub Actions and as Azure Pipelines, with the job's token and its connection.
func issuePipelineAssertion(w http.ResponseWriter, r *http.Request) {
	assertion := bearerToken(r) + r.URL.Query().Get("serviceConnectionId")
	answerJSON(`{"value": %[1]q, "oidcToken": %[1]q}`, assertion)(w, r)
}

func (c *AzureCloud) requireCredential(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if cmp.Or(r.URL.Query().Get("sig"), bearerToken(r)) != *c.accepted.Load() {
			w.Header().Set("X-Ms-Error-Code", "AuthorizationPermissionMismatch")
			w.WriteHeader(http.StatusForbidden)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func (c *AzureCloud) serveBlobs(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("X-Ms-Lease-Action") == "renew" {
		c.renewals.Add(1)
	}
	hasKey := strings.HasPrefix(r.Header.Get("Authorization"), "SharedKey ")
	azurite := quietProxy(func(p *httputil.ProxyRequest) {
		p.Out.URL.Scheme, p.Out.URL.Host = "http", c.storage.Endpoint
		if !hasKey {
			query := p.Out.URL.Query()
			query.Del("sig")
			p.Out.URL.RawQuery = query.Encode()
			_ = c.storage.Sign(p.Out) // Azurite refuses what is not signed
		}
	})
	if hasKey {
		azurite.ServeHTTP(w, r)
		return
	}
	c.requireCredential(azurite)(w, r)
}
