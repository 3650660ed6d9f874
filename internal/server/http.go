package server

import (
	"context"
	"log"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	headerTimeout  = 10 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 32 << 10
)

// HTTP returns a server for s that has the limits on connections. It speaks HTTP/1.1 only: under HTTP/2 a renewal
// would share a connection with a transfer of state, and would stall or fail with it.
func (s *Server) HTTP() *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Server{
		Handler:           s,
		Protocols:         &protocols,
		ReadHeaderTimeout: headerTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          log.New(errorLog{s}, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			evicted := s.connections.add(conn)
			if evicted != nil {
				s.options.Metrics.Denied("connections")
				closeAtOnce(evicted)
			}
			return context.WithValue(ctx, connKey{}, conn)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if state == http.StateClosed {
				s.connections.remove(conn)
			}
		},
	}
}

// errorLog passes the HTTP server's errors on to the daemon's log.
type errorLog struct{ *Server }

func (l errorLog) Write(p []byte) (int, error) {
	line := strings.TrimSpace(string(p))
	// Anyone can fail a handshake, so those lines are limited, and left out if the peer merely hung up.
	if strings.Contains(line, "TLS handshake error") {
		if strings.HasSuffix(line, "EOF") {
			return len(p), nil
		}
		mayLog := l.strangerLog.Allow()
		if !mayLog {
			return len(p), nil
		}
	}
	l.options.Log.Warn(line)
	return len(p), nil
}
