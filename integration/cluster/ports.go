package cluster

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
	"syscall"
)

// The ports lie below those that the kernel hands out, so no connection takes one while its server is down.
// They come in blocks, each of which one test process reserves, so no other test package takes one either.
const (
	firstPort  = 10000
	blockSize  = 100
	blockCount = 220
)

var ports struct {
	mu sync.Mutex
	// next and end bound what is left of the current block.
	next, end int
	// reservations listen on the first port of each block of this process, until it exits.
	reservations []net.Listener
}

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func freePort() int {
	ports.mu.Lock()
	defer ports.mu.Unlock()
	for {
		if ports.next == ports.end {
			reserveBlock()
		}
		port := ports.next
		ports.next++
		if isFree(port) {
			return port
		}
	}
}

func reserveBlock() {
	var err error
	for _, block := range rand.Perm(blockCount) {
		first := firstPort + block*blockSize
		var listener net.Listener
		listener, err = net.Listen("tcp", address(first))
		if err == nil {
			ports.next, ports.end = first+1, first+blockSize
			ports.reservations = append(ports.reservations, listener)
			return
		}
	}
	panic("no block of ports is free: " + err.Error())
}

// isFree reports whether a server could listen on the port.
func isFree(port int) bool {
	// A child that is forked while the socket is open would hold the port until its exec.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_STREAM, 0)
	if err != nil {
		panic("opening a socket: " + err.Error())
	}
	defer syscall.Close(socket)
	return syscall.Bind(socket, &syscall.SockaddrInet4{Port: port, Addr: [4]byte{127, 0, 0, 1}}) == nil
}

// FreeAddress returns a loopback HOST:PORT that stays free while its server restarts.
func FreeAddress() string { return address(freePort()) }
