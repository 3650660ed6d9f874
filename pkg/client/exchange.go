package client

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	// responseTimeout is above the daemon's own timeout for its store, so that the daemon can still say what failed.
	responseTimeout  = 12 * time.Second
	maxResponseBytes = 64 << 20
)

// responseReader reads a successful response. It need not close the body.
type responseReader func(*http.Response) error

func ignoreBody(*http.Response) error { return nil }

// decodeInto returns a reader of JSON responses.
func decodeInto[T any](value *T) responseReader {
	return func(r *http.Response) error {
		data, err := io.ReadAll(io.LimitReader(r.Body, maxResponseBytes))
		if err != nil {
			return outage{error: fmt.Errorf("the answer from %s broke off: %w", r.Request.URL.Host, err)}
		}
		err = json.Unmarshal(data, value)
		if err != nil {
			return fmt.Errorf("the server at %s does not answer like lockd: %w", r.Request.URL.Host, err)
		}
		return nil
	}
}

// exchange sends one HTTP request, and reads its response.
func (c *Client) exchange(ctx context.Context, addr string, req call, shown credentials, read responseReader) error {
	r, err := http.NewRequestWithContext(ctx, req.method, addr+req.path, bytes.NewReader(req.body))
	if err != nil {
		return err
	}
	r.URL.RawQuery = req.query.Encode()
	if req.body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	if req.upload != nil {
		req.upload.attach(r)
	}
	if shown.secret != "" {
		r.Header.Set("Lease-Secret", shown.secret)
	}
	if shown.token != "" {
		r.Header.Set("Authorization", "Bearer "+shown.token)
	}
	response, err := c.http.Do(r)
	if err != nil {
		return transportError(addr, err)
	}
	defer response.Body.Close()
	if response.StatusCode/100 != 2 {
		return responseError(addr, response)
	}
	return read(response)
}

// transportError explains why a request got no response.
func transportError(addr string, err error) outage {
	op, isOpError := errors.AsType[*net.OpError](err)
	certificate, isUntrusted := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case isOpError && op.Op == "dial":
		return unsent(fmt.Errorf("no lockd daemon at %s: %w; start one with `lockd serve`, or set LOCKD_ADDR",
			addr, op.Err))
	case isUntrusted:
		return unsent(fmt.Errorf("the certificate of %s is not trusted: %w; "+
			"name its CA's file with --ca-cert or LOCKD_CA_CERT", addr, certificate.Err))
	case errors.Is(err, http.ErrSchemeMismatch):
		return unsent(fmt.Errorf("the server at %s does not use TLS; start its address with http://", addr))
	}
	return outage{error: fmt.Errorf("no answer from the daemon at %s: %w", addr, errors.Unwrap(err))}
}

// problem is the body of a daemon's error response.
type problem struct {
	lease.HeldError
	Detail string       `json:"detail"`
	Lease  *lease.Ended `json:"lease"`
}

// responseError turns an error response into the error that this package documents for it.
func responseError(addr string, response *http.Response) error {
	status := response.StatusCode
	var p problem
	err := decodeInto(&p)(response)
	if err != nil || p.Detail == "" {
		// A proxy's status says nothing of a lease, so it gets none of the typed errors.
		detail := fmt.Sprintf("the server at %s answered %s, and not like lockd", addr, response.Status)
		if status == http.StatusBadRequest && response.TLS == nil {
			detail += "; if it uses TLS, start its address with https://"
		}
		return outageIfTemporary(response, errors.New(detail))
	}
	storeID := response.Header.Get("Store-Id")
	switch {
	case response.Header.Get("WWW-Authenticate") != "":
		return &AccessError{Unauthenticated: true, Reason: p.Detail, storeID: storeID}
	case status == http.StatusForbidden:
		return &AccessError{Reason: p.Detail, storeID: storeID}
	case status == http.StatusBadRequest:
		return &lease.InvalidError{Reason: p.Detail}
	case status == http.StatusLocked, status == http.StatusConflict:
		return &p.HeldError
	case status == http.StatusGone:
		return &lease.GoneError{Name: p.Name, Lease: p.Lease}
	case status == http.StatusTooManyRequests && p.Detail == lease.ErrCrowded.Error():
		return outageIfTemporary(response, lease.ErrCrowded)
	}
	return outageIfTemporary(response, errors.New(p.Detail))
}

func outageIfTemporary(response *http.Response, err error) error {
	switch response.StatusCode {
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return outage{error: err, retryAfter: retryAfter(response)}
	}
	return err
}

func isGone(err error) bool {
	_, ok := errors.AsType[*lease.GoneError](err)
	return ok
}

func isInvalid(err error) bool {
	_, ok := errors.AsType[*lease.InvalidError](err)
	return ok
}
