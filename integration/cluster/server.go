package cluster

import (
	"crypto/rand"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// StartServer starts a program that listens on one port, and returns once that takes connections. command is given
// the HOST:PORT and a folder. The program's environment holds only PATH, HOME and the NAME=VALUE words that the command
// may begin with.
func StartServer(t testing.TB, name string, command func(endpoint, dir string) []string) *Node {
	t.Helper()
	n := newNode(t, name)
	n.command = append([]string{"env", "PATH=" + os.Getenv("PATH"), "HOME=" + n.dir}, command(n.Endpoint, n.dir)...)
	n.start()
	await(t, name, func() error {
		conn, err := net.Dial("tcp", n.Endpoint)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return n
}

// waitLimit bounds every wait, so that a broken server fails a test instead of hanging it.
const waitLimit = time.Minute

// await repeats check until it succeeds.
func await(t testing.TB, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(waitLimit)
	for tick := time.Tick(50 * time.Millisecond); ; <-tick {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			t.Fatalf("waiting for %s: %v", what, err)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func randomName(prefix string) string { return prefix + strings.ToLower(rand.Text()[:10]) }
