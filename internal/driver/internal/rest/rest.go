// Package rest makes the few HTTP calls that a lock needs. The services' own client libraries would double lockd's
// size, and slow the start of every run.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/url"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/text"
)

const (
	maxAttempts  = 4
	firstBackoff = 200 * time.Millisecond
	// callTimeout bounds a call whose context does not.
	callTimeout = time.Minute
	// maxReply is room for a page of a listing.
	maxReply  = 32 << 20
	maxReason = 300
)

// Client calls one service.
type Client struct {
	// Service is the name that errors give it.
	Service   string
	Transport http.RoundTripper
	// Authorize adds the credentials to a request that is otherwise complete.
	Authorize func(*http.Request) error
	// Rejected, if set, is called after a 401, before the one further attempt.
	Rejected func()
}

// NewTransport returns a transport that follows the proxy variables. It speaks HTTP/1.1, where a call that times out
// closes its connection: over HTTP/2, every renewal would be sent down the same dead one.
func NewTransport() *http.Transport {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Transport{
		Proxy: http.ProxyFromEnvironment, Protocols: &protocols,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, TLSHandshakeTimeout: 10 * time.Second,
	}
}

// Call is one request.
type Call struct {
	Method, URL string
	Header      http.Header
	Body        []byte
	// Limit is where the reply is cut short, if that is sooner than usual.
	Limit int64
}

// Reply is the service's answer.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte
	// Now is the service's time, or zero.
	Now time.Time
}

// Error is an answer other than success. It is [cell.ErrRefused] for a 401 or 403.
type Error struct {
	Service, Reason string
	Status          int
}

func (e *Error) Error() string {
	return fmt.Sprintf("%s answered %d: %s", e.Service, e.Status, e.Reason)
}

// Is implements [errors.Is].
func (e *Error) Is(target error) bool {
	return target == cell.ErrRefused && (e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden)
}

// Do returns the reply beside an [*Error] too. It repeats a read that failed, but a write only if the service says
// that it took no effect.
func (c *Client) Do(ctx context.Context, call Call) (Reply, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	isRead := call.Method == http.MethodGet || call.Method == http.MethodHead
	for attempt, pause := 1, firstBackoff; ; attempt, pause = attempt+1, 2*pause {
		reply, err := c.send(ctx, call)
		switch {
		case err == nil, attempt == maxAttempts:
			return reply, err
		case reply.Status == http.StatusUnauthorized && attempt == 1 && c.Rejected != nil:
			c.Rejected()
			continue
		case reply.Status == http.StatusTooManyRequests:
		case isRead && (reply.Status == 0 || reply.Status >= http.StatusInternalServerError):
		default:
			return reply, err
		}
		select {
		case <-ctx.Done():
			return reply, err
		case <-time.After(pause + rand.N(pause/4)):
		}
	}
}

// JSON is [Client.Do] for a call that is answered in JSON.
func JSON[T any](ctx context.Context, c *Client, call Call) (T, Reply, error) {
	var value T
	reply, err := c.Do(ctx, call)
	if err != nil {
		return value, reply, err
	}
	err = json.Unmarshal(reply.Body, &value)
	if err != nil {
		return value, reply, fmt.Errorf("the answer of %s is not the JSON that was expected", c.Service)
	}
	return value, reply, nil
}

func (c *Client) send(ctx context.Context, call Call) (Reply, error) {
	request, err := http.NewRequestWithContext(ctx, call.Method, call.URL, bytes.NewReader(call.Body))
	if err != nil {
		return Reply{}, fmt.Errorf("calling %s: %w", c.Service, WithoutURL(err))
	}
	if call.Header != nil {
		request.Header = call.Header.Clone()
	}
	request.Header.Set("User-Agent", "lockd")
	err = c.Authorize(request)
	if err != nil {
		return Reply{}, fmt.Errorf("getting credentials for %s: %w", c.Service, err)
	}
	response, err := c.Transport.RoundTrip(request)
	if err != nil {
		return Reply{}, fmt.Errorf("calling %s at %s: %w", c.Service, request.URL.Host, err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(io.LimitReader(response.Body, cmp.Or(call.Limit, maxReply)))
	if err != nil {
		return Reply{}, fmt.Errorf("reading the answer of %s: %w", c.Service, err)
	}
	reply := Reply{Status: response.StatusCode, Header: response.Header, Body: body}
	reply.Now, _ = http.ParseTime(response.Header.Get("Date")) // zero stands for unknown
	if reply.Status >= http.StatusMultipleChoices {
		return reply, &Error{Service: c.Service, Status: reply.Status, Reason: reason(reply)}
	}
	return reply, nil
}

// WithoutURL drops the address from an error, since its query may be a signature.
func WithoutURL(err error) error {
	withURL, has := errors.AsType[*url.Error](err)
	if has {
		return withURL.Err
	}
	return err
}

// reason finds the error message where Kubernetes, Google and Azure put them.
func reason(reply Reply) string {
	var body struct {
		Message string
		Error   struct{ Message string }
	}
	_ = json.Unmarshal(reply.Body, &body) // other bodies are left out
	errorCode := reply.Header.Get("X-Ms-Error-Code")
	words := cmp.Or(body.Message, body.Error.Message, errorCode, http.StatusText(reply.Status))
	return text.Printable(text.Clip(words, maxReason))
}
