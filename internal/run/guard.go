package run

import (
	"cmp"
	"slices"
	"time"

	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/pkg/lease"
)

// Check has the command follow what becomes of the run's lease and lock.
func (r *runner) Check() {
	situation := r.place.Situation()
	if r.place.Session() != nil {
		r.checkLock(situation.Standing)
	}
	r.checkLease(situation)
	r.lookAtTools()
	l := r.place.Lease()
	if r.StateURL != "" && l != nil && !r.place.Joined {
		r.inner.Look(r.place.Client, l, r.StateURL)
	}
	// A front that is suspended reads nothing, and the keeper must not block on it.
	saved := r.place.Save()
	changed := !r.Halt.At.Equal(r.toldHalt) || saved.Secret != r.Place.Secret || !slices.Equal(saved.Lock, r.Place.Lock)
	if changed && !r.frontIsBehind() {
		r.share()
	}
}

// Changed tells of news from the daemon.
func (r *runner) Changed() <-chan struct{} { return r.place.Changed }

// Stopping keeps the shims from starting more.
func (r *runner) Stopping() { r.Folder.markStopping() }

// WaitsForTools is false only under a NAME, whose script may leave what it likes, unless that is a tool under a shim.
func (r *runner) WaitsForTools() bool {
	return r.spec.Name == "" || r.Direct || slices.ContainsFunc(unfinished(r.Folder.reports()), report.isToolAtWork)
}

func (r *runner) checkLease(situation leaser.Situation) {
	why := situation.LeaseLost
	switch {
	case situation.TimedOut():
		r.HardAt = time.Now()
	case why != nil && !r.Lost:
		r.Lost = true
		stop := supervise.Stop{Cause: supervise.CauseLoss, Why: "lost the lease (" + why.Error() + ")"}
		if r.Stop != nil || r.KillOnLoss {
			r.out.Warn("lost the lease: %v", why)
		}
		if r.KillOnLoss {
			stop.Why = "the policy says on_loss: kill"
			r.supervisor.Kill(stop)
		}
		r.supervisor.Begin(stop)
	case situation.Stop != nil && r.Status == nil:
		r.supervisor.Begin(stopAsked(situation.Stop))
	}
}

func stopAsked(asked *lease.Stop) supervise.Stop {
	if asked.TimedOut {
		return supervise.SoftTimeout
	}
	why := "cancelled by " + cmp.Or(asked.Who, "someone")
	if asked.Reason != "" {
		why += " (" + asked.Reason + ")"
	}
	return supervise.Stop{Cause: supervise.CauseCancel, Why: why}
}

// checkLock halts the tool whenever another run could be about to start, since the backend would take its writes.
func (r *runner) checkLock(standing leaser.Standing) {
	now := time.Now()
	r.Halt.At = standing.SafeUntil
	due := r.Halt.Due(now)
	trouble := "no answer"
	if standing.Trouble != nil {
		trouble = standing.Trouble.Error()
	}
	switch {
	case standing.Lost != nil && r.Fenced:
		r.Halt.At, r.Lost, r.LockLost = time.Time{}, true, standing.Lost.Error()
		r.supervisor.Begin(supervise.Stop{Cause: supervise.CauseLoss, Why: "lost the lock (" + r.LockLost + ")"})
	case standing.Lost != nil:
		r.loseLock(standing.Lost.Error())
	case due && standing.Refused:
		// Terraform cannot write either, and must run in order to leave its state in errored.tfstate.
		r.Halt.At, r.Lost = time.Time{}, true
		r.supervisor.Begin(supervise.Stop{
			Cause: supervise.CauseLoss, Why: "the backend refuses this run's credentials (" + trouble + ")",
		})
	case due && r.Status == nil && now.After(r.KillTime()) && r.halted:
		r.loseLock("it could not be renewed: " + trouble)
	case due && r.Status == nil && !r.halted:
		r.halted = true
		r.out.Warn("the lock could not be renewed in time (%s): the command is paused until it can be, "+
			"and will be killed if that takes more than %s", trouble, describe.Span(time.Until(r.KillTime())))
	case !due && r.halted:
		r.halted = false
		r.out.Say("the lock is still this run's, and has been renewed: the command goes on")
	}
}

func (r *runner) loseLock(why string) {
	r.Lost, r.LockLost = true, cmp.Or(r.LockLost, why)
	r.supervisor.Kill(supervise.Stop{Cause: supervise.CauseLoss, Why: "lost the lock (" + why + ")"})
}

// guardTool has the kernel kill a process if front and keeper both die, where nothing else would keep it from writing.
func (r *runner) guardTool(pid int) {
	if r.Fenced {
		return
	}
	err := process.KillOnClose(r.lifeline, pid)
	if err != nil && r.once("lifeline") {
		r.out.Say("if both of lockd's processes are killed, the command will go on: %v", err)
	}
}
