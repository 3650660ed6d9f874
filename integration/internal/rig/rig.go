// Package rig runs the real lockd, and the programs around it, for tests. It needs Linux.
package rig

import (
	"os"
	"path/filepath"
	"testing"
	"time"
)

// Patience bounds every wait, so that a fault fails a test instead of hanging it.
const Patience = 90 * time.Second

// Env returns a small environment, with lockd on its PATH and nothing that makes a program call out, plus extra.
func Env(t testing.TB, extra ...string) []string {
	t.Helper()
	return append([]string{
		"PATH=" + filepath.Dir(Binary(t)) + string(os.PathListSeparator) + os.Getenv("PATH"),
		"HOME=" + t.TempDir(),
		"GORACE=halt_on_error=1 atexit_sleep_ms=0",
		"CHECKPOINT_DISABLE=1", "TF_IN_AUTOMATION=1", "TF_INPUT=0", "TF_CLI_ARGS=-no-color",
	}, extra...)
}

// A test polls less often after the first second of a wait: polling a daemon quickly for a whole TTL takes a large
// part of a processor. A benchmark always polls quickly, since it times its waits.
const (
	quickPoll = 10 * time.Millisecond
	slowPoll  = 50 * time.Millisecond
)

// Eventually waits until done returns true.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	poll := time.NewTicker(quickPoll)
	defer poll.Stop()
	_, isBenchmark := t.(*testing.B)
	for began := time.Now(); !done(); <-poll.C {
		waited := time.Since(began)
		if waited > Patience {
			t.Fatalf("gave up waiting for %s", what)
		}
		if waited > time.Second && !isBenchmark {
			poll.Reset(slowPoll)
		}
	}
}

// Must returns a function that gives value, or fails the test: rig.Must(f())(t).
func Must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
