package rest

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/cell"
)

// script answers with its statuses in turn, where 0 is no answer.
type script struct {
	statuses []int
	calls    int
}

func (s *script) RoundTrip(*http.Request) (*http.Response, error) {
	status := s.statuses[min(s.calls, len(s.statuses)-1)]
	s.calls++
	if status == 0 {
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: status, Body: io.NopCloser(strings.NewReader(`{"message": "no\u001b[2J"}`))}, nil
}

func TestWhatIsSentAgain(t *testing.T) {
	for _, c := range []struct {
		method            string
		statuses          []int
		calls             int
		succeeds, refused bool
	}{
		{http.MethodGet, []int{0, 503, 200}, 3, true, false},
		{http.MethodGet, []int{0}, maxAttempts, false, false},
		{http.MethodPut, []int{0, 200}, 1, false, false},
		{http.MethodPut, []int{503, 200}, 1, false, false},
		{http.MethodPut, []int{429, 429, 429, 200}, 4, true, false},
		{http.MethodPut, []int{401, 200}, 2, true, false},
		{http.MethodPut, []int{401}, 2, false, true},
		{http.MethodGet, []int{403}, 1, false, true},
		{http.MethodGet, []int{302}, 1, false, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			service := &script{statuses: c.statuses}
			client := Client{Transport: service, Rejected: func() {}}
			client.Authorize = func(*http.Request) error { return nil }
			_, err := client.Do(t.Context(), Call{Method: c.method, URL: "https://service.test/?sig=secret"})
			if service.calls != c.calls || (err == nil) != c.succeeds || errors.Is(err, cell.ErrRefused) != c.refused {
				t.Errorf("%+v: got %d calls and %v", c, service.calls, err)
			}
			if err != nil && (strings.Contains(err.Error(), "secret") || strings.Contains(err.Error(), "\x1b")) {
				t.Errorf("%q is not safe to print", err)
			}
		})
	}
}

func TestCredentialIsReplacedWithoutAWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var fetches atomic.Int32
		var issuerIsDown atomic.Bool
		cached := Cached[time.Time]{Fetch: func(context.Context) (time.Time, time.Time, error) {
			fetches.Add(1)
			time.Sleep(3 * time.Second)
			if issuerIsDown.Load() {
				return time.Time{}, time.Time{}, io.ErrUnexpectedEOF
			}
			expiry := time.Now().Add(time.Hour)
			return expiry, expiry, nil
		}}
		expiry, err := cached.Get(t.Context())
		for range 3 * 3600 {
			time.Sleep(time.Second)
			asked := time.Now()
			expiry, err = cached.Get(t.Context())
			if err != nil || time.Since(asked) > 0 || !expiry.After(asked) {
				t.Fatalf("after %s: got a credential that ends in %s, and %v",
					time.Since(asked), time.Until(expiry), err)
			}
		}
		if fetches.Load() != 4 {
			t.Errorf("three hours took %d credentials, want 4", fetches.Load())
		}
		issuerIsDown.Store(true)
		for err == nil {
			time.Sleep(time.Second)
			_, err = cached.Get(t.Context())
		}
		if time.Until(expiry) > expiryMargin {
			t.Errorf("a credential was given up %s before its end", time.Until(expiry))
		}
	})
}
