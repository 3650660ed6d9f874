package rig

import (
	"io"
	"net"
	"strings"
	"sync"
	"testing"
)

// Link is a TCP proxy that can be cut. To a daemon behind it, the caller is the test and not Terraform.
type Link struct {
	// Addr is the URL to call in place of the daemon's.
	Addr string

	mu    sync.Mutex
	down  bool
	conns []net.Conn
}

// NewLink proxies to the daemon at a URL until the test ends.
func NewLink(t testing.TB, daemon string) *Link {
	t.Helper()
	listener := Must(net.Listen("tcp", "127.0.0.1:0"))(t)
	l := &Link{Addr: "http://" + listener.Addr().String()}
	t.Cleanup(func() {
		listener.Close()
		l.SetDown(true)
	})
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go l.forward(client, strings.TrimPrefix(daemon, "http://"))
		}
	}()
	return l
}

func (l *Link) forward(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	l.mu.Lock()
	down := l.down
	l.conns = append(l.conns, client, server)
	l.mu.Unlock()
	if !down {
		go func() {
			_, _ = io.Copy(server, client)
			server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
}

// SetDown cuts every connection, and says whether new ones are cut too.
func (l *Link) SetDown(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, conn := range l.conns {
		conn.Close()
	}
	l.down, l.conns = down, nil
}
