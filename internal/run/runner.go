package run

import (
	"context"
	"os"
	"time"

	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/notice"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfhttp"
)

// progress is the state of a run: all that the front needs to finish it if the keeper dies.
type progress struct {
	supervise.Progress
	Saved leaser.Saved
	// Choice lets the front open the backend's lock again, if the run holds one.
	Choice drivers.Choice
	// RunDir is this run's directory if its command is a script. Enclosing lists those of the runs that this one is
	// nested in, innermost first.
	RunDir    runDir
	Enclosing []runDir
	// StateURL is the address given to Terraform for a state that lockd stores. Relay is where this process listens if
	// it relays Terraform's calls to several daemons.
	StateURL, Relay string

	// Work is what the command does, and SpawnedAt when it began.
	Work      work
	SpawnedAt time.Time
	// RealToolExit is how the real tool ended, if it ran behind a wrapper and was seen.
	RealToolExit toolExit

	KillOnLoss bool
	// Fenced is false if the command could still write after another run had taken its lock, and so must be halted.
	Fenced bool
	// LockLost says why others were not kept out of the backend all along, if they were not.
	LockLost string
	// Refused is set if lockd has ended a command that was about to harm a state.
	Refused bool
}

// runner is one run, in the keeper or in a front that has taken over. It is its supervisor's [supervise.Owner].
type runner struct {
	progress
	spec       Spec
	out        *notice.Writer
	supervisor *supervise.Supervisor
	leaser     *leaser.Leaser
	// otherLeasers are the leases of the further states that one command changes.
	otherLeasers []*leaser.Leaser
	// lifeline is the end of the pipe by which the kernel kills the tool if both of the run's processes die.
	lifeline int
	// sendProgress sends to the front. frontIsBehind reports whether the front has yet to acknowledge a message.
	sendProgress  func(progress)
	frontIsBehind func() bool

	// expected is the command that a wrapper must start, since lockd holds the lock of that one's state.
	expected *drivers.Job
	tools    supervise.ToolWatcher
	inner    tfhttp.InnerLockWatcher
	// halted is set while the user has been told that the tool is paused.
	halted bool
	// sharedHaltAt is the time of the halt as it was last sent to the front.
	sharedHaltAt time.Time
}

func newRunner(spec Spec, p progress, signals chan os.Signal, lifeline int) *runner {
	r := &runner{
		progress: p, spec: spec, out: notice.NewWriter(), lifeline: lifeline,
		sendProgress: func(progress) {}, frontIsBehind: func() bool { return false },
	}
	r.supervisor = &supervise.Supervisor{
		Progress: &r.Progress, Owner: r, Out: r.out, Signals: signals, ShareProgress: r.shareProgress,
	}
	r.leaser = r.newLeaser(p.Saved)
	return r
}

func (r *runner) newLeaser(saved leaser.Saved) *leaser.Leaser {
	return &leaser.Leaser{Saved: saved, Say: r.out.Say, Warn: r.out.Warn, Changed: make(chan struct{}, 1)}
}

// shareProgress sends the front what it needs to take over.
func (r *runner) shareProgress() {
	r.Saved = r.leaser.Save()
	r.sharedHaltAt = r.Halt.At
	r.sendProgress(r.progress)
}

// waitAndRelease waits until the command has gone, frees the lock and the lease, and returns the exit code.
func (r *runner) waitAndRelease() int {
	r.leaser.Watch()
	l := r.leaser.Lease()
	if r.StateURL != "" && l != nil && !r.leaser.Joined {
		// Terraform shows no cause, and retries in silence for minutes.
		go l.WatchStateFailures(context.Background(), func(cause string) {
			r.out.Warn("a call for the state of %s failed: %s", l.Name, cause)
		})
	}
	r.supervisor.Wait()
	r.pollTools()
	return r.finish()
}

// once calls say unless some process of the outermost run has called once with the same key.
func (r *runner) once(key string, say func()) {
	_, isNew := r.outermost().setOnce("once "+key, "said")
	if isNew {
		say()
	}
}

func (r *runner) outermost() runDir {
	if len(r.Enclosing) == 0 {
		return r.RunDir
	}
	return r.Enclosing[len(r.Enclosing)-1]
}
