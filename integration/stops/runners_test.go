package stops

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/lease"
)

// cancelAsGitHub signals a step's entry process as the runner does, but goes on as soon as each signal has acted.
func (w *workspace) cancelAsGitHub(step *rig.Process) {
	w.t.Helper()
	step.Signal(syscall.SIGINT)
	w.await("gate.stopping")
	step.Signal(syscall.SIGTERM)
	stays(w.t, "the step runs", func() bool { return !step.Ended() })
	step.Signal(syscall.SIGKILL)
}

func TestGitHubCancel(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	w.env = append(w.env, "GITHUB_ACTIONS=true")
	step := w.applying("-- " + apply)
	w.cancelAsGitHub(step)
	expectEnd(t, w.expectGentleStop(), lease.EndReleased)
	expectOneSignal(t, step.Expect(-1, "::warning title=lockd::got SIGINT: stopping the command gently"))
}

func TestGitHubCleanUpLeavesTheKeeperToRelease(t *testing.T) {
	w := newWorkspace(t, "").with("terraform")
	const tracked = "RUNNER_TRACKING_ID=github_1"
	w.env = append(w.env, tracked)
	step := w.applying("-- " + apply)
	for _, id := range step.Tree() {
		environ, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", id.PID))
		if bytes.Contains(environ, []byte(tracked)) {
			send(t, id, syscall.SIGKILL)
		}
	}
	expectEnd(t, w.AwaitFree(name), lease.EndCrashed) // and not expired, two minutes later
}

// slowLastSave keeps a Terraform whose provider has died from ending: the daemon is paused until resume.
func (w *workspace) slowLastSave() (resume func()) {
	w.Signal(syscall.SIGSTOP)
	return func() { w.Signal(syscall.SIGCONT) }
}

// expectStopWithoutProvider is for runners whose SIGTERM kills the provider too, so the resource in flight is lost.
func (w *workspace) expectStopWithoutProvider(job *rig.Process, resume func()) {
	w.t.Helper()
	terraform := job.Find("terraform")
	job.AwaitOutput("got SIGTERM")
	stays(w.t, "Terraform is saving its state", terraform.Alive)
	resume()
	ended := w.AwaitFree(name)
	if terraform.Alive() {
		w.t.Error("the lease ended before Terraform did")
	}
	expectEnd(w.t, ended, lease.EndCrashed) // what the provider had begun is in no state
	w.expectState(0, "a")
	expectOneSignal(w.t, job.Output())
}

func (w *workspace) cancelAsGitLabShell(job *rig.Process) {
	w.t.Helper()
	resume := w.slowLastSave()
	err := syscall.Kill(-job.Process.Pid, syscall.SIGTERM)
	if err != nil {
		w.t.Fatal(err)
	}
	w.expectStopWithoutProvider(job, resume)
}

func TestGitLabShellExecutor(t *testing.T) {
	t.Parallel()
	for title, command := range map[string]string{
		"direct": apply, "script": `sh -c '` + apply + `; true'`, "nested run": "lockd run " + name + " -- " + apply,
	} {
		t.Run(title, func(t *testing.T) {
			w := newWorkspace(t, "").with("terraform")
			w.cancelAsGitLabShell(w.atGate(w.sh("lockd run " + name + " -- " + command + "; true")))
		})
	}
}

func TestGitLabDockerExecutor(t *testing.T) {
	t.Parallel()
	for title, command := range map[string]string{"direct": apply, "script": `sh -c '` + apply + `; true'`} {
		t.Run(title, func(t *testing.T) {
			w := newWorkspace(t, "").with("terraform")
			job := w.atGate(w.sh("lockd run " + name + " -- " + command + "; true"))
			resume := w.slowLastSave()
			// Highest pid first, waiting for each to end; the runner waits 6 s where this waits 1.
			for _, id := range slices.Backward(job.Tree()[1:]) {
				send(t, id, syscall.SIGTERM)
				until := time.Now().Add(time.Second)
				rig.Eventually(t, "the runner's wait", func() bool { return !id.Alive() || time.Now().After(until) })
			}
			w.expectStopWithoutProvider(job, resume)
		})
	}
}

// GitLab's Kubernetes executor, too, signals lockd run alone.
func TestKubernetes(t *testing.T) {
	w := newWorkspace(t, "").with("tofu")
	p := w.applying("-- " + apply)
	p.Signal(syscall.SIGTERM)
	expectEnd(t, w.expectGentleStop(), lease.EndReleased)
	expectOneSignal(t, p.Expect(1, "got SIGTERM"))
}

const newPIDNamespace = "exec unshare --user --map-root-user --pid --fork "

func TestKubernetesAsPID1(t *testing.T) {
	programs.Find(t, "unshare")
	w := newWorkspace(t, "").with("terraform")
	pod := w.atGate(w.sh(newPIDNamespace + "--mount-proc lockd run " + name + " -- " + apply))
	send(t, rig.Must(process.List())(t).Descendants(pod.Process.Pid)[0].ID, syscall.SIGTERM)
	expectEnd(t, w.expectGentleStop(), lease.EndReleased)
	expectOneSignal(t, pod.Expect(1, "got SIGTERM"))
}

func TestAnotherNamespacesProcIsRefused(t *testing.T) {
	programs.Find(t, "unshare")
	newWorkspace(t, "").sh(newPIDNamespace+"lockd run "+name+" -- true").
		Expect(125, "/proc does not show this pid namespace")
}
