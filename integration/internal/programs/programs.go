// Package programs finds the real programs that tests run.
package programs

import (
	"os"
	"os/exec"
	"testing"
)

// Find returns the path of a program on PATH. If there is none, it skips the test, or fails it when CI is "true",
// so that CI cannot pass by testing nothing.
func Find(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err == nil {
		return path
	}
	if os.Getenv("CI") == "true" {
		t.Fatalf("this test needs %s: %v", name, err)
	}
	t.Skipf("this test needs %s: %v", name, err)
	return ""
}
