package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

const name = "prod/réseau eu"

// scene is a daemon and a tool for one story.
type scene struct {
	*testing.T
	daemon *rig.Daemon
	tool   string
	store  string
	// ttl is that of the lease on name. It is short, but a third of it is enough
	// to restart a daemon on a busy machine.
	ttl time.Duration
}

func newScene(t *testing.T, tool, store string, ttl time.Duration) scene {
	programs.Find(t, tool)
	return scene{t, rig.StartDaemon(t, rig.DaemonOptions{Store: store, Config: ttlPolicy(ttl)}), tool, store, ttl}
}

func ttlPolicy(ttl time.Duration) string {
	return fmt.Sprintf("policies:\n  - match: '**'\n    ttl: %v\n", ttl)
}

func (s *scene) setTTL(ttl time.Duration) {
	s.ttl = ttl
	rig.WriteFile(s, "", s.daemon.ConfigFile, ttlPolicy(ttl))
	s.daemon.Signal(syscall.SIGHUP)
	s.daemon.AwaitOutput("configuration reloaded")
}

// onEveryStore runs a story with each tool on each store.
func onEveryStore(t *testing.T, story func(scene)) {
	t.Parallel()
	for _, kind := range []cluster.Kind{"embedded", cluster.Etcd, cluster.Consul} {
		t.Run(string(kind), func(t *testing.T) {
			t.Parallel()
			storeFor := func(string) string { return t.TempDir() }
			if kind != "embedded" {
				servers := cluster.Start(t, kind, cluster.Options{})
				storeFor = func(tool string) string { return servers.Spec(tool) }
			}
			withEachTool(t, func(t *testing.T, tool string) {
				story(newScene(t, tool, storeFor(tool), 10*time.Second))
			})
		})
	}
}

// onEmbedded runs a story in which the store makes no difference.
func onEmbedded(t *testing.T, story func(scene)) {
	t.Parallel()
	withEachTool(t, func(t *testing.T, tool string) { story(newScene(t, tool, t.TempDir(), time.Minute)) })
}

func withEachTool(t *testing.T, do func(*testing.T, string)) {
	for _, tool := range []string{"terraform", "tofu"} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			do(t, tool)
		})
	}
}

// configuration makes one resource, which takes as long as there is a file named "gate".
// A plan takes as long as reading the file var.read does.
const configuration = `
variable "read" { default = "main.tf" }
variable "script" { default = "true" }
resource "terraform_data" "thing" {
  input            = "made by %s"
  triggers_replace = [timestamp(), length(file(var.read))]
  provisioner "local-exec" {
    command = "touch started; ${var.script}; while [ -e gate ]; do sleep 0.1; done"
  }
}
`

const emptyBackend = "terraform {\n  backend \"http\" {}\n}\n"

// checkout is a folder with a configuration whose state says who wrote it.
type checkout struct {
	scene
	dir, author string
}

func (s scene) bareCheckout(author, backend string) checkout {
	c := checkout{s, s.TempDir(), author}
	c.write("main.tf", fmt.Sprintf(configuration, author))
	c.write("backend.tf", backend)
	return c
}

func (s scene) checkout(author string) checkout {
	s.Helper()
	c := s.bareCheckout(author, emptyBackend)
	c.start(c.plain("init")).Expect(0)
	return c
}

// twin is another checkout, which needs no init of its own.
func (c checkout) twin(author string) checkout {
	twin := c.bareCheckout(author, emptyBackend)
	err := os.CopyFS(twin.path(".terraform"), os.DirFS(c.path(".terraform")))
	if err != nil {
		c.Fatal(err)
	}
	return twin
}

func (c checkout) path(file string) string    { return filepath.Join(c.dir, file) }
func (c checkout) write(file, content string) { rig.WriteFile(c, c.dir, file, content) }

// plain is the tool by itself, with only the three addresses set.
func (c checkout) plain(args ...string) *exec.Cmd {
	return c.plainAt(c.daemon.Addr+"/tf/"+name, args...)
}

func (c checkout) plainAt(address string, args ...string) *exec.Cmd {
	cmd := c.daemon.Command(c.tool, args...)
	cmd.Env = append(cmd.Env,
		"TF_HTTP_ADDRESS="+address, "TF_HTTP_LOCK_ADDRESS="+address, "TF_HTTP_UNLOCK_ADDRESS="+address)
	return cmd
}

// wrapped is the tool under lockd run.
func (c checkout) wrapped(args ...string) *exec.Cmd {
	return c.daemon.Command("lockd", append([]string{"run", name, "--who", c.author, "--", c.tool}, args...)...)
}

// script is a shell script under lockd run, in which $TF is the tool.
func (c checkout) script(text string) *exec.Cmd {
	return c.daemon.Command("lockd", "run", name, "--", "sh", "-ec", text)
}

func (c checkout) start(cmd *exec.Cmd, env ...string) *rig.Process {
	c.Helper()
	cmd.Dir, cmd.Env = c.dir, append(append(cmd.Env, "TF="+c.tool), env...)
	return rig.Start(c, cmd)
}

var apply = []string{"apply", "-auto-approve"}

// startSlow starts an apply, and returns while it is creating its resource. It goes on after finish.
func (c checkout) startSlow(cmd *exec.Cmd, env ...string) *rig.Process {
	c.Helper()
	c.write("gate", "")
	_ = os.Remove(c.path("started")) // from an earlier apply, if there was one
	p := c.start(cmd, env...)
	rig.Eventually(c, "the apply to start", func() bool {
		if p.Ended() {
			c.Fatal("the apply has ended")
		}
		return rig.Exists(c.path("started"))
	})
	return p
}

func (c checkout) finish() {
	err := os.Remove(c.path("gate"))
	if err != nil {
		c.Fatal(err)
	}
}

func (s scene) wantStateBy(author string) {
	s.Helper()
	state := s.daemon.State(name, 0)
	if !strings.Contains(state, `"made by `+author+`"`) {
		s.Errorf("the state is not %s's:\n%s", author, state)
	}
}

func (s scene) wantEnd(end lease.End, operation string) lease.Ended {
	s.Helper()
	last := s.daemon.AwaitFree(name)
	if last.End != end || last.Operation != operation {
		s.Fatalf("the last lease is %+v, want a %s that ended as %s", last, operation, end)
	}
	return last
}
