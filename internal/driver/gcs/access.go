package gcs

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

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

// Access is the endpoint and the credentials for GCS. Its zero value uses Application Default Credentials.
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

// Bucket sends no request. Like Google's library, it goes to STORAGE_EMULATOR_HOST with no credentials.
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
	au := &authenticator{Access: a, transport: rest.NewTransport()}
	err = au.readKey()
	if err != nil {
		return nil, err
	}
	b := &Bucket{name: name, endpoint: endpoint}
	b.credentials.Fetch = au.fetch
	b.client = rest.Client{
		Service: "GCS", Transport: au.transport, Rejected: b.credentials.Forget,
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
	_, err := os.Stat(path)
	if err == nil {
		return os.ReadFile(path)
	}
	return []byte(setting), nil
}
