package gcs

import (
	"context"
	"errors"
	"iter"
	"maps"
	"net/http"
	"net/url"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver/internal/rest"
)

// absent is the generation that a condition gives for an object that must not exist.
const absent = "0"

// Bucket holds small objects. It is safe for concurrent use.
type Bucket struct {
	name        string
	endpoint    *url.URL
	client      rest.Client
	credentials rest.Cached[credential]
}

// object is the metadata of one. Generation is empty if it does not exist.
type object struct {
	Name, Generation, Size string
	// TimeCreated is when this generation was written.
	TimeCreated time.Time
}

// address resolves a path against the endpoint as Google's library does, so that both take the same endpoints.
func (b *Bucket) address(root, object string, query url.Values) string {
	objects := b.endpoint.ResolveReference(&url.URL{Path: root + "b/" + b.name + "/o"}).String()
	if object != "" {
		objects += "/" + url.PathEscape(object)
	}
	return objects + "?" + query.Encode()
}

func (b *Bucket) stat(ctx context.Context, name string) (object, time.Time, error) {
	found, reply, err := rest.JSON[object](ctx, &b.client, b.get(name, url.Values{}))
	if reply.Status == http.StatusNotFound {
		return object{}, reply.Now, nil
	}
	return found, reply.Now, err
}

func (b *Bucket) get(name string, query url.Values) rest.Call {
	// Caches may otherwise keep a public bucket's objects for an hour.
	header := http.Header{"Cache-Control": {"no-cache"}}
	return rest.Call{Method: http.MethodGet, URL: b.address("", name, query), Header: header}
}

// Read returns an object up to [cell.MaxSize], or nil if there is none.
func (b *Bucket) Read(ctx context.Context, name string) ([]byte, error) {
	return b.download(ctx, name, url.Values{})
}

func (b *Bucket) download(ctx context.Context, name string, query url.Values) ([]byte, error) {
	query.Set("alt", "media")
	call := b.get(name, query)
	call.Limit = cell.MaxSize
	reply, err := b.client.Do(ctx, call)
	switch {
	case reply.Status == http.StatusNotFound:
		return nil, nil
	case err != nil:
		return nil, err
	}
	return reply.Body, nil
}

// upload returns [cell.ErrChanged] if a condition in the query does not hold.
func (b *Bucket) upload(
	ctx context.Context, name string, query url.Values, extra http.Header, content []byte,
) (object, time.Time, error) {
	query.Set("uploadType", "media")
	query.Set("name", name)
	header := http.Header{"Content-Type": {"application/json"}}
	maps.Copy(header, extra)
	written, reply, err := rest.JSON[object](ctx, &b.client, rest.Call{
		Method: http.MethodPost, URL: b.address("/upload/storage/v1/", "", query), Header: header, Body: content,
	})
	switch {
	case reply.Status == http.StatusPreconditionFailed:
		err = cell.ErrChanged
	case err == nil && written.Generation == "":
		err = errors.New("GCS gave no generation for what it wrote")
	}
	return written, reply.Now, err
}

// Delete succeeds if there is no such object.
func (b *Bucket) Delete(ctx context.Context, name string) error { return b.delete(ctx, name, nil) }

func (b *Bucket) delete(ctx context.Context, name string, query url.Values) error {
	reply, err := b.client.Do(ctx, rest.Call{Method: http.MethodDelete, URL: b.address("", name, query)})
	switch reply.Status {
	case http.StatusNotFound:
		return nil
	case http.StatusPreconditionFailed:
		return cell.ErrChanged
	}
	return err
}

// List returns the names of the objects that start with prefix.
func (b *Bucket) List(ctx context.Context, prefix string) ([]string, error) {
	var names []string
	for page, err := range b.pages(ctx, prefix) {
		if err != nil {
			return nil, err
		}
		for _, found := range page {
			names = append(names, found.Name)
		}
	}
	return names, nil
}

func (b *Bucket) pages(ctx context.Context, prefix string) iter.Seq2[[]object, error] {
	type page struct {
		Items         []object
		NextPageToken string
	}
	return func(yield func([]object, error) bool) {
		query := url.Values{"prefix": {prefix}, "fields": {"items(name),nextPageToken"}}
		for {
			listed, _, err := rest.JSON[page](ctx, &b.client, b.get("", query))
			more := yield(listed.Items, err)
			if !more || err != nil || listed.NextPageToken == "" {
				return
			}
			query.Set("pageToken", listed.NextPageToken)
		}
	}
}
