package notify

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"syscall"
	"time"

	"github.com/lockd/lockd/internal/config"
)

const postTimeout = 8 * time.Second

// errRejected means that the receiver works, and refuses this one message.
var errRejected = errors.New("the receiver refuses this message")

// post returns errors that hold no part of the URL, whose host may be as secret as its path.
func post(ctx context.Context, transport http.RoundTripper, r config.Receiver, m message) error {
	ctx, cancel := context.WithTimeout(ctx, postTimeout)
	defer cancel()
	body := encode(m)
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, r.URL, bytes.NewReader(body))
	if err != nil {
		return errors.New("the URL is malformed")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "lockd")
	if r.Secret != "" {
		mac := hmac.New(sha256.New, []byte(r.Secret))
		mac.Write(body)
		request.Header.Set("Lockd-Signature", "sha256="+hex.EncodeToString(mac.Sum(nil)))
	}
	// Following a redirect would turn the post into a read that succeeds.
	noRedirect := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	client := &http.Client{Transport: transport, CheckRedirect: noRedirect}
	response, err := client.Do(request)
	if err != nil {
		return withoutURL(err)
	}
	defer response.Body.Close()
	_, _ = io.CopyN(io.Discard, response.Body, 4<<10) // so that the connection can serve again
	switch response.StatusCode {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge, http.StatusUnprocessableEntity:
		return fmt.Errorf("%w with status %d", errRejected, response.StatusCode)
	}
	if response.StatusCode/100 != 2 {
		return fmt.Errorf("the receiver answered with status %d", response.StatusCode)
	}
	return nil
}

// withoutURL rewords an error of the HTTP client, whose own text quotes the URL.
func withoutURL(err error) error {
	var (
		errno     syscall.Errno
		lookup    *net.DNSError
		untrusted *tls.CertificateVerificationError
	)
	switch {
	case errors.As(err, &lookup):
		return errors.New("the receiver's host name cannot be resolved")
	case errors.As(err, &untrusted):
		return errors.New("the receiver's certificate is not trusted")
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the receiver did not answer within %v", postTimeout)
	case errors.As(err, &errno):
		return errno
	}
	return errors.New("the connection broke off, or the receiver does not speak the URL's scheme")
}
