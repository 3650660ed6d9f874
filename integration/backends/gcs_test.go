package backends

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
	"github.com/lockd/lockd/internal/driver/gcs"
)

func gcsCloud(server *cluster.GCS) cloud {
	return newCloud(backend{}, func(t testing.TB) cloudPlace {
		bucket := server.NewBucket(t)
		return cloudPlace{
			where: "gs://" + bucket,
			state: func(stack, workspace string) backendState {
				stem := "my team/" + stack + "/" + workspace
				return backendState{
					block:   fmt.Sprintf("backend \"gcs\" {\nbucket = %q\nprefix = \"/my team/%s/\"\n}", bucket, stack),
					env:     server.Env(),
					name:    "gcs/" + bucket + "/" + stem + ".tfstate",
					lock:    func() string { return server.Get(t, bucket, stem+".tflock") },
					content: func() string { return server.Get(t, bucket, stem+".tfstate") },
				}
			},
			removeState: func(stack string) { server.Delete(t, bucket, "my team/"+stack+"/default.tfstate") },
		}
	})
}

func TestGCS(t *testing.T) {
	t.Parallel()
	server := cluster.StartGCS(t)
	gcsCloud(server).test(t)
	t.Run("cell", func(t *testing.T) {
		t.Parallel()
		celltest.Run(t, func(t *testing.T) cell.Cell {
			access := gcs.Access{AccessToken: "token", Endpoint: server.URL + "/storage/v1/"}
			return rig.Must(access.Bucket(server.NewBucket(t)))(t).Cell("gcs/state", "a b/lock", "a b/note")
		}, celltest.DeletesAnyVersion)
	})
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run("credentials/"+tool, func(t *testing.T) {
			t.Parallel()
			testGoogleSignIns(t, server, tool)
		})
	}
	t.Run("first use with keys", func(t *testing.T) {
		t.Parallel()
		testGoogleKeys(t, server)
	})
	t.Run("first use with OpenTofu's encryption", func(t *testing.T) {
		t.Parallel()
		s, place := newSite(t).using("tofu"), gcsCloud(server).newPlace(t)
		s.Write("encryption.tf", encryptionBlock)
		s.initialise(place.state("app", "default"))
		place.removeState("app")
		s.run("-- "+apply).Expect(0, "OpenTofu's encryption would refuse", "1 added")
		s.run("--strict -- "+plan).Expect(0, "1 to destroy")
	})
}

const encryptionBlock = `terraform {
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = "correct horse battery staple"
      iterations = 200000
    }
    method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
    state { method = method.aes_gcm.method }
  }
}
`

// atGoogle returns a site whose backend has Google's own addresses, and no credentials.
func atGoogle(t *testing.T, server *cluster.GCS, tool, settings string) (*site, *cluster.GoogleCloud) {
	s, google, bucket := newSite(t).using(tool), server.StartCloud(t), server.NewBucket(t)
	s.env = append(s.env, google.Env()...)
	s.configure(fmt.Sprintf("backend \"gcs\" {\nbucket = %q\n%s\n}", bucket, settings))
	google.Accept("token")
	s.sh(`GOOGLE_OAUTH_ACCESS_TOKEN=token "$TF" init`).Expect(0)
	return s, google
}

func testGoogleSignIns(t *testing.T, server *cluster.GCS, tool string) {
	s, google := atGoogle(t, server, tool, `impersonate_service_account_delegates = ["middle"]`)
	der := rig.Must(x509.MarshalPKCS8PrivateKey(rig.Must(rsa.GenerateKey(rand.Reader, 2048))(t)))(t)
	for _, account := range []string{"right", "wrong"} {
		s.Write(account+".json", fmt.Sprintf(`{"type": "service_account", "client_email": %q, "private_key": %q,
			"token_uri": "https://oauth2.googleapis.com/token"}`,
			account, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})))
	}
	s.Write("home/.config/gcloud/application_default_credentials.json",
		`{"type": "authorized_user", "client_id": "a", "client_secret": "b", "refresh_token": "person"}`)
	s.Write("job-token", "job")
	s.Write("federated.json", fmt.Sprintf(`{"type": "external_account", "audience": "pool",
		"subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url": "https://sts.googleapis.com/v1/token",
		"credential_source": {"file": %q}}`, s.Path("job-token")))
	machine := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/token") {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, `{"access_token": "machine", "token_type": "Bearer", "expires_in": 3600}`)
	}))
	t.Cleanup(machine.Close)

	testSignIns(t, s, google.Accept, []signIn{
		{name: "a token beats a key", accepted: "token",
			env: "GOOGLE_OAUTH_ACCESS_TOKEN=token GOOGLE_BACKEND_CREDENTIALS=wrong.json"},
		{name: "the backend's key beats the provider's", accepted: "right",
			env: `HOME=$SITE GOOGLE_BACKEND_CREDENTIALS='~/right.json' GOOGLE_CREDENTIALS=wrong.json`},
		{name: "a key as text beats the application's", accepted: "right",
			env: `GOOGLE_CREDENTIALS="$(cat right.json)" GOOGLE_APPLICATION_CREDENTIALS=wrong.json`},
		{name: "federation beats gcloud", accepted: "job",
			env: "GOOGLE_APPLICATION_CREDENTIALS=federated.json HOME=$SITE/home"},
		{name: "gcloud, with impersonation", accepted: "person>middle>last",
			env: "HOME=$SITE/home GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT=last " +
				"GOOGLE_IMPERSONATE_SERVICE_ACCOUNT=no"},
		{name: "the machine's account", accepted: "machine",
			env: "GCE_METADATA_HOST=" + machine.Listener.Addr().String()},
	})
	google.Accept("token")
	s.sh("GOOGLE_OAUTH_ACCESS_TOKEN=token GOOGLE_API_USE_CLIENT_CERTIFICATE=true lockd run --strict -- "+plan).
		Expect(125, "GOOGLE_API_USE_CLIENT_CERTIFICATE")
}

// The emulator keeps no keys, so the test looks at the request that creates the state.
func testGoogleKeys(t *testing.T, server *cluster.GCS) {
	s, google := atGoogle(t, server, "terraform", "")
	key := base64.StdEncoding.EncodeToString([]byte(strings.Repeat("k", 32)))
	s.Write("key", key+"\n")
	s.env = append(s.env, "GOOGLE_OAUTH_ACCESS_TOKEN=token")
	s.sh("TF_WORKSPACE=supplied GOOGLE_ENCRYPTION_KEY=key lockd run --strict -- " + plan).Expect(0)
	s.sh("TF_WORKSPACE=managed GOOGLE_KMS_ENCRYPTION_KEY=ring/key lockd run --strict -- " + plan).Expect(0)
	const header = "X-Goog-Encryption-Key"
	if google.Upload("supplied.tfstate").Header.Get(header) != key {
		t.Error("the state was created without the customer's key")
	}
	if google.Upload("supplied.tflock").Header.Get(header) != "" {
		t.Error("the lock was written under the customer's key, with which Terraform does not read it")
	}
	if google.Upload("managed.tfstate").URL.Query().Get("kmsKeyName") != "ring/key" {
		t.Error("the state was created without the KMS key")
	}
}

func BenchmarkRecoveryGCS(b *testing.B) { measureRecovery(b, gcsCloud(cluster.StartGCS(b)).backend) }
