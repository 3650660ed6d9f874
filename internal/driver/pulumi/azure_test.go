package pulumi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
)

// setAzure leaves the given variables as the only ones of Azure's.
func setAzure(t *testing.T, variables string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AZURE_") {
			t.Setenv(name, "")
		}
	}
	for entry := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv("AZURE_"+name, value)
	}
}

func TestAzureSettings(t *testing.T) {
	const account, named = "storage_account=a", "TENANT_ID=t CLIENT_ID=i "
	for _, c := range []struct{ options, variables, want string }{
		{"", "STORAGE_ACCOUNT=a STORAGE_KEY=a2V5 STORAGE_SAS_TOKEN=sig=x", "https://a.blob.core.windows.net/c, SAS: ."},
		{"storage_account=b", "STORAGE_ACCOUNT=a STORAGE_SAS_TOKEN=?sig=x", "b.blob.core.windows.net/c, SAS: sig=x"},
		{"domain=localhost:1&protocol=http", "STORAGE_ACCOUNT=a STORAGE_KEY=a2V5", "http://localhost:1/a/c,"},
		{"cdn=true", "STORAGE_ACCOUNT=a STORAGE_KEY=a2V5 STORAGE_DOMAIN=cdn.test", "https://cdn.test/c,"},
		{"domain=x", "STORAGE_CONNECTION_STRING=AccountName=a;AccountKey=aw==;EndpointSuffix=y", "https://a.blob.y/c,"},
		{account, "STORAGE_CONNECTION_STRING=BlobEndpoint=http://h/;SharedAccessSignature=s=1", "://h/c, SAS: s=1"},
		{"", "STORAGE_KEY=a2V5", "names the backend's account"},
		{account, "CLIENT_ID=i", "cannot honour a managed identity"},
		{account, named + "CLIENT_SECRET=s TOKEN_CREDENTIALS=ManagedIdentityCredential", "managed"},
		{account, named + "CLIENT_CERTIFICATE_PATH=p FEDERATED_TOKEN_FILE=f", "CERTIFICATE_PATH"},
	} {
		t.Run(c.variables, func(t *testing.T) {
			setAzure(t, c.variables)
			where, _ := locationOf("azblob://c/prefix?"+c.options, "/")
			connection, err := where.azureConnection("/")
			got := fmt.Sprintf("%s, SAS: %s.", connection.URL, connection.SAS)
			if err != nil {
				got = err.Error()
			}
			if !strings.Contains(got, c.want) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestEachSignInReadsTheFederatedToken(t *testing.T) {
	entra := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := r.FormValue("client_assertion") + " " + r.FormValue("scope")
		fmt.Fprintf(w, `{"access_token":%q,"expires_in":3600}`, token)
	}))
	defer entra.Close()
	setAzure(t, "TENANT_ID=t CLIENT_ID=i FEDERATED_TOKEN_FILE=token AUTHORITY_HOST="+entra.URL+"/")
	dir := t.TempDir()
	login, err := newEntraLogin(dir)
	if err != nil {
		t.Fatal(err)
	}
	for _, assertion := range []string{"first", "second"} {
		writeFile(t, dir+"/token", assertion+"\n")
		token, _, err := login.signIn(t.Context())
		if err != nil || token.AccessToken != assertion+" https://storage.azure.com/.default" {
			t.Errorf("got %+v, %v", token, err)
		}
	}
}
