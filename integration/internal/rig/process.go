package rig

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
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
	// tag is a variable in the environment of everything that it starts, orphans too.
	tag    string
	output string
	ended  chan struct{}
}

// Start starts cmd, whose Env should come from [Env]. Output that cmd does not take itself goes to [Process.Output].
func Start(t testing.TB, cmd *exec.Cmd) *Process {
	t.Helper()
	p := &Process{
		Cmd:    cmd,
		t:      t,
		tag:    "RIG_MARK=" + rand.Text(),
		output: filepath.Join(t.TempDir(), "output"),
		ended:  make(chan struct{}),
	}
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
	cmd.Env = append(cmd.Environ(), p.tag)
	err = cmd.Start()
	if err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // the state says how it ended
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.KillTree()
		output := p.Output()
		if strings.Contains(output, "WARNING: DATA RACE") || strings.Contains(output, "\ngoroutine ") {
			t.Errorf("%q crashed", cmd.Args)
		}
		if t.Failed() {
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
		gone := p.Gone()
		printed := strings.Contains(p.Output(), text)
		if gone && !printed {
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

// Gone reports whether the process and all that it has started have ended.
func (p *Process) Gone() bool { return p.Ended() && len(p.Tree()) == 0 }

// AwaitGone waits until the process and all that it has started have ended.
func (p *Process) AwaitGone() {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("all of %q to end", p.Args), p.Gone)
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
	got := p.ExitCode()
	if got != code {
		p.t.Fatalf("%q exited with %d, want %d", p.Args, got, code)
	}
	// Terraform wraps its lines.
	unwrapped := strings.Join(strings.Fields(p.Output()), " ")
	for _, text := range texts {
		if !strings.Contains(unwrapped, text) {
			p.t.Errorf("%q did not print %q", p.Args, text)
		}
	}
	return p.Output()
}

// Signal signals the process itself.
func (p *Process) Signal(sig syscall.Signal) {
	p.t.Helper()
	err := p.Process.Signal(sig)
	if err != nil {
		p.t.Fatalf("signalling %q: %v", p.Args, err)
	}
}
