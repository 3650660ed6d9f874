package awsclient

import (
	"bytes"
	"crypto/sha1"
	"encoding/pem"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/dynamodb"
	"github.com/aws/aws-sdk-go-v2/service/s3"
)

// cloud plays STS, SSO, the metadata service, S3, DynamoDB and a proxy, for no emulator has the first three.
// The first segment of a path is only a label, which shows which endpoint was used.
type cloud struct {
	t          *testing.T
	plain, tls *httptest.Server
	home, dir  string
	// expand spells out <URL> and <TLSHOST>.
	expand func(string) string

	mu    sync.Mutex
	calls []string
}

func newCloud(t *testing.T) *cloud {
	c := &cloud{t: t, home: t.TempDir(), dir: t.TempDir()}
	c.plain, c.tls = httptest.NewServer(c), httptest.NewTLSServer(c)
	t.Cleanup(c.plain.Close)
	t.Cleanup(c.tls.Close)
	c.expand = strings.NewReplacer("<URL>", c.plain.URL, "<TLSHOST>", c.tls.Listener.Addr().String()).Replace
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "AWS_") || strings.HasSuffix(strings.ToUpper(name), "_PROXY") {
			t.Setenv(name, "")
		}
	}
	c.setenv("HOME="+c.home, "AWS_EC2_METADATA_DISABLED=true", "AWS_EC2_METADATA_SERVICE_ENDPOINT=<URL>",
		"AWS_CONFIG_FILE="+c.home+"/none", "AWS_SHARED_CREDENTIALS_FILE="+c.home+"/none",
		"HTTP_PROXY=<URL>", "HTTPS_PROXY=<URL>") // so that a call to any other address ends here
	return c
}

func (c *cloud) setenv(entries ...string) {
	for _, entry := range entries {
		name, value, _ := strings.Cut(entry, "=")
		c.t.Setenv(name, c.expand(value))
	}
}

func (c *cloud) write(path, content string) {
	err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(c.expand(content)), 0o600))
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, scope, _ := strings.Cut(r.Header.Get("Authorization"), "Credential=")
	key, scope, _ := strings.Cut(scope, "/")
	_, scope, _ = strings.Cut(scope, "/")
	region, _, _ := strings.Cut(scope, "/")
	action, role := r.FormValue("Action"), r.FormValue("RoleArn")
	call := []string{
		r.URL.Host, r.URL.Path, key, region, action, role,
		r.FormValue("WebIdentityToken"), r.FormValue("ExternalId"), r.FormValue("SourceIdentity"),
	}
	c.mu.Lock()
	c.calls = append(c.calls, strings.Join(strings.Fields(strings.Join(call, " ")), " "))
	c.mu.Unlock()
	switch {
	case r.Method == http.MethodConnect:
		w.WriteHeader(http.StatusForbidden)
	case strings.HasPrefix(r.URL.Path, "/busy/"):
		w.WriteHeader(http.StatusServiceUnavailable)
	case action != "":
		fmt.Fprintf(w, `<%sResponse><%[1]sResult><Arn>arn:aws:iam::111122223333:user/u</Arn><Credentials>
			<AccessKeyId>key-of-%s</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>
			<Expiration>2999-01-01T00:00:00Z</Expiration></Credentials></%[1]sResult></%[1]sResponse>`, action, role)
	case strings.HasSuffix(r.URL.Path, "/federation/credentials"):
		fmt.Fprint(w, `{"roleCredentials": {"accessKeyId": "key-of-sso", "secretAccessKey": "s", "sessionToken": "t",
			"expiration": 32503680000000}}`)
	case strings.HasSuffix(r.URL.Path, "/api/token"):
		w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "600")
		fmt.Fprint(w, "token")
	case strings.HasSuffix(r.URL.Path, "/security-credentials/"):
		fmt.Fprint(w, "machine")
	case strings.HasSuffix(r.URL.Path, "/security-credentials/machine"):
		fmt.Fprint(w, `{"Code": "Success", "AccessKeyId": "key-of-machine", "SecretAccessKey": "s", "Token": "t",
			"Expiration": "2999-01-01T00:00:00Z"}`)
	default:
		fmt.Fprint(w, "{}")
	}
}

// seen returns the calls so far, with repeats left out.
func (c *cloud) seen() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Compact(slices.Clone(c.calls))
}

// getObject makes one call under a backend's settings, of which later ones replace earlier ones.
func (c *cloud) getObject(settings string, openTofu bool) error {
	const usual = `"region": "eu-west-1", "use_path_style": true, "endpoint": "<URL>/s3"`
	parsed, err := Parse([]byte(c.expand("{" + strings.TrimSuffix(usual+", "+settings, ", ") + "}")))
	if err != nil {
		return err
	}
	parsed.Dir, parsed.OpenTofu = c.dir, openTofu
	client, err := New(parsed).S3(c.t.Context())
	if err != nil {
		return err
	}
	_, err = client.GetObject(c.t.Context(), &s3.GetObjectInput{Bucket: new("bucket"), Key: new("k")})
	return err
}

const (
	environmentKeys = "AWS_ACCESS_KEY_ID=env AWS_SECRET_ACCESS_KEY=s "
	ownKeys         = `"access_key": "own", "secret_key": "s", `
)

func TestSettingsLeadWhereTerraformsDo(t *testing.T) {
	for name, test := range map[string]struct {
		env, settings string
		openTofu      bool
		want          []string
		wantError     string
	}{
		"nobody is asked who the caller is": {env: environmentKeys, want: []string{"/s3/bucket/k env eu-west-1"}},
		"the block's keys come first": {
			env: environmentKeys, settings: ownKeys + `"token": "t"`, want: []string{"/s3/bucket/k own eu-west-1"},
		},
		"a profile comes before the environment's keys": {
			env: environmentKeys, settings: `"profile": "file", "shared_credentials_files": ["credentials"]`,
			want: []string{"/s3/bucket/k file eu-west-1"},
		},
		"but not in the legacy workflow": {
			env: environmentKeys, settings: `"profile": "file", "use_legacy_workflow": true`,
			want: []string{"/s3/bucket/k env eu-west-1"},
		},
		"whose default differs between versions": {
			env: environmentKeys, settings: `"profile": "file", "use_legacy_workflow": null`,
			wantError: "use_legacy_workflow",
		},
		"a variable's relative path starts in the tool's folder, and beats the old setting": {
			env:      "AWS_SHARED_CREDENTIALS_FILE=credentials AWS_PROFILE=file",
			settings: `"shared_credentials_file": "none"`, want: []string{"/s3/bucket/k file eu-west-1"},
		},
		"roles are assumed in turn": {
			settings: `"endpoints": {"sts": "<URL>/sts"}, "sts_region": "us-west-2",
				"assume_role_with_web_identity": {"role_arn": "ci", "web_identity_token_file": "token"},
				"assume_role": {"role_arn": "state", "external_id": "id", "source_identity": "me"}`,
			want: []string{
				"/sts AssumeRoleWithWebIdentity ci jwt", "/sts key-of-ci us-west-2 AssumeRole state id me",
				"/s3/bucket/k key-of-state eu-west-1",
			},
		},
		"the old spelling of a role": {
			settings: ownKeys + `"sts_endpoint": "<URL>/sts", "role_arn": "state", "external_id": "id"`, openTofu: true,
			want: []string{"/sts own eu-west-1 AssumeRole state id", "/s3/bucket/k key-of-state eu-west-1"},
		},
		"a profile's role is assumed at the block's STS": {
			env: "AWS_CONFIG_FILE=config", settings: `"profile": "role", "shared_credentials_files": ["credentials"],
				"endpoints": {"sts": "<URL>/sts"}, "sts_region": "us-west-2"`,
			want: []string{"/sts file us-west-2 AssumeRole state", "/s3/bucket/k key-of-state eu-west-1"},
		},
		"so is the environment's web identity": {
			env:  "AWS_ROLE_ARN=ci AWS_WEB_IDENTITY_TOKEN_FILE=token AWS_STS_ENDPOINT=<URL>/sts",
			want: []string{"/sts AssumeRoleWithWebIdentity ci jwt", "/s3/bucket/k key-of-ci eu-west-1"},
		},
		"OpenTofu fills a web identity in from the environment": {
			env:      "AWS_ROLE_ARN=ci AWS_WEB_IDENTITY_TOKEN=text AWS_ENDPOINT_URL_STS=<URL>/sts",
			settings: `"assume_role_with_web_identity": {}`, openTofu: true,
			want: []string{"/sts AssumeRoleWithWebIdentity ci text", "/s3/bucket/k key-of-ci eu-west-1"},
		},
		"Terraform does not": {
			env:      "AWS_ROLE_ARN=ci AWS_WEB_IDENTITY_TOKEN=text",
			settings: `"assume_role_with_web_identity": {}`, wantError: "Role ARN was not set",
		},
		"the SSO endpoint": {
			settings: `"profile": "sso", "shared_config_files": ["config"], "endpoints": {"sso": "<URL>"}`,
			want:     []string{"/federation/credentials", "/s3/bucket/k key-of-sso eu-west-1"},
		},
		"the metadata endpoint": {
			settings: `"skip_metadata_api_check": false, "ec2_metadata_service_endpoint": "<URL>"`,
			want: []string{
				"/latest/api/token", "/latest/meta-data/iam/security-credentials/",
				"/latest/meta-data/iam/security-credentials/machine", "/s3/bucket/k key-of-machine eu-west-1",
			},
		},
		"no metadata": {
			env: "AWS_EC2_METADATA_DISABLED=false", settings: `"skip_metadata_api_check": true`,
			wantError: "No valid credential sources",
		},
		"an allowed account": {
			settings: ownKeys + `"sts_endpoint": "<URL>/sts", "allowed_account_ids": ["111122223333"]`,
			want:     []string{"/sts own eu-west-1 GetCallerIdentity", "/s3/bucket/k own eu-west-1"},
		},
		"another account": {
			settings: ownKeys + `"sts_endpoint": "<URL>/sts", "allowed_account_ids": ["444455556666"]`,
			want:     []string{"/sts own eu-west-1 GetCallerIdentity"}, wantError: "not allowed: 111122223333",
		},
		"a forbidden account": {
			settings: ownKeys + `"sts_endpoint": "<URL>/sts", "forbidden_account_ids": ["111122223333"]`,
			want:     []string{"/sts own eu-west-1 GetCallerIdentity"}, wantError: "not allowed: 111122223333",
		},
		"FIPS and dual-stack beside an endpoint": {
			env: "AWS_USE_DUALSTACK_ENDPOINT=true", settings: ownKeys + `"use_fips_endpoint": true`,
			want: []string{"/s3/bucket/k own eu-west-1"},
		},
		"the block's endpoint beats the variables": {
			env:      environmentKeys + "AWS_ENDPOINT_URL_S3=<URL>/new AWS_S3_ENDPOINT=<URL>/old",
			settings: `"endpoint": null, "endpoints": {"s3": "<URL>/block"}`,
			want:     []string{"/block/bucket/k env eu-west-1"},
		},
		"the old variable beats the general one": {
			env:      environmentKeys + "AWS_ENDPOINT_URL=<URL>/all AWS_S3_ENDPOINT=<URL>/old",
			settings: `"endpoint": ""`, want: []string{"/old/bucket/k env eu-west-1"},
		},
		"a bare host, and a variable's path below the home folder": {
			env: environmentKeys + "AWS_CA_BUNDLE=~/ca.pem", settings: `"endpoint": "<TLSHOST>"`,
			want: []string{"/bucket/k env eu-west-1"},
		},
		"insecure": {
			env: environmentKeys, settings: `"endpoint": "<TLSHOST>", "insecure": true`,
			want: []string{"/bucket/k env eu-west-1"},
		},
		"the block's proxy, and a host name for the bucket": {
			env:      environmentKeys + "HTTP_PROXY=",
			settings: `"endpoint": "http://s3.test", "use_path_style": false, "http_proxy": "<URL>"`,
			want:     []string{"bucket.s3.test /k env eu-west-1"},
		},
		"a proxy's password is not shown": {
			env: environmentKeys, settings: `"http_proxy": "http://u:secret@%"`, wantError: "Invalid HTTP Proxy",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCloud(t)
			c.writeFiles()
			c.setenv(strings.Fields(test.env)...)
			before := os.Environ()
			err := c.getObject(test.settings, test.openTofu)
			message := fmt.Sprint(err)
			if (err == nil) != (test.wantError == "") || !strings.Contains(message, test.wantError) {
				t.Errorf("got the error %v, want %q", err, test.wantError)
			}
			if strings.Contains(message, "secret") || strings.Contains(message, "\n") {
				t.Errorf("the error is not fit to print: %q", message)
			}
			if !slices.Equal(c.seen(), test.want) {
				t.Errorf("got the calls %q, want %q", c.seen(), test.want)
			}
			if !slices.Equal(os.Environ(), before) {
				t.Error("the environment, which the command inherits, has changed")
			}
		})
	}
}

func (c *cloud) writeFiles() {
	const startURL = "https://sso.test/start"
	c.write(c.dir+"/token", "jwt")
	c.write(c.dir+"/credentials", "[file]\r\naws_access_key_id = file\r\naws_secret_access_key = s\r\n")
	c.write(c.dir+"/config", "[profile role]\nrole_arn = state\nsource_profile = file\n[profile sso]\n"+
		"sso_start_url = "+startURL+"\nsso_region = us-east-1\nsso_account_id = 111122223333\nsso_role_name = r\n")
	c.write(fmt.Sprintf("%s/.aws/sso/cache/%x.json", c.home, sha1.Sum([]byte(startURL))),
		`{"accessToken": "t", "expiresAt": "2999-01-01T00:00:00Z"}`)
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.tls.Certificate().Raw})
	c.write(c.home+"/ca.pem", string(certificate))
}

func TestMaxRetriesCountsAttemptsAndNothingIsLogged(t *testing.T) {
	c := newCloud(t)
	var logged bytes.Buffer
	log.SetOutput(&logged)
	defer log.SetOutput(os.Stderr)
	err := c.getObject(ownKeys+`"endpoint": "<URL>/busy", "max_retries": 2, "retry_mode": "adaptive"`, false)
	if Status(err) != http.StatusServiceUnavailable || len(c.calls) != 2 || logged.Len() > 0 {
		t.Errorf("got %v after the calls %q, and the log %q", err, c.calls, &logged)
	}
}

func TestTerraformBefore16HasAnotherOrder(t *testing.T) {
	newCloud(t).setenv(strings.Fields(environmentKeys)...)
	settings, err := Parse([]byte(`{"profile": "file", "force_path_style": null, "shared_credentials_file": "own"}`))
	if err != nil || settings.Profile != "" || !slices.Equal(settings.CredentialsFiles, []string{"own"}) {
		t.Errorf("got %+v and %v, want no profile and the block's file", settings, err)
	}
}

func TestDynamoDBHasItsOwnEndpoint(t *testing.T) {
	c := newCloud(t)
	c.setenv(strings.Fields(environmentKeys + "AWS_DYNAMODB_ENDPOINT=<URL>/old")...)
	for _, settings := range []Settings{{Region: "eu-west-1"}, {DynamoDBEndpoint: c.plain.URL + "/block", FIPS: true}} {
		client, err := New(settings).DynamoDB(t.Context())
		if err == nil {
			_, err = client.Scan(t.Context(), &dynamodb.ScanInput{TableName: new("locks")})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	want := []string{"/old env eu-west-1", "/block env us-east-1"}
	if !slices.Equal(c.seen(), want) {
		t.Errorf("got the calls %q, want %q", c.seen(), want)
	}
}

func TestOnlyAmazonsOwnAddressesCountAsAmazon(t *testing.T) {
	newCloud(t).setenv(strings.Fields(environmentKeys)...)
	for address, want := range map[string]bool{
		"": true, "s3.eu-west-1.amazonaws.com": true,
		"https://minio.test": false, "https://minio-1.eu-west-1.elb.amazonaws.com": false,
	} {
		clients := New(Settings{Region: "eu-west-1", Endpoint: address})
		_, err := clients.S3(t.Context())
		_, got := clients.S3Server()
		if err != nil || got != want {
			t.Errorf("%q: got %t and %v, want %t", address, got, err, want)
		}
	}
}
