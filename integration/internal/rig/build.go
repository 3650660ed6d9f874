package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

// Root returns the folder of the main module.
var Root = sync.OnceValue(func() string {
	dir, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/lockd/lockd").Output()
	if err != nil {
		panic(fmt.Sprintf("finding the main module: %v", err))
	}
	return strings.TrimSpace(string(dir))
})

// Binary returns the path of lockd, built with the race detector if the test is.
func Binary(t testing.TB) string {
	t.Helper()
	return Must(buildLockd())(t)
}

var buildLockd = sync.OnceValues(func() (string, error) {
	// This is how to see that a story fails on an earlier release.
	other := os.Getenv("LOCKD_UNDER_TEST")
	if other != "" {
		return other, nil
	}
	folder, flag, cgo := "test", "-trimpath", "CGO_ENABLED=0"
	info, _ := debug.ReadBuildInfo()
	if slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		folder, flag, cgo = "test-race", "-race", "CGO_ENABLED=1"
	}
	path := filepath.Join(Root(), "bin", folder, "lockd")
	return path, goBuild(Root(), cgo, flag, "-o", path, "./cmd/lockd")
})

// ProviderFolder is where Terraform looks for the provider of stops/provider, below a folder of plugins.
var ProviderFolder = filepath.Join("lockd.test/test/slow/1.0.0", runtime.GOOS+"_"+runtime.GOARCH)

// Plugins returns a folder of plugins that holds the provider of stops/provider.
func Plugins(t testing.TB) string {
	t.Helper()
	return Must(buildProvider())(t)
}

var buildProvider = sync.OnceValues(func() (string, error) {
	plugins := filepath.Join(Root(), "bin", "test", "plugins")
	path := filepath.Join(plugins, ProviderFolder, "terraform-provider-slow")
	return plugins, goBuild(filepath.Join(Root(), "integration"), "CGO_ENABLED=0", "-o", path, "./stops/provider")
})

// goBuild runs go build in dir. The programs stay in the checkout's bin folder, so only the first test package to
// need one links it. The others wait for that, since one of them could otherwise run a half-written file.
func goBuild(dir, cgo string, args ...string) error {
	lock, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	err = syscall.Flock(int(lock.Fd()), syscall.LOCK_EX)
	if err != nil {
		return err
	}
	cmd := exec.Command("go", append([]string{"build"}, args...)...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), cgo)
	output, err := cmd.CombinedOutput()
	if err != nil {
		return fmt.Errorf("%q: %w\n%s", cmd.Args, err, output)
	}
	return nil
}
