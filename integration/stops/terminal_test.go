package stops

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"golang.org/x/sys/unix"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

const ctrlC, ctrlZ = "\x03", "\x1a"

// terminal is an interactive bash on a real pseudo-terminal. Its prompt shows the last exit code, as in "[exit 1]".
type terminal struct {
	*rig.Process
	w        *workspace
	keyboard *os.File
}

// atTerminal types a lockd run on name.
func (w *workspace) atTerminal(rest string) *terminal {
	w.t.Helper()
	master, tty, err := pty.Open()
	if err != nil {
		w.t.Fatal(err)
	}
	defer master.Close()
	defer tty.Close()
	// Only a descriptor that does not block is really closed while it is being read.
	fd := rig.Must(unix.FcntlInt(master.Fd(), unix.F_DUPFD_CLOEXEC, 0))(w.t)
	err = unix.SetNonblock(fd, true)
	if err != nil {
		w.t.Fatal(err)
	}
	cmd := w.command(programs.Find(w.t, "bash"), "--norc", "--noediting", "-i")
	cmd.Env = append(cmd.Env, "PS1=[exit $?] ", "TF_INPUT=1", "HISTFILE=")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = tty, tty, tty
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true, Pdeathsig: syscall.SIGKILL}
	term := &terminal{rig.Start(w.t, cmd), w, os.NewFile(uintptr(fd), "terminal")}
	screen := rig.Must(os.Create(w.path("screen")))(w.t)
	go io.Copy(screen, term.keyboard) //nolint:errcheck // it ends when the terminal closes
	w.t.Cleanup(func() {
		term.keyboard.Close()
		screen.Close()
		if w.t.Failed() {
			w.t.Logf("the terminal shows:\n%s", term.screen())
		}
	})
	term.press("lockd run " + name + " " + rest + "\n")
	return term
}

func (t *terminal) screen() string { return t.w.read("screen") }

func (t *terminal) press(keys string) {
	t.w.t.Helper()
	rig.Must(t.keyboard.WriteString(keys))(t.w.t)
}

func (t *terminal) awaitText(text string) {
	t.w.t.Helper()
	rig.Eventually(t.w.t, "the terminal to show "+text, func() bool { return strings.Contains(t.screen(), text) })
}

func (t *terminal) suspend() {
	t.w.t.Helper()
	terraform := t.Find("terraform")
	t.press(ctrlZ)
	t.awaitText("Stopped")
	rig.Eventually(t.w.t, "Terraform to be suspended", func() bool {
		return rig.Must(process.Inspect(terraform.PID))(t.w.t).Paused
	})
}

func TestCtrlCStopsGently(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ name, program, command string }{
		{"terraform", "terraform", apply},
		{"tofu in a script", "tofu", `bash -ec '` + apply + `; true'`},
		{"tee -i", "terraform", `bash -o pipefail -c '` + apply + ` 2>&1 | tee -i log'`},
		{"nested run", "terraform", "lockd run " + name + " -- " + apply},
		// timeout leaves the terminal's process group, so only lockd can tell Terraform.
		{"another process group", "terraform", "timeout 1h " + apply},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorkspace(t, "").with(c.program)
			term := w.atTerminal("-- " + c.command)
			w.await("gate.reached")
			term.press(ctrlC)
			expectEnd(t, w.expectGentleStop(), lease.EndReleased)
			term.awaitText("[exit 1]")
			expectOneSignal(t, term.screen())
		})
	}
}

func TestSecondCtrlCGetsThrough(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	term := w.atTerminal("-- " + apply)
	w.await("gate.reached")
	term.press(ctrlC)
	w.await("gate.stopping")
	term.press(ctrlC)
	term.awaitText("Two interrupts received")
	term.awaitText("[exit 1]")
	w.AwaitFree(name)
}

func TestProviderOrphanedAfterCtrlCIsEnded(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	term := w.atTerminal("-- " + apply)
	w.await("gate.reached")
	term.press(ctrlC)
	w.await("gate.stopping")
	send(t, term.Find("terraform"), syscall.SIGKILL)
	term.awaitText("[exit 137]")
	expectEnd(t, w.AwaitFree(name), lease.EndCrashed)
}

func TestClosedTerminalStopsGently(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	term := w.atTerminal("-- " + apply)
	w.await("gate.reached")
	term.keyboard.Close()
	expectEnd(t, w.expectGentleStop(), lease.EndReleased)
}

func TestPromptAndCtrlZ(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	term := w.atTerminal(`--ttl 4s -- "$TF" apply`)
	term.awaitText("Enter a value")
	term.press("yes\n")
	w.await("gate.reached")
	term.suspend()
	expiry := w.AwaitHolder(name).ExpiresAt
	rig.Eventually(t, "the suspended run to outlast its TTL", func() bool {
		holders := w.Status(name).Holders
		if len(holders) == 0 {
			t.Fatal("a suspended run lost its lease")
		}
		return holders[0].RenewedAt.After(expiry)
	})
	w.write("gate.open", "")
	term.press("fg; echo ended with $?\n")
	term.awaitText("ended with 0")
	w.expectState(0, "a", "b", "c")
}

func TestSuspendedRunIsWokenToStop(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	term := w.atTerminal("-- " + apply)
	w.await("gate.reached")
	term.suspend()
	w.cancel()
	w.expectGentleStop()
	term.press("fg\n")
	term.awaitText("[exit 1]")
	expectOneSignal(t, term.screen())
}
