package run

import (
	"context"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/tfhttp"
)

// takeOver finishes a run whose keeper has died. It stops the command, because the front alone cannot tell whether a
// later signal has reached the command too.
func takeOver(r *runner) int {
	defer r.out.Flush()
	if r.leaser.Secret != "" {
		var err error
		r.leaser.Client, err = r.spec.Client(r.leaser.Name)
		if err != nil {
			r.out.Warn("the lease is left to expire: %v", err)
			r.leaser.Secret = ""
		}
	}
	if r.Relay != "" && r.leaser.Client != nil {
		_, err := tfhttp.StartRelay(r.Relay, r.leaser.Client)
		if err != nil {
			r.out.Say("%v", err)
		}
	}
	if r.Status == nil {
		r.supervisor.BeginStop(supervise.Stop{
			Cause: supervise.CauseFailure, Why: "the process that kept the lease died",
		})
	}
	r.supervisor.Step()
	r.leaser.Resume(context.Background(), r.reopenLock())
	if r.Status != nil && r.leaser.Status().WasReleased() {
		r.leaser = r.newLeaser(leaser.Saved{Holder: r.leaser.Holder}) // the keeper released it before it died
	}
	return r.waitAndRelease()
}

// reopenLock returns nil if the run has no lock in a backend. If the lock cannot be found again, the halt stays due.
func (r *runner) reopenLock() leaser.Lock {
	if !r.leaser.HasLock {
		return nil
	}
	ownEnvironment().dropInheritedBackend()
	target, err := r.Choice.Open()
	if err != nil || target.Name != r.leaser.Name {
		return nil
	}
	return target.Lock
}
