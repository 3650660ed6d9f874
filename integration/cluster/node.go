package cluster

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
)

// logTail is how much of a server's log a failed test shows.
const logTail = 1500

// Node is one server. Its methods are safe for concurrent use.
type Node struct {
	// Endpoint is the HOST:PORT for clients. It stays the same over a restart.
	Endpoint string

	t                                testing.TB
	name, dir                        string
	clientPort, peerPort, gossipPort int
	command                          []string

	mu      sync.Mutex
	process *os.Process // nil when killed
	exited  chan struct{}
	paused  bool
}

func newNode(t testing.TB, name string) *Node {
	n := &Node{t: t, name: name, dir: t.TempDir(), clientPort: freePort(), peerPort: freePort(), gossipPort: freePort()}
	n.Endpoint = address(n.clientPort)
	t.Cleanup(func() {
		n.Kill()
		log, err := os.ReadFile(n.path("log"))
		if err == nil && t.Failed() {
			t.Logf("the log of %s at %s ends:\n%s", name, n.Endpoint, log[max(0, len(log)-logTail):])
		}
	})
	return n
}

func (n *Node) path(name string) string { return filepath.Join(n.dir, name) }

// writeConfig returns the path of a file that holds config as JSON, which is YAML too.
func writeConfig[C etcdConfig | consulConfig](n *Node, config C) string {
	text, err := json.Marshal(config)
	must(n.t, err)
	must(n.t, os.WriteFile(n.path("config.json"), text, 0o600))
	return n.path("config.json")
}

func (n *Node) start() {
	n.mu.Lock()
	defer n.mu.Unlock()
	log, err := os.OpenFile(n.path("log"), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	must(n.t, err)
	defer log.Close()
	cmd := exec.Command(n.command[0], n.command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.Env, cmd.SysProcAttr = log, log, []string{}, dieWithParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel takes the thread for the parent, so that thread must last as long as the child.
		runtime.LockOSThread()
		// A thread that ended here would take along the other children that it once started.
		defer runtime.UnlockOSThread()
		defer close(exited)
		started <- cmd.Start()
		_ = cmd.Wait() // a server only ever ends by a signal; if not, its log tells
	}()
	must(n.t, <-started)
	n.process, n.exited, n.paused = cmd.Process, exited, false
}

// Kill ends the server as a crash would, and waits until it is gone.
func (n *Node) Kill() { n.stop(syscall.SIGKILL) }

// Stop ends the server gracefully, and waits until it is gone. A Consul server leaves its cluster first.
func (n *Node) Stop() {
	n.Resume()
	n.stop(syscall.SIGINT)
}

func (n *Node) stop(signal syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process != nil {
		_ = n.process.Signal(signal) // it fails only if the process is gone already
		<-n.exited
		n.process = nil
	}
}

// Restart kills the server if it is running, and starts it on the same data.
// It does not wait: see [Cluster.AwaitReady].
func (n *Node) Restart() {
	n.Kill()
	n.start()
}

// Pause freezes the server. Its connections stay open, and new ones are accepted, but nothing answers.
func (n *Node) Pause() { n.setPaused(true, syscall.SIGSTOP) }

// Resume undoes Pause.
func (n *Node) Resume() { n.setPaused(false, syscall.SIGCONT) }

func (n *Node) setPaused(paused bool, signal syscall.Signal) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.process == nil || n.paused == paused {
		return
	}
	must(n.t, n.process.Signal(signal))
	n.paused = paused
	if paused {
		must(n.t, awaitStopped(n.process.Pid))
	}
}

func (n *Node) isRunning() bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process != nil && !n.paused
}

// PID returns the id of the server's process, which must be running.
func (n *Node) PID() int {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.process.Pid
}
