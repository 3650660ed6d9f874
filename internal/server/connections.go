package server

import (
	"container/list"
	"crypto/tls"
	"net"
	"sync"
)

// DefaultMaxConnections is the limit on open connections, unless [Options] has another.
const DefaultMaxConnections = 16384

// connKey is the key under which a request's context has its [net.Conn].
type connKey struct{}

// connections keeps the number of open connections within a limit. To make room for a new one, it evicts the one that
// has gone longest without an authorised call. Refusing the new one would let idle or slow strangers keep renewals out.
type connections struct {
	limit int

	mu sync.Mutex
	// open gives each connection's place in evictable, or nil while the connection is pinned.
	open map[net.Conn]*list.Element
	// evictable has the least recently used connection first.
	evictable list.List
}

// add returns the connection that the caller must close to make room, if any.
func (t *connections) add(conn net.Conn) (evicted net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.open[conn] = t.evictable.PushBack(conn)
	if len(t.open) > t.limit {
		evicted = t.evictable.Remove(t.evictable.Front()).(net.Conn)
		delete(t.open, evicted)
	}
	return evicted
}

func (t *connections) remove(conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	place := t.open[conn]
	if place != nil {
		t.evictable.Remove(place)
	}
	delete(t.open, conn)
}

// setPinned protects a call's connection from eviction, or ends that protection.
func (t *connections) setPinned(c *call, pinned bool) (wasPinned bool) {
	conn, _ := c.Context().Value(connKey{}).(net.Conn)
	t.mu.Lock()
	defer t.mu.Unlock()
	place, open := t.open[conn]
	wasPinned = place == nil
	if !open || pinned == wasPinned {
		return wasPinned
	}
	if pinned {
		t.evictable.Remove(place)
		t.open[conn] = nil
	} else {
		t.open[conn] = t.evictable.PushBack(conn)
	}
	return wasPinned
}

// closeAtOnce skips the closing message of TLS, which could block on a peer that does not read.
func closeAtOnce(conn net.Conn) {
	secure, isTLS := conn.(*tls.Conn)
	if isTLS {
		conn = secure.NetConn()
	}
	conn.Close()
}
