package manual

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/offline"
	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
)

const defaultAddress = "127.0.0.1:7420"

// terminal is one reader's shell, with a home folder and a bucket of its own. It starts in ~/work.
type terminal struct {
	t     *testing.T
	shell *rig.Process
	input io.Writer
	env   []string
	// listen is where this reader's daemon listens, if one is started.
	home, bucket, listen string
}

func newTerminal(t *testing.T, minio *cluster.MinIO) *terminal {
	programs.Find(t, "terraform")
	term := &terminal{t: t, home: t.TempDir(), bucket: minio.NewBucket(t), listen: cluster.FreeAddress()}
	bash := programs.Find(t, "bash")
	own := rig.Env(t,
		"HOME="+term.home, "SHELL="+bash, "TMPDIR="+t.TempDir(), "TZ=UTC", "REPOSITORY="+rig.Root(),
		"LOCKD_WHO=ci@runner-7", "LOCKD_LISTEN="+term.listen,
		// These answer the questions that a reader would answer with yes.
		"TF_CLI_ARGS_apply=-auto-approve", "TG_NON_INTERACTIVE=true", "TG_NO_COLOR=true",
	)
	term.env = slices.Concat(own, minio.Env(), offline.Env(t))

	cmd := exec.Command(bash)
	cmd.Dir, cmd.Env = term.home, term.env
	term.input = rig.Must(cmd.StdinPipe())(t)
	term.shell = rig.Start(t, cmd)
	term.run("mkdir work && cd work")
	return term
}

// localise replaces the pages' bucket and daemon with this terminal's, so that pages can run side by side.
func (term *terminal) localise(text string) string {
	return strings.NewReplacer("acme-state", term.bucket, defaultAddress, term.listen).Replace(text)
}

// shows reports whether a page's output matches what was printed, once that has the pages' names in it.
func (term *terminal) shows(output, printed string) bool {
	// Plain Terraform names its user and host, whatever LOCKD_WHO says.
	who := rig.Must(user.Current())(term.t).Username + "@" + rig.Must(os.Hostname())(term.t)
	names := strings.NewReplacer(term.bucket, "acme-state", term.listen, defaultAddress, who, "dev@laptop")
	return matches(output, names.Replace(printed))
}

// send types a line, and does not wait.
func (term *terminal) send(line string) {
	rig.Must(fmt.Fprintln(term.input, term.localise(line)))(term.t)
}

// run requires a command to succeed, and returns what it printed.
func (term *terminal) run(line string) string {
	term.t.Helper()
	dir := term.t.TempDir()
	output, status := filepath.Join(dir, "output"), filepath.Join(dir, "status")
	term.send(fmt.Sprintf("{ %s\n} </dev/null >%q 2>&1; echo $? >%q", line, output, status))
	rig.Eventually(term.t, line+" to end", func() bool { return contents(status) != "" || term.shell.Ended() })
	if contents(status) != "0\n" {
		term.t.Fatalf("%s\nexited with %q, having printed:\n%s", line, contents(status), contents(output))
	}
	return contents(output)
}

// start leaves a command running, and returns a function that gives its output so far. An apply of [module] that is
// started in this way does not end by itself.
func (term *terminal) start(line string) (printed func() string) {
	output := filepath.Join(term.t.TempDir(), "output")
	// Without job control, a command in the background would ignore SIGINT.
	term.run(fmt.Sprintf("set -m; %s %s >%q 2>&1 & set +m", neverEnding, line, output))
	term.t.Cleanup(func() {
		if term.t.Failed() {
			term.t.Logf("%s printed:\n%s", line, contents(output))
		}
	})
	return func() string { return contents(output) }
}

// startDaemon starts a command that serves, and waits until it is ready.
func (term *terminal) startDaemon(line string) {
	term.start(line)
	rig.Eventually(term.t, line+" to be ready", func() bool {
		response, err := http.Get("http://" + term.listen + "/readyz")
		if err != nil {
			return false
		}
		response.Body.Close()
		return response.StatusCode == http.StatusOK
	})
}

// write makes a file below the home folder.
func (term *terminal) write(file, content string) {
	err := os.MkdirAll(filepath.Dir(filepath.Join(term.home, file)), 0o700)
	if err != nil {
		term.t.Fatal(err)
	}
	rig.WriteFile(term.t, term.home, file, content)
}

// contents is empty for a file that has not been written yet.
func contents(path string) string {
	data, _ := os.ReadFile(path)
	return string(data)
}
