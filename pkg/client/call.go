package client

import (
	"cmp"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// call is one request to the API.
type call struct {
	method, path string
	// name is the lock's name in the path, if there is one.
	name   string
	query  url.Values
	secret string
	body   []byte
	// upload, if set, is sent in place of body, from its start on every try.
	upload *upload
	// extraTime is how much longer than [responseTimeout] the call may take, because it waits or moves much data.
	extraTime time.Duration
	// noRetry is set if making the call twice could do harm. It is still retried if it was never sent.
	noRetry bool
	// anonymous calls send no credential.
	anonymous bool
	// invalid is set if the call cannot be made.
	invalid error
}

// callOn returns a call to /v1/ROUTE/NAME.
func callOn(method, route, name string) call {
	path := &url.URL{Path: "/v1/" + route + "/" + name}
	return call{method: method, path: path.EscapedPath(), name: name, invalid: lease.CheckName(name)}
}

// listCall returns a call for one page of a list of the names that start with prefix.
func listCall(path, prefix string, page lease.Page) call {
	c := call{method: http.MethodGet, path: path}.paged(page)
	c.query.Set("prefix", prefix)
	return c
}

func withBody[T any](c call, body T) call {
	var err error
	c.body, err = json.Marshal(body)
	c.invalid = cmp.Or(c.invalid, err)
	return c
}

func (c call) paged(page lease.Page) call {
	c.query = url.Values{}
	if page.After != "" {
		c.query.Set("after", page.After)
	}
	if page.Limit != 0 {
		c.query.Set("limit", strconv.Itoa(page.Limit))
	}
	return c
}

// upload is a body that may be too large for memory.
type upload struct {
	content *io.SectionReader
	// md5 is the value of Content-MD5, or empty for none.
	md5 string
}

func (u *upload) fromStart() io.Reader { return io.NewSectionReader(u.content, 0, u.content.Size()) }

func (u *upload) attach(r *http.Request) {
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(u.fromStart()), nil }
	r.ContentLength = u.content.Size()
	if r.ContentLength > 0 {
		r.Body = io.NopCloser(u.fromStart())
	}
	// With this, a refusal comes before the body is sent.
	r.Header.Set("Expect", "100-continue")
	if u.md5 != "" {
		r.Header.Set("Content-MD5", u.md5)
	}
}
