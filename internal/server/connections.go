package server

import (
	"container/list"
	"context"
	"crypto/tls"
	"log"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"
)

const (
	// DefaultMaxConnections is the limit on open connections, unless [Options] has another.
	DefaultMaxConnections = 16384

	headerTimeout  = 10 * time.Second
	idleTimeout    = 5 * time.Minute
	maxHeaderBytes = 32 << 10
)

// HTTP returns a server for s that has the limits on connections. It speaks HTTP/1.1 only: under HTTP/2 a renewal
// would share a connection, and its fate, with a transfer of state.
func (s *Server) HTTP() *http.Server {
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Server{
		Handler: s, Protocols: &protocols, ReadHeaderTimeout: headerTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: maxHeaderBytes,
		ErrorLog: log.New(faultLog{s}, "", 0),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			if evicted := s.connections.add(conn); evicted != nil {
				s.options.Metrics.Denied("connections")
				hangUp(evicted)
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

// faultLog takes the HTTP server's lines, of which any stranger can cause those about TLS.
type faultLog struct{ *Server }

func (l faultLog) Write(p []byte) (int, error) {
	if line := strings.TrimSpace(string(p)); !strings.Contains(line, "TLS handshake error") || !strings.HasSuffix(line, "EOF") && l.denialLog.Allow() {
		l.options.Log.Warn(line)
	}
	return len(p), nil
}

func hangUp(conn net.Conn) {
	if secure, ok := conn.(*tls.Conn); ok {
		conn = secure.NetConn() // TLS would wait to say goodbye
	}
	conn.Close()
}

type connKey struct{}

// connections makes room for a new connection by closing the one that has gone longest without an admitted call.
// Refusing the new one would let idle or slow strangers keep a renewal out.
type connections struct {
	limit int

	mu sync.Mutex
	// open gives each connection's place in spare, or nil while it serves an admitted call.
	open  map[net.Conn]*list.Element
	spare list.List
}

func (t *connections) add(conn net.Conn) (evicted net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.open[conn] = t.spare.PushBack(conn); len(t.open) > t.limit {
		evicted = t.spare.Remove(t.spare.Front()).(net.Conn)
		delete(t.open, evicted)
	}
	return evicted
}

func (t *connections) remove(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if place := t.open[conn]; place != nil {
		t.spare.Remove(place)
	}
	delete(t.open, conn)
}

// keep spares the call's connection until done is called.
func (t *connections) keep(c *call) (done func()) {
	t.setKept(c, true)
	return func() { t.setKept(c, false) }
}

// letGo lets a connection that is kept be closed like an idle one, until keepAgain is called.
func (t *connections) letGo(c *call) (keepAgain func()) {
	wasKept := t.setKept(c, false)
	return func() { t.setKept(c, wasKept) }
}

func (t *connections) setKept(c *call, kept bool) (was bool) {
	conn, _ := c.Context().Value(connKey{}).(net.Conn)
	t.mu.Lock()
	defer t.mu.Unlock()
	place, open := t.open[conn]
	was = place == nil
	switch {
	case !open || kept == was:
	case kept:
		t.spare.Remove(place)
		t.open[conn] = nil
	default:
		t.open[conn] = t.spare.PushBack(conn)
	}
	return was
}
