package server

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"
)

func TestFailedLoginsLockNobodyElseOut(t *testing.T) {
	g := startGuarded(t, Options{})
	spent, live := g.spend("prod/a", "writer"), g.take("prod/a", "writer")
	g.until("failed logins to be throttled", func() bool {
		return g.send("GET /v1/locks", nil, as("stranger")).status == http.StatusTooManyRequests
	})
	for _, counter := range g.logins.counters {
		counter.SetLimit(0) // so that a slow test stays throttled
		counter.SetBurst(0)
	}
	got := g.want(429, "too many logins", "PUT /v1/locks/prod/a", "", withSecret("a-secret-of-no-lease"))
	if got.header.Get("Retry-After") == "" {
		t.Error("the answer has no Retry-After")
	}
	g.want(401, "", "GET /v1/locks", "")
	g.want(200, "", "GET /v1/locks", "", as("reader"))
	g.want(200, "", "GET /v1/locks", "", bearer(g.issuer.Token(nil)))
	g.want(409, "The write is kept", "POST /tf/prod/a", theState, basic(spent))
	for range maxThrottledLookups {
		g.logins.lookupSlots <- struct{}{}
	}
	g.want(200, "", "PUT /v1/locks/prod/a", "", withSecret(live), as("stranger"))
	g.want(200, `lockd_denials_total{reason="throttled"} 2`, "GET /metrics", "")
}

func TestFullDaemonStillRenewsAndReleases(t *testing.T) {
	const slots = 4
	g := startGuarded(t, Options{MaxConnections: 4 * slots})
	secret := withSecret(g.take("prod/a", "writer"))
	var open []<-chan reply
	fill := func(p pool, call string, body func() io.Reader) {
		for i := range slots {
			open = append(open, g.later(call, body(), as("writer")))
			g.until("a call "+p.kind, func() bool {
				return len(p.slots) == i+1 && (p == g.working || len(g.working.slots) == 0)
			})
		}
		got := g.send(call, strings.NewReader(`{"wait":"1h"}`), as("writer"))
		if got.status != http.StatusTooManyRequests || !strings.Contains(got.body, p.kind) {
			t.Errorf("one more call %s: got %d %s", p.kind, got.status, got.body)
		}
	}
	fill(g.queueing, "POST /v1/locks/prod/a", func() io.Reader { return strings.NewReader(`{"wait":"1h"}`) })
	fill(g.watching, "GET /v1/locks/prod/free?wait=1h", func() io.Reader { return nil })
	g.want(200, "", "POST /v1/locks/prod/b", "", as("writer"))
	g.until("that call to end", func() bool { return len(g.working.slots) == 0 })
	fill(g.working, "POST /tf/prod/slow", func() io.Reader {
		body, upload := io.Pipe()
		t.Cleanup(func() { upload.Close() })
		return body
	})

	// Silent connections, and ones that stop half-way, far past the limit.
	partial := []string{
		"",
		"GET /healthz HTTP/1.1\r\nHo",
		"UNLOCK /tf/prod/a HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{",
	}
	var oldest net.Conn
	for i := range 20 * slots {
		conn := g.dial(partial[i%len(partial)])
		if i == 0 {
			oldest = conn
		}
	}
	g.want(200, "", "PUT /v1/locks/prod/a", "", secret)
	g.want(200, "ok", "GET /healthz", "")
	g.check(oldest.SetReadDeadline(time.Now().Add(headerTimeout / 2)))
	_, err := oldest.Read(make([]byte, 1))
	if !errors.Is(err, io.EOF) {
		t.Errorf("the oldest silent connection: got %v, want it closed", err)
	}
	for _, answer := range open {
		select {
		case got := <-answer:
			t.Errorf("an admitted call was ended: %d %s", got.status, got.body)
		default:
		}
	}
	g.want(204, "", "DELETE /v1/locks/prod/a", "", secret)
}

func (g *guarded) dial(sent string) net.Conn {
	conn, err := net.Dial("tcp", strings.TrimPrefix(g.url, "http://"))
	g.check(err)
	g.t.Cleanup(func() { conn.Close() })
	fmt.Fprint(conn, sent)
	return conn
}

func TestSizeLimits(t *testing.T) {
	g := startGuarded(t, Options{})
	g.want(431, "", "GET /v1/locks", "", bearer(strings.Repeat("x", 2*maxHeaderBytes)))
	g.want(413, "64 KiB", "POST /v1/locks/prod/a", strings.Repeat(" ", maxJSONBytes+1), as("writer"))
	g.want(401, "", "LOCK /tf/prod/a", strings.Repeat(" ", maxJSONBytes+1))
}
