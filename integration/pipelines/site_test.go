// Package pipelines runs the shipped lines for each CI system as its runner would, with real Terraform on MinIO.
package pipelines

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/offline"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
)

func TestMain(m *testing.M) { os.Exit(offline.Main(m)) }

// gated has a resource that is made at once, and one that then waits if GATE is set.
const gated = `resource "terraform_data" "first" {}
resource "terraform_data" "gated" {
  depends_on = [terraform_data.first]
  provisioner "local-exec" {
    command = "` + rig.GateCommand + `"
  }
}
`

// site is a checkout on a machine that has neither lockd nor Terraform on its PATH.
type site struct {
	rig.Folder
	t *testing.T
	// env is every command's environment. Of two values for a name, the later one counts.
	env  []string
	path string
	// tool is "terraform" or "tofu".
	tool string
}

// newSite makes the test parallel.
func newSite(t *testing.T) *site {
	t.Parallel()
	return newSerialSite(t)
}

func newSerialSite(t *testing.T) *site {
	s := &site{Folder: rig.NewFolder(t), t: t, tool: "terraform", path: "/usr/bin:/bin"}
	own := rig.Env(t, "LOCKD_NO_DAEMON=true", "TMPDIR="+t.TempDir(), "GATE="+s.Path("gate"))
	s.env = append(own, offline.Env(t)...)
	return s
}

// onS3 makes the checkout a root module with a bucket of its own.
func (s *site) onS3(minio *cluster.MinIO) *site {
	s.env = append(s.env, minio.Env()...)
	s.Write("main.tf", gated)
	s.Write("backend.tf", fmt.Sprintf(`terraform {
  backend "s3" {
    bucket                      = %q
    key                         = "prod/network.tfstate"
    use_lockfile                = true
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
  }
}
`, minio.NewBucket(s.t)))
	return s
}

// install puts a program on the machine's PATH under a name.
func (s *site) install(name, program string) {
	bin := s.t.TempDir()
	check(s.t, os.Symlink(program, filepath.Join(bin, name)))
	s.path = bin + ":" + s.path
}

// withTools installs lockd and Terraform.
func (s *site) withTools() *site {
	s.install("lockd", rig.Binary(s.t))
	s.install("terraform", programs.Find(s.t, "terraform"))
	return s
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(programs.Find(s.t, program), args...)
	cmd.Dir, cmd.Env = s.Dir, append(slices.Clone(s.env), "PATH="+s.path)
	return cmd
}

func (s *site) start(program string, args ...string) *rig.Process {
	s.t.Helper()
	return rig.Start(s.t, s.command(program, args...))
}

func (s *site) awaitGate(p *rig.Process) {
	s.t.Helper()
	rig.Eventually(s.t, "the apply to reach the gate", func() bool {
		if p.Ended() {
			s.t.Fatal("it ended before it reached the gate")
		}
		return s.Has("gate.reached")
	})
}

// plain runs the tool without lockd.
func (s *site) plain(args ...string) *rig.Process {
	s.t.Helper()
	return s.start(s.tool, args...)
}

// toolOf waits until an apply is at the gate and lockd holds its lock, and returns the real tool's process.
func (s *site) toolOf(p *rig.Process) process.ID {
	s.t.Helper()
	s.awaitGate(p)
	s.plain("plan").Expect(1, "Error acquiring the state lock", "lockd")
	return p.Terraform()
}

// expectKillFreesLock kills the tool in mid-apply. The job must fail, and the plain tool must then get in.
func (s *site) expectKillFreesLock(job *rig.Process) {
	s.t.Helper()
	check(s.t, s.toolOf(job).Signal(syscall.SIGKILL))
	if job.ExitCode() == 0 {
		s.t.Error("the job passed")
	}
	s.plain("plan").Expect(0)
}

// expectGentleEnd checks that an interrupted apply has saved what it made, and left no lock.
func (s *site) expectGentleEnd() {
	s.t.Helper()
	s.plain("state", "list").Expect(0, "terraform_data.first")
	s.plain("plan").Expect(0)
}

// release is lockd's release v1.2.3, as GitHub would serve it.
type release struct{ server, archiveURL, sha256 string }

// startRelease serves an archive whose lockd is a link to the one under test. listed, if any, is a false checksum.
func startRelease(t *testing.T, listed string) release {
	var archive bytes.Buffer
	compressed := gzip.NewWriter(&archive)
	files := tar.NewWriter(compressed)
	link := &tar.Header{Typeflag: tar.TypeSymlink, Name: "lockd", Linkname: rig.Binary(t)}
	check(t, errors.Join(files.WriteHeader(link), files.Close(), compressed.Close()))

	const folder = "/lockd/lockd/releases/download/v1.2.3/"
	name := "lockd_v1.2.3_" + runtime.GOOS + "_" + runtime.GOARCH + ".tar.gz"
	sum := fmt.Sprintf("%x", sha256.Sum256(archive.Bytes()))
	if listed == "" {
		listed = sum
	}
	dir := t.TempDir()
	rig.WriteFile(t, dir, name, archive.String())
	rig.WriteFile(t, dir, "SHA256SUMS", wrongSum+"  lockd_v1.2.3_other.tar.gz\n"+listed+"  "+name+"\n")
	server := httptest.NewServer(http.StripPrefix(folder, http.FileServer(http.Dir(dir))))
	t.Cleanup(server.Close)
	return release{server.URL, server.URL + folder + name, sum}
}

var wrongSum = strings.Repeat("0", 64)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	return string(rig.Must(os.ReadFile(path))(t))
}

func shipped(t *testing.T, file string) string {
	t.Helper()
	return read(t, filepath.Join(rig.Root(), file))
}

func fromYAML[T any](t *testing.T, text string) (value T) {
	t.Helper()
	check(t, yaml.Unmarshal([]byte(text), &value))
	return value
}

// between returns the text from the first start to the next end, without them.
func between(t *testing.T, text, start, end string) string {
	t.Helper()
	_, rest, _ := strings.Cut(text, start)
	inner, _, found := strings.Cut(rest, end)
	if !found {
		t.Fatalf("there is no %q followed by %q", start, end)
	}
	return inner
}
