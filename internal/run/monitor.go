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

// Check implements [supervise.Owner]. It stops, halts or kills the command as the lease and the lock require.
func (r *runner) Check() {
	status := r.leaser.Status()
	if r.leaser.Session() != nil {
		r.checkLock(status.LockStatus)
	}
	r.checkLease(status)
	r.pollTools()
	l := r.leaser.Lease()
	if r.StateURL != "" && l != nil && !r.leaser.Joined {
		r.inner.Poll(r.leaser.Client, l, r.StateURL)
	}
	// A front that is suspended reads nothing, and the keeper must not block on it.
	saved := r.leaser.Save()
	changed := !r.Halt.At.Equal(r.sharedHaltAt) ||
		saved.Secret != r.Saved.Secret || !slices.Equal(saved.Lock, r.Saved.Lock)
	if changed && !r.frontIsBehind() {
		r.shareProgress()
	}
}

// Changed implements [supervise.Owner]. It fires when the lease is lost or asked to stop.
func (r *runner) Changed() <-chan struct{} { return r.leaser.Changed }

// Stopping implements [supervise.Owner]. It keeps the shims from starting more tools.
func (r *runner) Stopping() { r.RunDir.markStopping() }

// WaitsForTools implements [supervise.Owner]. Only a script under a NAME may leave tools running, and not one that it
// started through a shim.
func (r *runner) WaitsForTools() bool {
	if r.spec.Name == "" || r.SingleTool {
		return true
	}
	return slices.ContainsFunc(unfinished(r.RunDir.reports()), report.isRunningTool)
}

func (r *runner) checkLease(status leaser.Status) {
	why := status.LeaseLost
	switch {
	case status.TimedOut():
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
		r.supervisor.BeginStop(stop)
	case status.Stop != nil && r.Status == nil:
		r.supervisor.BeginStop(stopAsked(status.Stop))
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
func (r *runner) checkLock(lock leaser.LockStatus) {
	now := time.Now()
	r.Halt.At = lock.SafeUntil
	due := r.Halt.Due(now)
	renewErr := "no answer"
	if lock.RenewErr != nil {
		renewErr = lock.RenewErr.Error()
	}
	switch {
	case lock.Lost != nil && r.Fenced:
		r.Halt.At, r.Lost, r.LockLost = time.Time{}, true, lock.Lost.Error()
		r.supervisor.BeginStop(supervise.Stop{Cause: supervise.CauseLoss, Why: "lost the lock (" + r.LockLost + ")"})
	case lock.Lost != nil:
		r.loseLock(lock.Lost.Error())
	case due && lock.Refused:
		// Terraform cannot write either, and must run in order to leave its state in errored.tfstate.
		r.Halt.At, r.Lost = time.Time{}, true
		r.supervisor.BeginStop(supervise.Stop{
			Cause: supervise.CauseLoss, Why: "the backend refuses this run's credentials (" + renewErr + ")",
		})
	case due && r.Status == nil && now.After(r.KillTime()) && r.halted:
		r.loseLock("it could not be renewed: " + renewErr)
	case due && r.Status == nil && !r.halted:
		r.halted = true
		r.out.Warn("the lock could not be renewed in time (%s): the command is paused until it can be, "+
			"and will be killed if that takes more than %s", renewErr, describe.Span(time.Until(r.KillTime())))
	case !due && r.halted:
		r.halted = false
		r.out.Say("the lock is still this run's, and has been renewed: the command goes on")
	}
}

func (r *runner) loseLock(why string) {
	r.Lost, r.LockLost = true, cmp.Or(r.LockLost, why)
	r.supervisor.Kill(supervise.Stop{Cause: supervise.CauseLoss, Why: "lost the lock (" + why + ")"})
}

// armLifeline has the kernel kill a process if front and keeper both die, where nothing else would keep it from
// writing.
func (r *runner) armLifeline(pid int) {
	if r.Fenced {
		return
	}
	err := process.KillOnClose(r.lifeline, pid)
	if err != nil {
		r.once("lifeline", func() {
			r.out.Say("if both of lockd's processes are killed, the command will go on: %v", err)
		})
	}
}
