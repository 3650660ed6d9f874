package cluster

import (
	"math/rand/v2"
	"net"
	"strconv"
	"sync"
)

// The ports lie below those that the kernel hands out, so no connection takes one while its server is down.
const firstPort, portCount = 10000, 22000

var takenPorts sync.Map

func address(port int) string { return net.JoinHostPort("127.0.0.1", strconv.Itoa(port)) }

func freePort() int {
	for {
		port := firstPort + rand.IntN(portCount)
		if _, taken := takenPorts.LoadOrStore(port, true); taken {
			continue
		}
		if listener, err := net.Listen("tcp", address(port)); err == nil {
			listener.Close()
			return port
		}
	}
}

// FreeAddress returns a loopback HOST:PORT that stays free while its server restarts.
func FreeAddress() string { return address(freePort()) }
