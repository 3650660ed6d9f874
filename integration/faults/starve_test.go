package faults_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/client"
	"github.com/lockd/lockd/pkg/lease"
)

// begin sends the headers of a call, and returns once its handler is waiting for the body.
func begin(t *testing.T, d *rig.Daemon, call, secret string, length int) (net.Conn, *bufio.Reader) {
	t.Helper()
	conn := rig.Must(net.Dial("tcp", strings.TrimPrefix(d.Addr, "http://")))(t)
	t.Cleanup(func() { conn.Close() })
	rig.Must(0, conn.SetDeadline(time.Now().Add(rig.Patience)))(t)
	fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\nLease-Secret: %s\r\n", call, secret)
	fmt.Fprintf(conn, "Expect: 100-continue\r\nContent-Length: %d\r\n\r\n", length)
	answers := bufio.NewReader(conn)
	wantAnswer(t, answers, http.StatusContinue)
	return conn, answers
}

func wantAnswer(t *testing.T, answers *bufio.Reader, status int) http.Header {
	t.Helper()
	answer, err := http.ReadResponse(answers, nil)
	if err != nil || answer.Body.Close() != nil || answer.StatusCode != status {
		t.Fatalf("got %v, %v; want status %d", answer, err, status)
	}
	return answer.Header
}

func TestRenewalsAreServedWhileASlowUploadHoldsUpAShutdown(t *testing.T) {
	t.Parallel()
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	acquire := acquireOf("prod", lease.Request{TTL: lease.Duration(time.Hour)})
	acquire.expect(t, d, http.StatusOK)
	content := noise(1, 100<<10)
	upload, answers := begin(t, d, "POST /tf/prod", acquire.secret, len(content))
	d.Signal(syscall.SIGTERM)
	rig.Eventually(t, "the daemon to be no longer ready", func() bool {
		a, err := request{method: http.MethodGet, path: "/readyz"}.send(t.Context(), d.Addr, rig.Patience)
		return err == nil && a.status == http.StatusServiceUnavailable
	})
	acquireOf("other", lease.Request{}).expect(t, d, http.StatusServiceUnavailable)
	acquire.then(http.MethodPut).expect(t, d, http.StatusOK)
	rig.Must(io.WriteString(upload, content))(t)
	wantAnswer(t, answers, http.StatusOK)
	if strings.Contains(d.Expect(0), "cut off") {
		t.Error("the daemon waited on after the upload")
	}
}

func TestStalledBodiesLeaveRoomForRenewals(t *testing.T) {
	t.Parallel()
	const connections = 16
	d := rig.StartDaemon(t, rig.DaemonOptions{Args: []string{"--max-connections", fmt.Sprint(connections)}})
	acquire := acquireOf("prod", lease.Request{TTL: lease.Duration(time.Hour)})
	acquire.expect(t, d, http.StatusOK)
	for _, call := range []string{"UNLOCK /tf/a", "PUT /v1/locks/a", "DELETE /v1/locks/a", "POST /v1/note/a"} {
		for range 2 * connections {
			begin(t, d, call, lease.NewSecret(), 9)
		}
		// A client of its own has no connection left from before.
		c := rig.Must(client.New(client.Options{Addr: d.Addr, Transport: &http.Transport{DisableKeepAlives: true}}))(t)
		rig.Must(c.Resume(t.Context(), "prod", acquire.secret))(t).Detach()
	}
}

func TestRunWritesItsStatePastStalledUploads(t *testing.T) {
	t.Parallel()
	const fit = 32
	d := rig.StartDaemon(t, rig.DaemonOptions{})
	_, firstAnswers := begin(t, d, "POST /tf/stalled/first", "", 1<<20)
	for n := range fit - 1 {
		begin(t, d, fmt.Sprint("POST /tf/stalled/", n), "", 1<<20)
	}
	l := rig.Must(d.Client.Acquire(t.Context(), "prod", client.Request{}))(t)
	defer l.Detach()
	writeState(t, l, d, "the state")
	cutOff := wantAnswer(t, firstAnswers, http.StatusTooManyRequests)
	if cutOff.Get("Retry-After") == "" {
		t.Error("the upload that was cut off has no Retry-After")
	}
}
