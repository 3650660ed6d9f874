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
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/lockd/lockd/internal/driver/internal/rest"
	"github.com/lockd/lockd/internal/driver/internal/settings"
)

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

// authenticator gets tokens as the tool's Google library would.
type authenticator struct {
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

func (au *authenticator) readKey() error {
	const variable = "GOOGLE_APPLICATION_CREDENTIALS"
	var err error
	source := "credentials"
	switch {
	case au.Anonymous, au.AccessToken != "":
		return nil
	case au.Credentials != "":
		au.key, err = fileOrContent(au.Dir, au.Credentials)
	case os.Getenv(variable) != "":
		source = variable
		au.key, err = os.ReadFile(settings.InDir(au.Dir, os.Getenv(variable)))
	default:
		return nil
	}
	if err != nil {
		// The path is left out: people put the key itself into the variable.
		return fmt.Errorf("the file of %s cannot be read: %w", source, errors.Unwrap(err))
	}
	if !json.Valid(au.key) {
		return fmt.Errorf("%s gives neither JSON nor a file that holds it", source)
	}
	return nil
}

func (au *authenticator) fetch(ctx context.Context) (credential, time.Time, error) {
	if au.Anonymous {
		return credential{}, time.Time{}, nil
	}
	own, expiry, err := au.ownCredential(ctx)
	if err != nil || au.Impersonate == "" {
		return own, expiry, err
	}
	return au.impersonate(ctx, own)
}

func (au *authenticator) ownCredential(ctx context.Context) (credential, time.Time, error) {
	quotaProject := os.Getenv("GOOGLE_CLOUD_QUOTA_PROJECT")
	if au.AccessToken != "" {
		return credential{au.AccessToken, quotaProject}, time.Time{}, nil
	}
	ctx = context.WithValue(ctx, oauth2.HTTPClient, &http.Client{Transport: au.transport, Timeout: issuerTimeout})
	found, err := au.findCredentials(ctx)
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

func (au *authenticator) findCredentials(ctx context.Context) (*google.Credentials, error) {
	scopes := []string{fullControlScope, platformScope}
	if au.Impersonate != "" {
		scopes = []string{platformScope}
	}
	if au.key == nil {
		return google.FindDefaultCredentials(ctx, scopes...)
	}
	var fields keyFields
	_ = json.Unmarshal(au.key, &fields) // the library refuses credentials of no type
	return google.CredentialsFromJSONWithType(ctx, au.key, fields.Type, scopes...)
}

func (au *authenticator) impersonate(ctx context.Context, own credential) (credential, time.Time, error) {
	const accounts = "projects/-/serviceAccounts/"
	tokenRequest := struct {
		Delegates []string `json:"delegates,omitempty"`
		Lifetime  string   `json:"lifetime"`
		Scope     []string `json:"scope"`
	}{Lifetime: "3600s", Scope: []string{readWriteScope}}
	for _, delegate := range au.Delegates {
		tokenRequest.Delegates = append(tokenRequest.Delegates, accounts+delegate)
	}
	body, _ := json.Marshal(tokenRequest) // it is only strings
	client := &rest.Client{Service: "Google IAM", Transport: au.transport}
	client.Authorize = func(request *http.Request) error {
		own.addTo(request)
		return nil
	}
	granted, _, err := rest.JSON[struct {
		AccessToken string
		ExpireTime  time.Time
	}](ctx, client, rest.Call{
		Method: http.MethodPost, URL: accountsURL + accounts + url.PathEscape(au.Impersonate) + ":generateAccessToken",
		Header: http.Header{"Content-Type": {"application/json"}}, Body: body,
	})
	return credential{granted.AccessToken, os.Getenv("GOOGLE_CLOUD_QUOTA_PROJECT")}, granted.ExpireTime, err
}
