package rig

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/process"
)

// Under nohup, or in a script's background, the tests ignore these signals, and so would all that they start.
// A signal that is caught is not inherited.
func init() {
	for _, sig := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(sig) {
			signal.Notify(make(chan os.Signal, 1), sig)
		}
	}
}

// Process is a program that a test has started, in a session of its own. It and all that it starts end with the test.
type Process struct {
	*exec.Cmd
	t testing.TB
	// mark is in the environment of everything that it starts, orphans too.
	mark   string
	output string
	ended  chan struct{}
}

// Start starts cmd, whose Env should come from [Env]. Output that cmd does not take itself goes to [Process.Output].
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{Cmd: cmd, t: t, mark: "RIG_MARK=" + rand.Text(), output: filepath.Join(t.TempDir(), "output"), ended: make(chan struct{})}
	output, err := os.OpenFile(p.output, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		t.Fatal(err)
	}
	defer output.Close()
	if cmd.Stdout == nil {
		cmd.Stdout = output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = output
	}
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Pdeathsig: syscall.SIGKILL}
	}
	cmd.Env = append(cmd.Environ(), p.mark)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // the state says how it ended
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.KillTree()
		if output := p.Output(); strings.Contains(output, "WARNING: DATA RACE") || strings.Contains(output, "\ngoroutine ") {
			t.Errorf("%q crashed", cmd.Args)
		}
		if output := p.Output(); t.Failed() {
			t.Logf("the output of %q ends:\n%s", cmd.Args, output[max(0, len(output)-6000):])
		}
	})
	return p
}

// Output returns what has been printed so far.
func (p *Process) Output() string {
	output, _ := os.ReadFile(p.output) // it was created at the start
	return string(output)
}

// AwaitOutput waits until text has been printed.
func (p *Process) AwaitOutput(text string) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%q to print %q", p.Args, text), func() bool {
		over := p.Ended() && len(p.Tree()) == 0
		printed := strings.Contains(p.Output(), text)
		if over && !printed {
			p.t.Fatalf("%q ended without printing %q", p.Args, text)
		}
		return printed
	})
}

// Ended reports whether the process itself has ended.
func (p *Process) Ended() bool {
	select {
	case <-p.ended:
		return true
	default:
		return false
	}
}

// ExitCode waits for the process to end. It is -1 after a signal.
func (p *Process) ExitCode() int {
	p.t.Helper()
	select {
	case <-p.ended:
	case <-time.After(Patience):
		p.t.Fatalf("%q does not end", p.Args)
	}
	return p.ProcessState.ExitCode()
}

// Expect waits for the process to end with code, having printed each of texts, and returns its output.
func (p *Process) Expect(code int, texts ...string) string {
	p.t.Helper()
	if got := p.ExitCode(); got != code {
		p.t.Fatalf("%q exited with %d, want %d", p.Args, got, code)
	}
	// Terraform wraps its lines.
	flowed := strings.Join(strings.Fields(p.Output()), " ")
	for _, text := range texts {
		if !strings.Contains(flowed, text) {
			p.t.Errorf("%q did not print %q", p.Args, text)
		}
	}
	return p.Output()
}

// Signal signals the process itself.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	if err := p.Process.Signal(sig); err != nil {
		p.t.Fatalf("signalling %q: %v", p.Args, err)
	}
}

// Tree returns the process and all that it has started, as far as they live, oldest first.
func (p *Process) Tree() (tree []process.ID) {
	table, _ := process.List() // /proc is there
	for _, info := range table {
		if environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", info.PID)); bytes.Contains(environ, []byte(p.mark)) {
			tree = append(tree, info.ID)
		}
	}
	slices.SortFunc(tree, func(a, b process.ID) int { return cmp.Or(cmp.Compare(a.Start, b.Start), a.PID-b.PID) })
	return tree
}

// Find waits for a process of the tree that runs program, and returns the oldest.
func (p *Process) Find(program string) (found process.ID) {
	p.t.Helper()
	Eventually(p.t, program+" to start", func() bool {
		tree := p.Tree()
		i := slices.IndexFunc(tree, func(id process.ID) bool { return id.Program() == program })
		if i >= 0 {
			found = tree[i]
		}
		return i >= 0
	})
	return found
}

// SignalTree signals every process of the tree, oldest first.
func (p *Process) SignalTree(sig syscall.Signal) {
	for _, id := range p.Tree() {
		if err := id.Signal(sig); err != nil {
			p.t.Errorf("signalling %d: %v", id.PID, err)
		}
	}
}

// KillTree ends the whole tree as a power cut would: none of it sees the rest die.
func (p *Process) KillTree() {
	p.t.Helper()
	p.SignalTree(syscall.SIGSTOP)
	Eventually(p.t, "the tree to die", func() bool {
		p.SignalTree(syscall.SIGKILL)
		_ = p.Process.Kill() // it may have ended
		return p.Ended() && len(p.Tree()) == 0
	})
}
