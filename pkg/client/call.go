package client

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	// answerTimeout is above the daemon's own limit for its store, so that its answer, which has the cause, comes first.
	answerTimeout = 12 * time.Second
	// patience is how long a call is repeated while a daemon fails, and startPatience while none even listens.
	patience      = 10 * time.Second
	startPatience = 2 * time.Second
	// uploadPatience is how long an upload is repeated while a daemon asks it to come back later.
	uploadPatience = 4 * time.Minute
	maxAnswer      = 64 << 20
)

// call is one request to the API.
type call struct {
	method, path string
	name         string
	query        url.Values
	secret       string
	body         []byte
	// upload, if set, is sent in place of body, from its start on every try.
	upload *upload
	// blocks is how long the daemon may rightly take to answer.
	blocks       time.Duration
	unrepeatable bool
	// anonymous calls show no credential.
	anonymous bool
	// invalid is set if the call cannot be made.
	invalid error
}

// on returns a call about one name.
func on(method, verb, name string) call {
	return call{method: method, name: name, path: (&url.URL{Path: "/v1/" + verb + "/" + name}).EscapedPath(), invalid: lease.CheckName(name)}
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

// outage is a failure that a later call, or another daemon, may not have.
type outage struct {
	error
	// unsent is set if the call never left, as when nothing listens at the address.
	unsent bool
	// retryAfter is the pause that the answer asked for, if any.
	retryAfter time.Duration
}

func unsent(err error) outage { return outage{error: err, unsent: true} }

func (o outage) Unwrap() error { return o.error }

func isOutage(err error) bool {
	_, ok := errors.AsType[outage](err)
	return ok
}

// reader takes a successful answer, whose body the caller closes.
type reader func(*http.Response) error

// into returns a reader of JSON answers.
func into[T any](value *T) reader {
	return func(r *http.Response) error {
		data, err := io.ReadAll(io.LimitReader(r.Body, maxAnswer))
		if err != nil {
			return outage{error: fmt.Errorf("the answer from %s broke off: %w", r.Request.URL.Host, err)}
		}
		if err := json.Unmarshal(data, value); err != nil {
			return fmt.Errorf("the server at %s does not answer like lockd: %w", r.Request.URL.Host, err)
		}
		return nil
	}
}

func fetch[T any](ctx context.Context, c *Client, request call) (value T, err error) {
	err = c.repeat(ctx, request, into(&value))
	return value, err
}

// repeat makes a call until it is answered, or patience runs out.
func (c *Client) repeat(ctx context.Context, request call, read reader) error {
	tries, began := c.newTries(), time.Now()
	for {
		err := c.once(ctx, request, read)
		o, failed := errors.AsType[outage](err)
		if !failed || request.unrepeatable && !o.unsent {
			return err
		}
		queuesForMemory := request.upload != nil && o.retryAfter > 0 && time.Since(began) < uploadPatience
		if !queuesForMemory && tries.exhausted(o) || !pause(ctx, tries.after(o)) {
			return err
		}
	}
}

// tries decides when to give up on a run of outages. Every daemon gets one try, however slow the others were.
type tries struct {
	backoff
	first    time.Time
	left     int
	patience time.Duration
}

func (c *Client) newTries() *tries {
	return &tries{backoff: c.newBackoff(), left: len(c.addrs), patience: startPatience}
}

func (t *tries) exhausted(o outage) bool {
	if t.first.IsZero() {
		t.first = time.Now()
	}
	if t.left--; !o.unsent {
		t.patience = patience
	}
	return t.left <= 0 && time.Since(t.first) >= t.patience
}

// once makes a call to the daemon in use, and moves on from it after an outage.
func (c *Client) once(ctx context.Context, request call, read reader) error {
	index := c.current.Load()
	err := c.send(ctx, c.addrs[index], request, read)
	if isOutage(err) && !errors.Is(ctx.Err(), context.Canceled) {
		c.moveOn(index)
	}
	return err
}

func (c *Client) moveOn(from int64) { c.current.CompareAndSwap(from, (from+1)%int64(len(c.addrs))) }

func (c *Client) exchange(ctx context.Context, addr string, request call, shown credentials, read reader) error {
	r, err := http.NewRequestWithContext(ctx, request.method, addr+request.path, bytes.NewReader(request.body))
	if err != nil {
		return err
	}
	r.URL.RawQuery = request.query.Encode()
	if request.body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	if request.upload != nil {
		request.upload.attach(r)
	}
	if shown.secret != "" {
		r.Header.Set("Lease-Secret", shown.secret)
	}
	if shown.token != "" {
		r.Header.Set("Authorization", "Bearer "+shown.token)
	}
	response, err := c.http.Do(r)
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return unsent(fmt.Errorf("no lockd daemon at %s: %w; start one with `lockd serve`, or set LOCKD_ADDR",
			addr, dial.Err))
	} else if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return unsent(fmt.Errorf("the certificate of %s is not trusted: %w; "+
			"name its CA's file with --ca-cert or LOCKD_CA_CERT", addr, untrusted.Err))
	} else if errors.Is(err, http.ErrSchemeMismatch) {
		return unsent(fmt.Errorf("the server at %s does not use TLS; start its address with http://", addr))
	} else if err != nil {
		return outage{error: fmt.Errorf("no answer from the daemon at %s: %w", addr, errors.Unwrap(err))}
	}
	defer response.Body.Close()
	if response.StatusCode/100 == 2 {
		return read(response)
	}
	return refusalOf(addr, response)
}

func refusalOf(addr string, response *http.Response) error {
	var p struct {
		lease.HeldError
		Detail string       `json:"detail"`
		Lease  *lease.Ended `json:"lease"`
	}
	status := response.StatusCode
	if into(&p)(response) != nil || p.Detail == "" {
		p.Detail = fmt.Sprintf("the server at %s answered %s, and not like lockd", addr, response.Status)
		if status == http.StatusBadRequest && response.TLS == nil {
			p.Detail += "; if it uses TLS, start its address with https://"
		}
	} else if response.Header.Get("WWW-Authenticate") != "" {
		return &AccessError{Unauthenticated: true, Reason: p.Detail, storeID: response.Header.Get("Store-Id")}
	} else {
		switch status {
		case http.StatusBadRequest:
			return &lease.InvalidError{Reason: p.Detail}
		case http.StatusForbidden:
			return &AccessError{Reason: p.Detail, storeID: response.Header.Get("Store-Id")}
		case http.StatusLocked, http.StatusConflict:
			return &p.HeldError
		case http.StatusGone:
			return &lease.GoneError{Name: p.Name, Lease: p.Lease}
		case http.StatusTooManyRequests:
			if p.Detail == lease.ErrCrowded.Error() {
				return outage{error: lease.ErrCrowded, retryAfter: retryAfter(response)}
			}
		}
	}
	if status == http.StatusTooManyRequests || status >= http.StatusBadGateway && status <= http.StatusGatewayTimeout {
		return outage{error: errors.New(p.Detail), retryAfter: retryAfter(response)}
	}
	return errors.New(p.Detail)
}
