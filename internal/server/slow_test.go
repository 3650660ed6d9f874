package server

import (
	"io"
	"log/slog"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/internal/metrics"
)

// pipeListener accepts connections in memory, on which time can be faked.
type pipeListener chan net.Conn

func (l pipeListener) Accept() (net.Conn, error) {
	conn, open := <-l
	if open {
		return conn, nil
	}
	return nil, net.ErrClosed
}
func (l pipeListener) Close() error { close(l); return nil }
func (pipeListener) Addr() net.Addr { return &net.TCPAddr{} }

func TestSlowClientsAreCutOff(t *testing.T) {
	for name, c := range map[string]struct {
		sent  string
		reads bool
		after time.Duration
	}{
		"half a header":            {"GET /healthz HTTP/1.1\r\nHo", true, headerTimeout},
		"half a body":              {"LOCK /tf/a HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", true, bodyTimeout},
		"a body that nobody reads": {"POST /tf/a HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{", true, bodyTimeout},
		"an answer left unread":    {"GET /openapi.yaml HTTP/1.1\r\nHost: x\r\n\r\n", false, answerTimeout},
		"an idle connection":       {"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n", true, idleTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				log := slog.New(slog.DiscardHandler)
				s := New(Options{Log: log, Metrics: metrics.New("test"), Access: auth.New(nil, nil)})
				web, listener := s.HTTP(), make(pipeListener)
				defer web.Close()
				go web.Serve(listener) //nolint:errcheck // it ends with the test
				near, far := net.Pipe()
				defer near.Close()
				listener <- far
				_, err := io.WriteString(near, c.sent)
				if err != nil {
					t.Fatal(err)
				}
				if c.reads {
					go io.Copy(io.Discard, near) //nolint:errcheck // as above
				}
				for _, step := range []struct {
					wait time.Duration
					open int
				}{{c.after - time.Second, 1}, {2 * time.Second, 0}} {
					time.Sleep(step.wait)
					synctest.Wait()
					s.connections.mu.Lock()
					got := len(s.connections.open)
					s.connections.mu.Unlock()
					if got != step.open {
						t.Fatalf("%d connections are open, want %d", got, step.open)
					}
				}
			})
		})
	}
}
