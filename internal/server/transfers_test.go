package server

import (
	"errors"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/metrics"
)

// caller is an upload that needs all the memory, and so runs alone.
type caller struct {
	conn     net.Conn
	admitted time.Time
	err      error
}

func (s *Server) startUpload() *caller {
	near, far := net.Pipe()
	u := &caller{conn: near}
	request := httptest.NewRequest(http.MethodPost, "/tf/a", nil)
	c := &call{Request: request, storage: &storage{}, w: httptest.NewRecorder(), throttles: &s.throttles}
	go func() {
		defer far.Close()
		var t *transfer
		t, u.err = s.beginTransfer(c, &s.uploads, transferMemory, far.SetReadDeadline)
		if u.err != nil {
			return
		}
		defer t.end()
		u.admitted = time.Now()
		for u.err == nil {
			_, u.err = t.move(make([]byte, minBytesPerSecond), far.Read)
		}
	}()
	synctest.Wait()
	return u
}

// send gives the upload that many bytes each second.
func (u *caller) send(rate int, total time.Duration) {
	for range total / time.Second {
		time.Sleep(time.Second)
		_, _ = u.conn.Write(make([]byte, rate)) // the upload's own error says if it has ended
	}
	synctest.Wait()
}

func withServer(t *testing.T, story func(*testing.T, *Server)) {
	synctest.Test(t, func(t *testing.T) {
		story(t, New(Options{Log: slog.New(slog.DiscardHandler), Metrics: metrics.New("test")}))
	})
}

func TestSlowUploadIsCutOffOnlyForAnother(t *testing.T) {
	withServer(t, func(t *testing.T, s *Server) {
		slow := s.startUpload()
		slow.send(1, time.Minute)
		if slow.err != nil {
			t.Fatalf("with nobody waiting, the upload ended: %v", slow.err)
		}
		older, newer := s.startUpload(), s.startUpload()
		time.Sleep(lagCheckInterval)
		synctest.Wait()
		if !errors.Is(slow.err, errTransferSlow) || newer.admitted.IsZero() || !older.admitted.IsZero() {
			t.Errorf("the slow one ended with %v; the newer began at %v, the older at %v",
				slow.err, newer.admitted, older.admitted)
		}
		newer.conn.Close()
		older.conn.Close()
	})
}

func TestUploadThatKeepsPaceStaysAndTheQueueIsTurnedAway(t *testing.T) {
	withServer(t, func(t *testing.T, s *Server) {
		steady, waiting := s.startUpload(), s.startUpload()
		steady.send(minBytesPerSecond, transferWait+time.Second)
		if steady.err != nil || !errors.Is(waiting.err, errTransfersBusy) {
			t.Errorf("the steady one ended with %v, and the waiting one with %v", steady.err, waiting.err)
		}
		steady.conn.Close()
		synctest.Wait()
		if len(s.uploads.active)+len(s.uploads.queue) != 0 {
			t.Error("a share of the memory was not given back")
		}
	})
}

func TestFailureIsToldOnlyToItsSecret(t *testing.T) {
	g := startGuarded(t, Options{})
	secret := g.take("prod/a", "writer")
	g.want(200, "{}", "GET /v1/failure/prod/a", "", withSecret(secret))
	g.Unavailable(errors.New("etcd is away"))
	g.want(503, "", "POST /tf/prod/a", theState, basic(secret))
	g.want(200, "etcd is away", "GET /v1/failure/prod/a", "", withSecret(secret))
	g.want(200, "{}", "GET /v1/failure/prod/b", "", withSecret(secret))
	g.want(200, "{}", "GET /v1/failure/prod/a", "", withSecret("a-secret-of-no-lease"), as("root"))
}
