package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"testing"
)

// ProviderFolder is where Terraform looks for the provider of stops/provider, below a folder of plugins.
var ProviderFolder = filepath.Join("lockd.test/test/slow/1.0.0", runtime.GOOS+"_"+runtime.GOARCH)

var buildProvider = sync.OnceValues(func() (string, error) {
	plugins := filepath.Join(Root(), "bin", "test", "plugins")
	build := exec.Command("go", "build", "-o", filepath.Join(plugins, ProviderFolder, "terraform-provider-slow"), "./stops/provider")
	build.Dir, build.Env = filepath.Join(Root(), "integration"), append(os.Environ(), "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("building the provider: %w\n%s", err, output)
	}
	return plugins, nil
})

// Plugins returns a folder of plugins that holds that provider.
func Plugins(t testing.TB) string {
	t.Helper()
	return Must(buildProvider())(t)
}
