package faults_test

import (
	"bytes"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
)

type linkState int

const (
	working linkState = iota
	cut               // connections are closed
	stalled           // bytes are held back and delivered late, as TCP does across a partition
)

// link is the way from one side to some servers, with a TCP proxy for each.
type link struct {
	// endpoints stand in for the servers' HOST:PORT.
	endpoints []string
	trap      *atomic.Pointer[trap]

	mu      sync.Mutex
	changed *sync.Cond
	state   linkState
	open    map[net.Conn]bool
}

// trap breaks the first connection that carries a certain request.
type trap struct {
	name    string
	catches func(request []byte) bool
	// delivers is set if the server gets the request, so that only its reply is lost.
	delivers bool
	onLoss   func()
}

// replyTime is how long a connection that has gone deaf stays open after the server first speaks on it.
// gRPC has many calls on one connection, so the first bytes need not be the reply.
const replyTime = 100 * time.Millisecond

func newLink(t testing.TB, armed *atomic.Pointer[trap], servers ...string) *link {
	l := &link{trap: armed, open: map[net.Conn]bool{}}
	l.changed = sync.NewCond(&l.mu)
	t.Cleanup(func() { l.set(cut) })
	for _, server := range servers {
		listener := rig.Must(net.Listen("tcp", "127.0.0.1:0"))(t)
		context.AfterFunc(t.Context(), func() { listener.Close() })
		l.endpoints = append(l.endpoints, listener.Addr().String())
		go func() {
			for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
				go l.carry(near, server)
			}
		}()
	}
	return l
}

func (l *link) set(state linkState) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state = state
	if state == cut {
		for conn := range l.open {
			conn.Close()
		}
	}
	l.changed.Broadcast()
}

// passes waits out a stall.
func (l *link) passes() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.state == stalled {
		l.changed.Wait()
	}
	return l.state == working
}

func (l *link) track(conn net.Conn) (untrack func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[conn] = true
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.open, conn)
	}
}

func (l *link) carry(near net.Conn, server string) {
	defer near.Close()
	defer l.track(near)()
	if !l.passes() {
		return
	}
	far, err := net.Dial("tcp", server)
	if err != nil {
		return
	}
	defer far.Close()
	var sprung atomic.Pointer[trap]
	go func() {
		defer far.Close()
		l.relay(near, func(request []byte) bool {
			t := l.trap.Load()
			if t != nil && t.catches(request) && l.trap.CompareAndSwap(t, nil) {
				sprung.Store(t)
				if !t.delivers {
					t.onLoss()
					return false
				}
			}
			_, err := far.Write(request)
			return err == nil
		})
	}()
	l.relay(far, func(reply []byte) bool {
		t := sprung.Load()
		if t != nil {
			if t.delivers {
				time.Sleep(replyTime)
				t.onLoss()
			}
			return false
		}
		_, err := near.Write(reply)
		return err == nil
	})
}

func (l *link) relay(from net.Conn, deliver func([]byte) bool) {
	for buffer := make([]byte, 32<<10); ; {
		n, err := from.Read(buffer)
		if !l.passes() || err != nil || !deliver(buffer[:n]) {
			return
		}
	}
}

// containing matches requests that have all the texts in them.
func containing(texts ...string) func([]byte) bool {
	return func(request []byte) bool {
		for _, text := range texts {
			if !bytes.Contains(request, []byte(text)) {
				return false
			}
		}
		return true
	}
}
