// Package adapters tests lockd run without a name: with the real Terraform, OpenTofu, Terragrunt and MinIO, and
// Pulumi's own lock code.
package adapters

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

// site is a folder to run commands in, with a daemon and a bucket of its own.
type site struct {
	*rig.Daemon
	t           testing.TB
	minio       *cluster.MinIO
	dir, bucket string
	env         []string
}

func newSite(t testing.TB, minio *cluster.MinIO) *site {
	dir := t.TempDir()
	return &site{
		Daemon: rig.StartDaemon(t, rig.DaemonOptions{}), t: t, minio: minio, dir: dir, bucket: minio.NewBucket(t),
		env: append(minio.Env(), "SITE="+dir, "TMPDIR="+t.TempDir()),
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

func (s *site) path(file string) string { return filepath.Join(s.dir, file) }

func (s *site) write(file, content string) string {
	s.t.Helper()
	if err := os.MkdirAll(filepath.Dir(s.path(file)), 0o700); err != nil {
		s.t.Fatal(err)
	}
	return rig.WriteFile(s.t, s.dir, file, content)
}

func (s *site) has(file string) bool { return rig.Exists(s.path(file)) }

func (s *site) command(script string) *exec.Cmd {
	cmd := s.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = s.dir, append(cmd.Env, s.env...)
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

// atGate starts a script with GATE set, and returns when its tool waits for the file GATE.open.
func (s *site) atGate(gate, script string) *rig.Process {
	s.t.Helper()
	p := s.sh("export GATE=$SITE/" + gate + "; " + script)
	s.await(p, gate+".reached")
	return p
}

func (s *site) await(p *rig.Process, file string) {
	s.t.Helper()
	rig.Eventually(s.t, "the file "+file, func() bool {
		ended := p.Ended() && len(p.Tree()) == 0
		if ended && !s.has(file) {
			s.t.Fatalf("the run ended without making %s", file)
		}
		return s.has(file)
	})
}

// object returns an object's content, and whether there is one.
func (s *site) object(key string) (string, bool) {
	s.t.Helper()
	out, err := s.minio.Client.GetObject(s.t.Context(), &s3.GetObjectInput{Bucket: &s.bucket, Key: &key})
	if _, missing := errors.AsType[*types.NoSuchKey](err); missing {
		return "", false
	}
	defer rig.Must(out, err)(s.t).Body.Close()
	return string(rig.Must(io.ReadAll(out.Body))(s.t)), true
}

func (s *site) put(key, content string) {
	s.t.Helper()
	rig.Must(s.minio.Client.PutObject(s.t.Context(), &s3.PutObjectInput{Bucket: &s.bucket, Key: &key, Body: strings.NewReader(content)}))(s.t)
}

// expectObject takes "" to mean that there must be none.
func (s *site) expectObject(key, want string) {
	s.t.Helper()
	if got, exists := s.object(key); got != want || exists != (want != "") {
		s.t.Errorf("%s holds %q, want %q", key, got, want)
	}
}

func (s *site) expectEnd(name string, want lease.End) {
	s.t.Helper()
	if got := s.AwaitFree(name).End; got != want {
		s.t.Errorf("the lease on %s ended as %s, want %s", name, got, want)
	}
}

// proxy returns an endpoint that hands each request to serve, with the way on to MinIO.
func (s *site) proxy(serve func(w http.ResponseWriter, r *http.Request, minio http.Handler)) string {
	minio := httputil.NewSingleHostReverseProxy(rig.Must(url.Parse(s.minio.URL))(s.t))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serve(w, r, minio) }))
	s.t.Cleanup(server.Close)
	return server.URL
}

// deaths are the ways to kill a part of a run with -9, given the name of its tool.
var deaths = map[string]func(p *rig.Process, tool string) process.ID{
	"tool":  func(p *rig.Process, tool string) process.ID { return p.Find(tool) },
	"front": func(p *rig.Process, _ string) process.ID { return p.Tree()[0] },
	"keeper": func(p *rig.Process, _ string) (keeper process.ID) {
		for _, id := range p.Tree() {
			if id.Title() == "lease-keeper" {
				keeper = id // the youngest
			}
		}
		return keeper
	},
}

func (s *site) kill(id process.ID) {
	s.t.Helper()
	if !id.Alive() {
		s.t.Fatalf("there is no process %d to kill", id.PID)
	}
	if err := id.Signal(syscall.SIGKILL); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) awaitGone(p *rig.Process) {
	s.t.Helper()
	rig.Eventually(s.t, fmt.Sprintf("all of %q to end", p.Args), func() bool { return p.Ended() && len(p.Tree()) == 0 })
}
