// Package programs finds the real programs that tests run.
package programs

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
)

// Find returns the path of a program on PATH, or calls [Lacks].
func Find(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	if err != nil {
		Lacks(t, fmt.Sprintf("%s: %v", name, err))
	}
	return path
}

// Lacks skips a test that needs what this machine does not have. When CI is "true" it fails the test, so that CI
// cannot pass by testing nothing.
func Lacks(t testing.TB, what string) {
	t.Helper()
	if os.Getenv("CI") == "true" {
		t.Fatal("this test needs " + what)
	}
	t.Skip("this test needs " + what)
}
