package stores_test

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
)

func listen(t *testing.T) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

// link is a TCP proxy. The first connection whose client sends the marker gets no reply from then on.
type link struct {
	endpoint string
	marker   []byte
	sprung   atomic.Bool
	open     sync.Map // of net.Conn
}

func newLink(t *testing.T, target, marker string) *link {
	listener := listen(t)
	l := &link{endpoint: listener.Addr().String(), marker: []byte(marker)}
	t.Cleanup(l.dropConnections)
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.relay(client, target)
		}
	}()
	return l
}

func (l *link) relay(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	l.open.Store(client, true)
	var deaf atomic.Bool
	go pass(client, server, func([]byte) bool { return !deaf.Load() })
	var sent []byte
	pass(server, client, func(data []byte) bool {
		sent = append(sent, data...)
		if bytes.Contains(sent, l.marker) && !l.sprung.Swap(true) {
			deaf.Store(true)
		}
		return true
	})
}

func pass(to io.Writer, from io.Reader, allow func([]byte) bool) {
	for buffer := make([]byte, 1<<15); ; {
		n, err := from.Read(buffer)
		if err == nil && allow(buffer[:n]) {
			_, err = to.Write(buffer[:n])
		}
		if err != nil {
			return
		}
	}
}

func (l *link) dropConnections() {
	for conn := range l.open.Range {
		conn.(net.Conn).Close()
	}
}
