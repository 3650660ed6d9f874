package deploy

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

// shell runs a script in dir with this user's environment, and so with Go's caches. It may compile for a long time.
func shell(t *testing.T, dir, script string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, "sh"}, args...)...)
	cmd.Dir = dir
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, output)
	}
}

// expectMainJob has the lockd in bin, and no other, guard an apply and keep its state.
func expectMainJob(t *testing.T, bin, version string) {
	t.Helper()
	dir, listen := rootModule(t, "true"), cluster.FreeAddress()
	env := rig.Env(t, "LOCKD_ADDR=http://"+listen, "PATH="+filepath.Dir(programs.Find(t, "terraform"))+":/usr/bin:/bin")
	lockd := func(args ...string) *rig.Process {
		cmd := exec.Command(filepath.Join(bin, "lockd"), args...)
		cmd.Env, cmd.Dir = env, dir
		return rig.Start(t, cmd)
	}
	lockd("--version").Expect(0, version)
	lockd("serve", "--listen", listen).AwaitOutput("serving")
	lockd("run", "prod/network", "--", "sh", "-c", "terraform init && terraform apply -auto-approve").
		Expect(0, "Apply complete")
	lockd("state", "get", "prod/network").Expect(0, "terraform_data")
	lockd("status", "prod/network").Expect(0, "is free")
}

func TestInstallFromArchive(t *testing.T) {
	t.Parallel()
	dir := filepath.Join(t.TempDir(), "a folder")
	shell(t, t.TempDir(), `DIST=$1 VERSION=v1.2.3 "$2" "$3"; cd "$1"; sha256sum -c SHA256SUMS; tar -xzf "$4"`,
		dir, deployPath("dist"), runtime.GOOS+"/"+runtime.GOARCH,
		"lockd_v1.2.3_"+runtime.GOOS+"_"+runtime.GOARCH+".tar.gz")
	expectMainJob(t, dir, "v1.2.3")

	t.Run("the setup action installs it as a release", func(t *testing.T) {
		const release = "/lockd/lockd/releases/download/v1.2.3"
		github := httptest.NewServer(http.StripPrefix(release, http.FileServer(http.Dir(dir))))
		defer github.Close()
		cmd := command(t, "node", deployPath("setup/main.mjs"))
		cmd.Env = append(cmd.Env, "INPUT_VERSION=v1.2.3", "GITHUB_SERVER_URL="+github.URL, "RUNNER_TEMP="+cmd.Dir,
			"GITHUB_PATH=path", "GITHUB_ENV=env")
		rig.Start(t, cmd).Expect(0, "v1.2.3")
	})

	t.Run("systemd accepts the unit", func(t *testing.T) {
		// It checks that the program exists, and only warns of a setting that it does not know.
		unit := strings.ReplaceAll(read(t, filepath.Join(dir, "lockd.service")), "/usr/local/bin/lockd", rig.Binary(t))
		path := filepath.Join(t.TempDir(), "lockd.service")
		err := os.WriteFile(path, []byte(unit), 0o644)
		if err != nil {
			t.Fatal(err)
		}
		output := start(t, "systemd-analyze", "verify", path).Expect(0)
		if strings.Contains(output, "lockd.service") {
			t.Error(output)
		}
	})
}

func TestInstallFromGitURL(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, `git clone -q "file://$1" source; `+
		`make -C source install PREFIX="$PWD" VERSION=v4.5.6; rm -rf source`, rig.Root())
	expectMainJob(t, filepath.Join(dir, "bin"), "v4.5.6")
}

// No engine builds the image here, so this runs its build line on the files that .dockerignore lets through.
func TestImageBuildsFromItsContext(t *testing.T) {
	t.Parallel()
	context, image, dockerfile := t.TempDir(), t.TempDir(), read(t, deployPath("Dockerfile"))
	for line := range strings.Lines(read(t, filepath.Join(rig.Root(), ".dockerignore"))) {
		name, kept := strings.CutPrefix(strings.TrimSpace(line), "!")
		if kept {
			shell(t, rig.Root(), `cp -R "$1" "$2"`, name, context)
		}
	}
	after := func(text, prefix string) string {
		_, rest, _ := strings.Cut(text, prefix)
		line, _, _ := strings.Cut(rest, "\n")
		return line
	}
	build := strings.ReplaceAll(after(dockerfile, "RUN GOOS="), "/image", `"$1"`)
	shell(t, context, "VERSION=v7.8.9; GOOS="+build, image)
	path, _, _ := strings.Cut(after(dockerfile, "ENV PATH="), " ")
	start(t, filepath.Join(image, path, "lockd"), "--version").Expect(0, "v7.8.9")

	needed := after(read(t, filepath.Join(context, "go.mod")), "\ngo ")
	given, _, _ := strings.Cut(after(dockerfile, " golang:"), " ")
	if !strings.HasPrefix(needed, given+".") {
		t.Errorf("the image builds with Go %s, and go.mod asks for %s", given, needed)
	}
}
