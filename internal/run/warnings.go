package run

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver/drivers"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

// warnOfEarlierRuns tells the user, once the run may start, what earlier runs have left. planned is when the saved plan
// that this run applies was made, or zero.
func (r *runner) warnOfEarlierRuns(ctx context.Context, planned time.Time) {
	name, l := r.leaser.Name, r.leaser.Lease()
	if r.leaser.Waited() {
		r.out.Say("got %s after %s", name, describe.Span(time.Since(r.spec.Started)))
	}
	previous := r.leaser.Previous()
	if previous != nil {
		r.once(fmt.Sprint("previous ", name, previous.ID), func() {
			r.out.Summarise(describe.Previous(*previous, time.Now()))
		})
	}
	if l != nil && l.RefusedVersion != 0 {
		r.out.Warn("%s", describe.Refused(name, l.RefusedVersion))
	}
	if previous == nil && r.leaser.Joined && !planned.IsZero() {
		status, _ := r.leaser.Client.Status(ctx, name) // the enclosing run has given the general warning
		previous = status.Previous
	}
	if previous != nil && !planned.IsZero() && planned.Before(latestEnd(*previous)) {
		r.out.Summarise("this saved plan is older than the run on " + name + " that did not finish: it was made " +
			"without knowing of that run, and may create again what that one left. Make a new plan, and read it")
	}
}

// latestEnd is the latest that a run can have ended. The end of one whose marker went stale is dated by the backend's
// clock, which has only whole seconds. No plan could be made in the second after that date, since the marker was still
// fresh.
func latestEnd(e lease.Ended) time.Time {
	if e.End == lease.EndExpired && e.ExpiresAt.IsZero() {
		return e.EndedAt.Add(cell.Resolution)
	}
	return e.EndedAt
}

// warnIfApplyDied puts an apply's death in that apply's own log. Only the run nearest to the tool calls it, so that it
// is said once. A kill by lockd has a warning of its own.
//
// The text avoids "did not finish", which scripts take for the warning about an earlier run.
func (r *runner) warnIfApplyDied(w work, end toolExit) {
	death := r.describeDeath(w, end)
	if death == "" || w.Tool == "" || !drivers.Applies(w.Operation) || r.Killed || r.Refused {
		return
	}
	r.out.Warn("%s during the %s on %s. Infrastructure may exist that the state does not list, "+
		"so read the next plan with care", death, w.Operation, cmp.Or(w.State, w.Dir))
}

// warnOfRefusedWrite tells a run that lost its lease where the daemon has kept the state that it tried to write.
func (r *runner) warnOfRefusedWrite() {
	l := r.leaser.Lease()
	if l == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	kept, _ := r.leaser.Client.Versions(ctx, l.Name, 0) // with no daemon to ask, there is nothing to point to
	for _, v := range kept.Versions {
		if v.LeaseID == l.ID && v.Refused != "" {
			r.out.Warn("this run's state was refused, and is kept: lockd state get %s --version %d",
				text.ShellWord(l.Name), v.Number)
			return
		}
	}
}

func (r *runner) warnOfErroredState(w work) {
	push := fmt.Sprintf("%s -chdir=%s state push errored.tfstate", w.Tool, text.ShellWord(w.Dir))
	if r.StateURL != "" && w.State == r.leaser.Name {
		push = "lockd run " + text.ShellWord(w.State) + " -- " + push
	}
	advice := "Before any other apply, push it: " + push
	if r.Lost {
		advice = "This run had lost its lock, so first compare the file with the current state, which may be newer. " +
			"Only if nobody has written since, push it: " + push
	}
	r.out.Summarise(fmt.Sprintf("%s could not save its state, and left it in %s. "+
		"Keep that file now: on a CI runner it is about to be lost. %s", w.Tool, erroredState(w), advice))
}
