package cluster

import (
	"crypto/rand"
	"encoding/base64"
	"net"
	"net/http"
	"net/url"
	"testing"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"

	"github.com/lockd/lockd/integration/internal/programs"
)

// Azurite is a running emulator of Azure's blob storage. Its Endpoint speaks plain HTTP, with the account in the path.
// Terraform reaches it through an [AzureCloud].
type Azurite struct {
	*Node
	Account, Key string
}

// StartAzurite skips the test if the program is missing; see programs.Find.
func StartAzurite(t testing.TB) *Azurite {
	t.Helper()
	program := programs.Find(t, "azurite-blob")
	a := &Azurite{Account: "lockdtests", Key: base64.StdEncoding.EncodeToString([]byte(rand.Text()))}
	a.Node = StartServer(t, "azurite", func(endpoint, _ string) []string {
		host, port, _ := net.SplitHostPort(endpoint)
		return []string{
			"AZURITE_ACCOUNTS=" + a.Account + ":" + a.Key, program, "--blobHost", host, "--blobPort", port,
			"--silent", "--disableTelemetry", "--skipApiVersionCheck", "--inMemoryPersistence",
		}
	})
	return a
}

// URL returns the address of a container, or of CONTAINER/BLOB.
func (a *Azurite) URL(path string) string {
	return (&url.URL{Scheme: "http", Host: a.Endpoint, Path: "/" + a.Account + "/" + path}).String()
}

// Sign authorises a request with the account's key.
func (a *Azurite) Sign(request *http.Request) error {
	key, err := auth.NewSharedKeyAuthorizer(a.Account, a.Key, auth.SharedKey)
	if err != nil {
		return err
	}
	token, err := key.Token(request.Context(), request)
	if err != nil {
		return err
	}
	token.SetAuthHeader(request)
	return nil
}

// Call makes a request with the account's key. headers are names and values in turn.
func (a *Azurite) Call(t testing.TB, method, address string, headers ...string) Answer {
	t.Helper()
	request := newRequest(t, method, address, "")
	request.Header.Set("X-Ms-Version", "2023-11-03")
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	err := a.Sign(request)
	if err != nil {
		t.Fatal(err)
	}
	return call(t, http.DefaultClient, request)
}

// NewContainer makes an empty container.
func (a *Azurite) NewContainer(t testing.TB) string {
	t.Helper()
	name := randomName("c")
	a.Call(t, http.MethodPut, a.URL(name)+"?restype=container").expect(t, http.StatusCreated)
	return name
}
