package gcs

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

const (
	publicUniverse = "googleapis.com"
	publicHost     = "storage." + publicUniverse
	accountsURL    = "https://iamcredentials." + publicUniverse + "/v1/"

	platformScope    = "https://www.googleapis.com/auth/cloud-platform"
	fullControlScope = "https://www.googleapis.com/auth/devstorage.full_control"
	readWriteScope   = "https://www.googleapis.com/auth/devstorage.read_write"

	issuerTimeout = 30 * time.Second
)

// Access is the way to GCS. Its zero value uses Application Default Credentials.
type Access struct {
	// AccessToken beats Credentials, which is JSON or the path of a file that holds it.
	AccessToken, Credentials string
	// Impersonate is a service account to act as, by way of Delegates.
	Impersonate string
	Delegates   []string
	// Anonymous sends no credentials.
	Anonymous bool
	// Endpoint is that of the JSON API, if it is not Google's.
	Endpoint string
	// Dir is where relative paths start.
	Dir string

	universe string
}

func readAccess(block *settings.Block, r driver.Request) Access {
	a := Access{
		AccessToken: block.String("access_token", "GOOGLE_OAUTH_ACCESS_TOKEN"),
		Credentials: cmp.Or(
			block.String("credentials"), os.Getenv("GOOGLE_BACKEND_CREDENTIALS"), os.Getenv("GOOGLE_CREDENTIALS")),
		Impersonate: block.String("impersonate_service_account",
			"GOOGLE_BACKEND_IMPERSONATE_SERVICE_ACCOUNT", "GOOGLE_IMPERSONATE_SERVICE_ACCOUNT"),
		Delegates: block.List("impersonate_service_account_delegates"),
		Endpoint: block.String("storage_custom_endpoint",
			"GOOGLE_BACKEND_STORAGE_CUSTOM_ENDPOINT", "GOOGLE_STORAGE_CUSTOM_ENDPOINT"),
		Dir: r.Dir,
	}
	if r.OpenTofu {
		a.universe = block.String("universe_domain", "GOOGLE_BACKEND_UNIVERSE_DOMAIN")
	}
	return a
}

// Bucket calls nobody. Like Google's library, it goes to STORAGE_EMULATOR_HOST with no credentials.
func (a Access) Bucket(name string) (*Bucket, error) {
	switch {
	case cmp.Or(a.universe, os.Getenv("GOOGLE_CLOUD_UNIVERSE_DOMAIN"), publicUniverse) != publicUniverse:
		return nil, errors.New("lockd cannot honour universe_domain or GOOGLE_CLOUD_UNIVERSE_DOMAIN")
	case strings.EqualFold(os.Getenv("GOOGLE_API_USE_CLIENT_CERTIFICATE"), "true"):
		return nil, errors.New("lockd cannot honour GOOGLE_API_USE_CLIENT_CERTIFICATE")
	case strings.EqualFold(os.Getenv("GOOGLE_API_USE_MTLS_ENDPOINT"), "always"):
		return nil, errors.New("lockd cannot honour GOOGLE_API_USE_MTLS_ENDPOINT")
	}
	emulator := os.Getenv("STORAGE_EMULATOR_HOST")
	endpoint, err := findEndpoint(a.Endpoint, emulator)
	if err != nil {
		return nil, err
	}
	a.Anonymous = a.Anonymous || emulator != ""
	in := &signIn{Access: a, transport: rest.NewTransport()}
	err = in.readKey()
	if err != nil {
		return nil, err
	}
	b := &Bucket{name: name, endpoint: endpoint}
	b.credentials.Fetch = in.fetch
	b.client = rest.Client{
		Service: "GCS", Transport: in.transport, Rejected: b.credentials.Forget,
		Authorize: func(request *http.Request) error {
			c, err := b.credentials.Get(request.Context())
			c.addTo(request)
			return err
		},
	}
	return b, nil
}

func findEndpoint(custom, emulator string) (*url.URL, error) {
	endpoint := &url.URL{Scheme: "https", Host: publicHost, Path: "/storage/v1/"}
	if emulator != "" {
		scheme, rest, hasScheme := strings.Cut(emulator, "://")
		if !hasScheme {
			scheme, rest = "http", emulator
		}
		endpoint.Scheme = scheme
		endpoint.Host, _, _ = strings.Cut(rest, "/")
	}
	if !strings.Contains(custom, "://") {
		endpoint.Host = cmp.Or(custom, endpoint.Host)
		custom = endpoint.String()
	}
	endpoint, err := url.Parse(custom)
	if err != nil || endpoint.Host == "" {
		return nil, errors.New("storage_custom_endpoint or STORAGE_EMULATOR_HOST is not an address")
	}
	return endpoint, nil
}

// fileOrContent reads a setting that is a file's path if there is such a file.
func fileOrContent(dir, setting string) ([]byte, error) {
	path := settings.Expand(dir, setting)
	_, missing := os.Stat(path)
	if missing == nil {
		return os.ReadFile(path)
	}
	return []byte(setting), nil
}

type credential struct {
	token string
	// quotaProject is the project that pays for the calls, if not the bucket's.
	quotaProject string
}

func (c credential) addTo(request *http.Request) {
	if c.token != "" {
		request.Header.Set("Authorization", "Bearer "+c.token)
	}
	if c.quotaProject != "" {
		request.Header.Set("X-Goog-User-Project", c.quotaProject)
	}
}

type signIn struct {
	Access
	transport http.RoundTripper
	// key is the JSON of the credentials, or nil for gcloud's or the machine's.
	key []byte
}

// keyFields is what lockd itself reads of credentials.
type keyFields struct {
	Type         google.CredentialsType `json:"type"`
	Universe     string                 `json:"universe_domain"`
	QuotaProject string                 `json:"quota_project_id"`
}

func (in *signIn) readKey() error {
	const variable = "GOOGLE_APPLICATION_CREDENTIALS"
	var err error
	source := "credentials"
	switch {
	case in.Anonymous, in.AccessToken != "":
		return nil
	case in.Credentials != "":
		in.key, err = fileOrContent(in.Dir, in.Credentials)
	case os.Getenv(variable) != "":
		source = variable
		in.key, err = os.ReadFile(settings.InDir(in.Dir, os.Getenv(variable)))
	default:
		return nil
	}
	if err != nil {
		// The path is left out: people put the key itself into the variable.
		return fmt.Errorf("the file of %s cannot be read: %w", source, errors.Unwrap(err))
	}
	if !json.Valid(in.key) {
		return fmt.Errorf("%s gives neither JSON nor a file that holds it", source)
	}
	return nil
}

func (in *signIn) fetch(ctx context.Context) (credential, time.Time, error) {
	if in.Anonymous {
		return credential{}, time.Time{}, nil
	}
	own, expiry, err := in.ownCredential(ctx)
	if err != nil || in.Impersonate == "" {
		return own, expiry, err
	}
	return in.impersonate(ctx, own)
}

func (in *signIn) ownCredential(ctx context.Context) (credential, time.Time, error) {
	quotaProject := os.Getenv("GOOGLE_CLOUD_QUOTA_PROJECT")
	if in.AccessToken != "" {
		return credential{in.AccessToken, quotaProject}, time.Time{}, nil
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: in.transport, Timeout: issuerTimeout})
	found, err := in.findCredentials(ctx)
	if err != nil {
		return credential{}, time.Time{}, err
	}
	var fields keyFields
	_ = json.Unmarshal(found.JSON, &fields) // a machine's own credentials have no JSON
	if cmp.Or(fields.Universe, publicUniverse) != publicUniverse {
		return credential{}, time.Time{}, errors.New("lockd cannot honour the credentials' universe_domain")
	}
	token, err := found.TokenSource.Token()
	if err != nil {
		return credential{}, time.Time{}, err
	}
	return credential{token.AccessToken, cmp.Or(quotaProject, fields.QuotaProject)}, token.Expiry, nil
}

func (in *signIn) findCredentials(ctx context.Context) (*google.Credentials, error) {
	scopes := []string{fullControlScope, platformScope}
	if in.Impersonate != "" {
		scopes = []string{platformScope}
	}
	if in.key == nil {
		return google.FindDefaultCredentials(ctx, scopes...)
	}
	var fields keyFields
	_ = json.Unmarshal(in.key, &fields) // the library refuses credentials of no type
	return google.CredentialsFromJSONWithType(ctx, in.key, fields.Type, scopes...)
}

func (in *signIn) impersonate(ctx context.Context, own credential) (credential, time.Time, error) {
	const accounts = "projects/-/serviceAccounts/"
	wish := struct {
		Delegates []string `json:"delegates,omitempty"`
		Lifetime  string   `json:"lifetime"`
		Scope     []string `json:"scope"`
	}{Lifetime: "3600s", Scope: []string{readWriteScope}}
	for _, delegate := range in.Delegates {
		wish.Delegates = append(wish.Delegates, accounts+delegate)
	}
	body, _ := json.Marshal(wish) // it is only strings
	client := &rest.Client{Service: "Google IAM", Transport: in.transport}
	client.Authorize = func(request *http.Request) error {
		own.addTo(request)
		return nil
	}
	granted, _, err := rest.JSON[struct {
		AccessToken string
		ExpireTime  time.Time
	}](ctx, client, rest.Call{
		Method: http.MethodPost, URL: accountsURL + accounts + url.PathEscape(in.Impersonate) + ":generateAccessToken",
		Header: http.Header{"Content-Type": {"application/json"}}, Body: body,
	})
	return credential{granted.AccessToken, os.Getenv("GOOGLE_CLOUD_QUOTA_PROJECT")}, granted.ExpireTime, err
}
