package cluster

import (
	"net"
	"os"
	"testing"
)

// StartServer starts a program that listens on one port, and returns once that takes connections. command is given
// the HOST:PORT and a folder. The program's environment holds only PATH, HOME and the NAME=VALUE words that the command
// may begin with.
func StartServer(t testing.TB, name string, command func(endpoint, dir string) []string) *Node {
	t.Helper()
	c := &Cluster{t: t}
	n := newNode(c, name)
	n.command = append([]string{"env", "PATH=" + os.Getenv("PATH"), "HOME=" + n.dir}, command(n.Endpoint, n.dir)...)
	n.start()
	c.await(name, func() error {
		conn, err := net.Dial("tcp", n.Endpoint)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return n
}
