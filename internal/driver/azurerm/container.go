package azurerm

import (
	"context"
	"encoding/xml"
	"errors"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/go-azure-sdk/sdk/auth"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver/internal/rest"
)

// storageVersion is the version of the API that Terraform asks for.
const storageVersion = "2023-11-03"

// Connection is a container's address and the credentials for it.
type Connection struct {
	URL string
	// Either SAS or Authorizer is set.
	SAS        string
	Authorizer auth.Authorizer
	// Encryption holds the headers of a key or scope that a blob's metadata is kept under.
	Encryption http.Header
}

// Container holds blobs. It is safe for concurrent use.
type Container struct {
	address    string
	connection rest.Cached[Connection]
	client     rest.Client
}

// NewContainer sends no request: connect is called at the first need, and until it succeeds. address is
// ACCOUNT/CONTAINER.
func NewContainer(address string, connect func(context.Context) (Connection, error)) *Container {
	c := &Container{address: address}
	c.connection.Fetch = func(ctx context.Context) (Connection, time.Time, error) {
		connection, err := connect(ctx)
		return connection, time.Time{}, err
	}
	c.client = rest.Client{
		Service: "Azure", Transport: rest.NewTransport(), Rejected: c.connection.Forget, Authorize: c.authorize,
	}
	return c
}

func (c *Container) authorize(request *http.Request) error {
	connection, err := c.connection.Get(request.Context())
	if err != nil {
		return err
	}
	if connection.Authorizer != nil {
		request.Header.Set("X-Ms-Date", time.Now().UTC().Format(http.TimeFormat))
		return sign(request, connection.Authorizer)
	}
	request.URL.RawQuery = strings.Trim(request.URL.RawQuery+"&"+connection.SAS, "&")
	return nil
}

// request is a call on a blob, or on the container if it names none.
type request struct {
	method, blob, query string
	header              http.Header
	body                []byte
	// encrypted is set for a call that reads or writes what a customer's key protects.
	encrypted bool
}

func (c *Container) do(ctx context.Context, r request) (rest.Reply, error) {
	connection, err := c.connection.Get(ctx)
	if err != nil {
		return rest.Reply{}, err
	}
	call := rest.Call{Method: r.method, URL: connection.URL, Body: r.body, Header: http.Header{}}
	if r.blob != "" {
		call.URL += (&url.URL{Path: "/" + r.blob}).EscapedPath()
		call.Limit = cell.MaxSize
	}
	if r.query != "" {
		call.URL += "?" + r.query
	}
	maps.Copy(call.Header, r.header)
	if r.encrypted {
		maps.Copy(call.Header, connection.Encryption)
	}
	if r.method != http.MethodPut {
		call.Header.Del("X-Ms-Encryption-Scope") // only a write takes it
	}
	call.Header.Set("X-Ms-Version", storageVersion)
	return c.client.Do(ctx, call)
}

func errorCode(reply rest.Reply) string { return reply.Header.Get("X-Ms-Error-Code") }

// blobIsMissing is false where it is the container that is missing.
func blobIsMissing(reply rest.Reply) bool {
	return reply.Status == http.StatusNotFound && errorCode(reply) != "ContainerNotFound"
}

// Read returns a blob up to [cell.MaxSize], or nil if there is none.
func (c *Container) Read(ctx context.Context, blob string) ([]byte, error) {
	reply, err := c.do(ctx, request{method: http.MethodGet, blob: blob})
	switch {
	case blobIsMissing(reply):
		return nil, nil
	case err != nil:
		return nil, err
	}
	return reply.Body, nil
}

// Delete succeeds if there is no such blob.
func (c *Container) Delete(ctx context.Context, blob string) error {
	reply, err := c.do(ctx, request{method: http.MethodDelete, blob: blob})
	if blobIsMissing(reply) {
		return nil
	}
	return err
}

// List returns the names of the blobs that start with prefix.
func (c *Container) List(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for page, err := range c.pages(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		for _, blob := range page {
			names = append(names, blob.Name)
		}
	}
	return names, nil
}

type listedBlob struct {
	Name       string
	LeaseState leaseState `xml:"Properties>LeaseState"`
	Metadata   struct {
		Entries []struct{ XMLName xml.Name } `xml:",any"`
	}
}

func (c *Container) pages(ctx context.Context, prefix string) iter.Seq2[[]listedBlob, error] {
	return func(yield func([]listedBlob, error) bool) {
		query := url.Values{"restype": {"container"}, "comp": {"list"}, "include": {"metadata"}}
		if prefix != "" {
			query.Set("prefix", prefix)
		}
		for {
			var page struct {
				Blobs      []listedBlob `xml:"Blobs>Blob"`
				NextMarker string
			}
			// Azure would sign a plus as a plus, and not as a space.
			encoded := strings.ReplaceAll(query.Encode(), "+", "%20")
			reply, err := c.do(ctx, request{method: http.MethodGet, query: encoded})
			if err == nil {
				err = xml.Unmarshal(reply.Body, &page)
				if err != nil {
					err = errors.New("the answer of Azure is not a list of blobs")
				}
			}
			more := yield(page.Blobs, err)
			if !more || err != nil || page.NextMarker == "" {
				return
			}
			query.Set("marker", page.NextMarker)
		}
	}
}
