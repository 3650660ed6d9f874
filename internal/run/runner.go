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
	Place leaser.Saved
	// Choice leads to the backend's lock, if the run holds one.
	Choice drivers.Choice
	// Folder holds the shims of a script, and Enclosing those of the runs that this one is part of, innermost first.
	Folder    folder
	Enclosing []folder
	// StateURL is what Terraform is pointed at, and Relay where this process listens for it, if either is so.
	StateURL, Relay string

	// Work is what the command does, and SpawnedAt when it began.
	Work      work
	SpawnedAt time.Time
	// Seen is how the real tool ended, if it stood behind a wrapper and was seen.
	Seen toolEnd

	KillOnLoss bool
	// Fenced is set unless the command could write after another had taken its lock.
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
	place      *leaser.Place
	// otherPlaces are the leases of the further states that one command changes.
	otherPlaces []*leaser.Place
	// lifeline is the end of the pipe by which the kernel kills the tool if both of the run's processes die.
	lifeline int
	// tell sends the front the progress. frontIsBehind reports whether that has yet to read the last.
	tell          func(progress)
	frontIsBehind func() bool

	// expected is the command that a wrapper must start, since lockd holds the lock of that one's state.
	expected *drivers.Job
	tools    supervise.ToolWatch
	inner    tfhttp.InnerWatch
	// halted is set while the user has been told that the tool is paused.
	halted bool
	// toldHalt is the time of the halt as the front has it.
	toldHalt time.Time
}

func newRunner(spec Spec, p progress, signals chan os.Signal, lifeline int) *runner {
	r := &runner{
		progress: p, spec: spec, out: notice.NewWriter(), lifeline: lifeline,
		tell: func(progress) {}, frontIsBehind: func() bool { return false },
	}
	r.supervisor = &supervise.Supervisor{Progress: &r.Progress, Owner: r, Out: r.out, Signals: signals, Share: r.share}
	r.place = r.newPlace(p.Place)
	return r
}

func (r *runner) newPlace(saved leaser.Saved) *leaser.Place {
	return &leaser.Place{Saved: saved, Say: r.out.Say, Warn: r.out.Warn, Changed: make(chan struct{}, 1)}
}

func (r *runner) share() {
	r.Place, r.toldHalt = r.place.Save(), r.Halt.At
	r.tell(r.progress)
}

// see returns the run's exit code once the command has gone, and its place has been given up.
func (r *runner) see() int {
	r.place.Watch()
	l := r.place.Lease()
	if r.StateURL != "" && l != nil && !r.place.Joined {
		// Terraform shows no cause, and retries in silence for minutes.
		go l.WatchStateFailures(context.Background(), func(cause string) {
			r.out.Warn("a call for the state of %s failed: %s", l.Name, cause)
		})
	}
	r.supervisor.Wait()
	r.lookAtTools()
	return r.finish()
}

// once reports whether this is the first time that something is said in the outermost run.
func (r *runner) once(what string) bool { return r.outermost().once(what) }

func (r *runner) outermost() folder {
	if len(r.Enclosing) == 0 {
		return r.Folder
	}
	return r.Enclosing[len(r.Enclosing)-1]
}
