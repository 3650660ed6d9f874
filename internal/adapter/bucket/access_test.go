package bucket

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// MinIO takes no web identity without an identity provider, so here a server plays STS, and S3 after it.
func TestRolesAreAssumedInTurnOverTheBackendsOwnTLS(t *testing.T) {
	calls := make(chan string, 8)
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, signer, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
		signer, _, _ = strings.Cut(signer, "/")
		calls <- strings.Join([]string{r.URL.Path, signer, r.FormValue("RoleArn"), r.FormValue("WebIdentityToken") + r.FormValue("ExternalId")}, ",")
		fmt.Fprintf(w, `<%sResponse><%[1]sResult><Credentials><AccessKeyId>key-of-%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey>
			<SessionToken>t</SessionToken><Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`,
			r.FormValue("Action"), r.FormValue("RoleArn"))
	}))
	defer server.Close()
	dir := t.TempDir()
	for name, content := range map[string][]byte{"token": []byte("jwt"), "ca.pem": pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})} {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	t.Setenv("HOME", dir)
	t.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	t.Setenv("AWS_ENDPOINT_URL", server.URL+"/wrong")
	for _, more := range []string{
		`"custom_ca_bundle": "~/ca.pem", "assume_role": {"role_arn": "state", "external_id": "id"}`,
		`"insecure": true, "role_arn": "state", "external_id": "id"`,
	} {
		access := Access{Dir: dir}
		settings := fmt.Sprintf(`{"region": "eu-west-1", "endpoint": %q, "endpoints": {"sts": %q}, "force_path_style": true,
			"assume_role_with_web_identity": {"role_arn": "ci", "web_identity_token_file": "token"}, %s}`, server.Listener.Addr(), server.URL, more)
		if err := json.Unmarshal([]byte(settings), &access); err != nil {
			t.Fatal(err)
		}
		client, err := access.Client(t.Context())
		if err == nil {
			_, err = client.HeadObject(t.Context(), &s3.HeadObjectInput{Bucket: new("bucket"), Key: new("k")})
		}
		if err != nil {
			t.Fatalf("%s: %v", more, err)
		}
		for _, want := range []string{"/,,ci,jwt", "/,key-of-ci,state,id", "/bucket/k,key-of-state,,"} {
			if got := <-calls; got != want {
				t.Errorf("%s: got the call %q, want %q", more, got, want)
			}
		}
	}
}
