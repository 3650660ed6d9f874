package process

import (
	"bufio"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/pkg/lease"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// startTree starts a shell with a child in a session of its own, and returns once both run.
func startTree(t *testing.T) (root, child ID) {
	cmd := exec.Command("sh", "-c", "setsid sh -c 'echo up; exec sleep 600' & wait")
	output := must(cmd.StdoutPipe())
	must(0, cmd.Start())
	must(bufio.NewReader(output).ReadString('\n'))
	root, child = must(Inspect(cmd.Process.Pid)).ID, must(List()).Descendants(cmd.Process.Pid)[0].ID
	t.Cleanup(func() {
		_, _ = child.Signal(syscall.SIGKILL), root.Signal(syscall.SIGKILL)
		_ = cmd.Wait()
	})
	return root, child
}

func TestLiveness(t *testing.T) {
	w := must(NewWatcher())
	root, child := startTree(t)
	check := func(what string, p lease.Process, want lease.Liveness) {
		t.Helper()
		got := w.Check(p)
		if got != want {
			t.Errorf("%s: got %v, want %v", what, got, want)
		}
	}
	must(0, root.Signal(syscall.SIGSTOP))
	check("paused", w.name(root), lease.Alive)
	check("an earlier process with that pid", w.name(ID{root.PID, root.Start - 1}), lease.Dead)
	check("that pid on another machine", "x"+w.name(root), lease.Unseen)

	go func() { must(0, w.Kill(w.name(root))) }()
	w.Await(t.Context(), w.name(root))
	check("killed, and not yet waited for", w.name(root), lease.Dead)
	w.Await(t.Context(), w.name(child))
	check("below the killed one", w.name(child), lease.Dead)
}

func TestCallerThatIsNotTerraformIsNotWatched(t *testing.T) {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	conn := must(net.Dial("tcp", listener.Addr().String()))
	defer conn.Close()
	caller, daemon := conn.LocalAddr().(*net.TCPAddr).AddrPort(), conn.RemoteAddr().(*net.TCPAddr).AddrPort()
	_, err := must(NewWatcher()).Terraform(caller, daemon)
	if err == nil || !strings.Contains(err.Error(), "not a program named terraform") {
		t.Errorf("got %v", err)
	}
	for program, want := range map[string]bool{
		"terraform": true, "tofu": true, "terraform1.5.7": true, "terraform_1.9.0-rc1": true, "terraform-bin": true,
		"curl": false, "terraform-provider-aws": false, "terraform-proxy": false,
		"tofuenv": false, "terraform-ls": false,
	} {
		if IsTerraform(program) != want {
			t.Errorf("IsTerraform(%q) = %v", program, !want)
		}
	}
}
