// Package offline leaves tests no route out, since cloud libraries look for metadata servers and token endpoints by
// themselves. It needs Linux.
package offline

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

const insideVariable = "LOCKD_TEST_OFFLINE"

// Main is for TestMain. It runs the tests in a network namespace that has only loopback. Where the system allows no
// such namespace, it runs them as they are, and only [Env] keeps them in.
func Main(m *testing.M) int {
	if os.Getenv(insideVariable) != "" {
		err := raiseLoopback()
		if err != nil {
			fmt.Fprintln(os.Stderr, "bringing loopback up:", err)
			return 1
		}
		return m.Run()
	}
	// The tests build lockd and a provider, and can fetch no module once they are inside. If fetching fails here, the
	// build will say so.
	_ = exec.Command("go", "list", "-C", "../..", "-deps", "./cmd/lockd").Run()
	_ = exec.Command("go", "list", "-deps", "../stops/provider").Run()

	runtime.LockOSThread() // the kernel takes the thread for the parent
	err := inNamespace(os.Args[1:]...).Run()
	exit, exited := errors.AsType[*exec.ExitError](err)
	switch {
	case exited:
		return max(exit.ExitCode(), 1)
	case err != nil:
		fmt.Fprintln(os.Stderr, "running without a network namespace:", err)
		return m.Run()
	}
	return 0
}

func inNamespace(args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], args...)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), insideVariable+"=true")
	attributes := &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL}
	if os.Geteuid() != 0 {
		attributes.Cloneflags |= syscall.CLONE_NEWUSER
		attributes.UidMappings = []syscall.SysProcIDMap{{ContainerID: os.Geteuid(), HostID: os.Geteuid(), Size: 1}}
		attributes.GidMappings = []syscall.SysProcIDMap{{ContainerID: os.Getegid(), HostID: os.Getegid(), Size: 1}}
		attributes.AmbientCaps = []uintptr{unix.CAP_NET_ADMIN}
	}
	cmd.SysProcAttr = attributes
	return cmd
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	return unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request)
}

// Env returns variables that turn metadata look-ups off, and send every call that is not for loopback to a proxy
// which refuses it and fails the test.
func Env(t testing.TB) []string {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t.Errorf("a program tried to call out: %s %s", r.Method, r.Host)
		http.Error(w, "tests have no route out", http.StatusForbidden)
	}))
	t.Cleanup(proxy.Close)
	return []string{
		"HTTP_PROXY=" + proxy.URL, "HTTPS_PROXY=" + proxy.URL,
		"AWS_EC2_METADATA_DISABLED=true", "GCE_METADATA_HOST=" + proxy.Listener.Addr().String(),
		"ARM_USE_MSI=false", "ARM_USE_CLI=false", "PULUMI_SKIP_UPDATE_CHECK=true",
	}
}
