// Package rig runs the real lockd, and the programs around it, for tests. It needs Linux.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// Patience bounds every wait, so that a fault fails a test instead of hanging it.
const Patience = 90 * time.Second

// Root returns the folder of the main module.
var Root = sync.OnceValue(func() string {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/lockd/lockd").Output()
	if err != nil {
		panic(fmt.Sprintf("finding the main module: %v", err))
	}
	return strings.TrimSpace(string(dir))
})

var build = sync.OnceValues(func() (string, error) {
	// This is how to see that a story fails on an earlier release.
	other := os.Getenv("LOCKD_UNDER_TEST")
	if other != "" {
		return other, nil
	}
	// The binary stays in the checkout's bin folder, so that the next run need not link it again.
	path, flags, cgo := filepath.Join(Root(), "bin", "test", "lockd"), "-trimpath", "CGO_ENABLED=0"
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		path, flags, cgo = filepath.Join(Root(), "bin", "test-race", "lockd"), "-race", "CGO_ENABLED=1"
	}
	cmd := exec.Command("go", "build", flags, "-o", path, "./cmd/lockd")
	cmd.Dir, cmd.Env = Root(), append(os.Environ(), cgo)
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building lockd: %w\n%s", err, output)
	}
	return path, nil
})

// Binary returns the path of lockd, built with the race detector if the test is.
func Binary(t testing.TB) string {
	t.Helper()
	path, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Env returns a small environment, with lockd on its PATH and nothing that makes a program call out, plus extra.
func Env(t testing.TB, extra ...string) []string {
	t.Helper()
	return append([]string{
		"PATH=" + filepath.Dir(Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"), "HOME=" + t.TempDir(),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0", "CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
	}, extra...)
}

// Eventually waits until done says so.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	poll := time.NewTicker(10 * time.Millisecond)
	defer poll.Stop()
	for deadline := time.Now().Add(Patience); !done(); <-poll.C {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// WriteFile writes a file that may be run, and returns its path.
func WriteFile(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	// No fork may inherit the file while it is open for writing, or running it fails as "text file busy".
	syscall.ForkLock.RLock()
	err := os.WriteFile(path, []byte(content), 0o700)
	syscall.ForkLock.RUnlock()
	if err != nil {
		t.Fatal(err)
	}
	return path
}

// Exists reports whether there is a file at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
