package client

import (
	"io"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// busy turns every call away, and notes when it came.
type busy struct {
	header http.Header
	calls  []time.Time
}

func (b *busy) RoundTrip(r *http.Request) (*http.Response, error) {
	b.calls = append(b.calls, time.Now())
	body := io.NopCloser(strings.NewReader(`{"detail":"busy"}`))
	return &http.Response{StatusCode: http.StatusTooManyRequests, Header: b.header, Body: body, Request: r}, nil
}

// pauses returns the times between the tries of one call.
func pauses(t *testing.T, addr string, header http.Header) (between []time.Duration) {
	synctest.Test(t, func(t *testing.T) {
		daemon := &busy{header: header}
		c, err := New(Options{Addr: addr, Transport: daemon})
		if err != nil {
			t.Fatal(err)
		}
		_, err = c.Status(t.Context(), name)
		if err == nil {
			t.Fatal("the call succeeded")
		}
		for i, at := range daemon.calls[1:] {
			between = append(between, at.Sub(daemon.calls[i]))
		}
	})
	return between
}

func TestTriesBackOffWithJitter(t *testing.T) {
	distinct := map[time.Duration]bool{}
	between := pauses(t, DefaultAddr, nil)
	for i, pause := range between {
		step := min(firstPause<<i, longestPause)
		if pause < step/2 || pause > step {
			t.Errorf("pause %d is %v, want from half of %v to all of it", i, pause, step)
		}
		distinct[pause] = true
	}
	if len(distinct) < 10 {
		t.Errorf("the pauses are %v", between)
	}
}

func TestRetryAfterIsHeededOnceEveryDaemonHasHadATry(t *testing.T) {
	for _, header := range []http.Header{
		{"Retry-After": {"3"}},
		{"Retry-After": {"Fri, 02 Jan 2026 15:04:08 GMT"}, "Date": {"Fri, 02 Jan 2026 15:04:05 GMT"}},
	} {
		between := pauses(t, "localhost:1, localhost:2,", header)
		if between[0] > firstPause || between[1] < 3*time.Second || between[1] > 5*time.Second {
			t.Errorf("with %v the pauses are %v", header, between)
		}
	}
	between := pauses(t, DefaultAddr, http.Header{"Retry-After": {"86400"}})
	if len(between) != 1 || between[0] > 2*retryFor {
		t.Errorf("asked to wait a day, the pauses are %v", between)
	}
}

func TestUploadOutwaitsABusyDaemon(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, err := New(Options{Transport: &busy{header: http.Header{"Retry-After": {"1"}}}})
		if err != nil {
			t.Fatal(err)
		}
		l, began := &Lease{client: c}, time.Now()
		l.Name = name
		_, err = l.WriteState(t.Context(), io.NewSectionReader(strings.NewReader("state"), 0, 5))
		if err == nil || time.Since(began) < retryUploadFor {
			t.Errorf("it gave up after %v with %v", time.Since(began), err)
		}
	})
}
