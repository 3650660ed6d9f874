// Package scripts tests lockd run and the shim as pipelines use them: around make, shell scripts, wrappers and
// Terragrunt, with the real Terraform, OpenTofu and MinIO.
package scripts

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/offline"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// TestMain gives the tests a network of their own, since one of them starts a daemon at the default address.
func TestMain(m *testing.M) { os.Exit(offline.Main(m)) }

const (
	apply       = "terraform apply -auto-approve"
	httpBackend = "terraform {\n  backend \"http\" {}\n}\n"
	unfinished  = "did not finish"

	// gated is replaced by every apply, which waits if GATE is set, and fails if FAIL is.
	gated = `resource "terraform_data" "gated" {
  triggers_replace = timestamp()
  provisioner "local-exec" {
    command = "` + rig.GateCommand + `; [ -z \"$FAIL\" ]"
  }
}
`
)

func thing(name string) string { return fmt.Sprintf("resource \"terraform_data\" %q {}\n", name) }

// site is a folder to run commands in, with a daemon and a bucket of its own.
type site struct {
	*rig.Daemon
	rig.Folder
	t      testing.TB
	minio  *cluster.MinIO
	bucket string
	env    []string
}

func newSite(t testing.TB, minio *cluster.MinIO) *site {
	programs.Find(t, "terraform")
	folder := rig.NewFolder(t)
	// Loopback goes round a proxy, so this one refuses every other address.
	nowhere := "http://" + cluster.FreeAddress()
	return &site{
		Daemon: rig.StartDaemon(t, rig.DaemonOptions{}),
		Folder: folder,
		t:      t,
		minio:  minio,
		bucket: minio.NewBucket(t),
		env: append(minio.Env(),
			"SITE="+folder.Dir, "TMPDIR="+t.TempDir(), "HTTP_PROXY="+nowhere, "HTTPS_PROXY="+nowhere),
	}
}

// stories runs each on a site of its own, side by side, and all on one MinIO.
func stories(t *testing.T, all map[string]func(*site)) {
	t.Parallel()
	minio := cluster.StartMinIO(t)
	for name, story := range all {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			story(newSite(t, minio))
		})
	}
}

func (s *site) command(script string) *exec.Cmd {
	cmd := s.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.Dir, append(cmd.Env, s.env...)
	return cmd
}

func (s *site) sh(script string) *rig.Process {
	s.t.Helper()
	return rig.Start(s.t, s.command(script))
}

// run starts lockd run. The rest of its command line is read by a shell, which then makes way for it.
func (s *site) run(rest string) *rig.Process {
	s.t.Helper()
	return s.sh("exec lockd run " + rest)
}

// atGate starts a script with GATE set, and returns when its tool waits for [rig.Folder.OpenGate].
func (s *site) atGate(gate, script string) *rig.Process {
	s.t.Helper()
	p := s.sh(s.WithGate(gate, script))
	s.AwaitGate(p, gate)
	return p
}

func (s *site) s3Backend(key string) string { return s.s3BackendAt(key, s.minio.URL) }

func (s *site) s3BackendAt(key, endpoint string) string {
	return fmt.Sprintf(`terraform {
  backend "s3" {
    bucket       = %q
    key          = %q
    endpoints    = { s3 = %q }
    use_lockfile = true
    use_path_style              = true
    skip_credentials_validation = true
    skip_requesting_account_id  = true
    skip_metadata_api_check     = true
  }
}
`, s.bucket, key, endpoint)
}

// onS3 makes each folder an initialised root module, whose key is FOLDER/state.
func (s *site) onS3(configuration string, folders ...string) {
	s.t.Helper()
	for _, folder := range folders {
		s.Write(folder+"/main.tf", s.s3Backend(folder+"/state")+configuration)
		s.sh("terraform -chdir=" + folder + " init").Expect(0)
	}
}

// inLockd makes a folder a root module with an empty http backend, as init leaves it.
func (s *site) inLockd(folder, configuration string) {
	s.t.Helper()
	s.Write(folder+"/main.tf", httpBackend+configuration)
	s.sh(`eval "$(lockd env unused)"; terraform -chdir=` + folder + " init").Expect(0)
}

func (s *site) withProvider() {
	mirror := fmt.Sprintf("provider_installation {\n  filesystem_mirror {\n    path = %q\n  }\n}\n", rig.Plugins(s.t))
	s.env = append(s.env, "TF_CLI_CONFIG_FILE="+s.Write("cli.tfrc", mirror),
		"TF_DISABLE_PLUGIN_TLS=1", "PLUGIN_UNIX_SOCKET_DIR=.")
}

func (s *site) s3Name(folder string) string { return "s3/" + s.bucket + "/" + folder + "/state" }

func (s *site) s3State(folder string) string {
	content, _ := s.object(folder + "/state")
	return content
}

// object returns an object's content, and whether there is one.
func (s *site) object(key string) (string, bool) {
	s.t.Helper()
	out, err := s.minio.Client.GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: &s.bucket, Key: &key})
	_, missing := errors.AsType[*types.NoSuchKey](err)
	if missing {
		return "", false
	}
	rig.Must(out, err)(s.t)
	defer out.Body.Close()
	return string(rig.Must(io.ReadAll(out.Body))(s.t)), true
}

// expectLocked checks that a folder's state has lockd's marker, or else no lock at all.
func (s *site) expectLocked(folder string, want bool) {
	s.t.Helper()
	lock, exists := s.object(folder + "/state.tflock")
	if exists != want || (want && !strings.Contains(lock, `"Lockd"`)) {
		s.t.Errorf("the lock of %s is %q; want lockd's: %v", folder, lock, want)
	}
}

func (s *site) expectListed(state string, want ...string) {
	s.t.Helper()
	var parsed struct{ Resources []struct{ Name string } }
	err := json.Unmarshal([]byte(state), &parsed)
	var got []string
	for _, r := range parsed.Resources {
		got = append(got, r.Name)
	}
	if err != nil || !slices.Equal(got, want) {
		s.t.Errorf("the state lists %q (%v), want %q", got, err, want)
	}
}

func (s *site) expectEnd(name string, want lease.End) lease.Ended {
	s.t.Helper()
	got := s.AwaitFree(name)
	if got.End != want {
		s.t.Errorf("the lease on %s ended as %s, want %s", name, got.End, want)
	}
	return got
}

// expectWarned checks whether the daemon would warn a name's next run.
func (s *site) expectWarned(name string, want bool) {
	s.t.Helper()
	previous := s.Status(name).Previous
	if (previous != nil) != want {
		s.t.Errorf("the unclean ending of %s is %+v; want one: %v", name, previous, want)
	}
}

func (s *site) expectSilentOn(output, text string) {
	s.t.Helper()
	if strings.Contains(output, text) {
		s.t.Errorf("the run printed %q:\n%s", text, output)
	}
}

// otherServer is an http backend that is neither lockd nor GitLab.
type otherServer struct {
	*httptest.Server
	mu        sync.Mutex
	state     []byte
	passwords []string
}

func (s *site) otherServer() *otherServer {
	o := &otherServer{}
	o.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		o.mu.Lock()
		defer o.mu.Unlock()
		_, password, _ := r.BasicAuth()
		o.passwords = append(o.passwords, password)
		switch r.Method {
		case http.MethodGet:
			_, _ = w.Write(o.state) // Terraform reports a failure
		case http.MethodPost:
			o.state, _ = io.ReadAll(r.Body)
		}
	}))
	s.t.Cleanup(o.Close)
	return o
}

func (o *otherServer) backend() string {
	return fmt.Sprintf(`terraform {
  backend "http" {
    address = %q
    lock_address = %[1]q
    unlock_address = %[1]q
  }
}
`, o.URL)
}

func (o *otherServer) seen() (state, passwords string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.state), strings.Join(o.passwords, "")
}
