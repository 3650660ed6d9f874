package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/internal/supervise"
	"github.com/lockd/lockd/internal/text"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	// releaseTimeout bounds the wait for a server that is down when the run ends.
	releaseTimeout = 30 * time.Second
	// daemonTimeout is enough for a call to a daemon that is up, and backendTimeout for one to a backend.
	daemonTimeout  = 2 * time.Second
	backendTimeout = 5 * time.Second
	// maxDetail limits the explanation of an ending that is sent to the daemon, in bytes.
	maxDetail = 900
)

// finish returns the exit code of a run whose command has gone.
func (r *runner) finish() int {
	ctx, cancel := context.WithTimeout(context.Background(), backendTimeout)
	defer cancel()
	return r.release(r.determineEnding(ctx))
}

// release frees the lock and then the lease, and returns the exit code, which changes if either had been lost.
// The order matters: once the daemon knows that a run has ended, the next one takes its lock at once.
func (r *runner) release(e ending) int {
	var cleaning sync.WaitGroup
	cleaning.Go(r.RunDir.remove)
	defer cleaning.Wait()
	r.releaseLock(&e)
	for _, l := range append(r.otherLeasers, r.leaser) {
		r.releaseLease(l, &e)
	}
	if e.Lost && r.StateURL != "" {
		r.warnOfRefusedWrite()
	}
	if !r.SpawnedAt.IsZero() {
		r.report(&e)
	}
	return e.ExitCode
}

func (r *runner) releaseLock(e *ending) {
	if r.leaser.Session() == nil {
		return
	}
	lockEnding := leaser.Ending{
		Unclean: r.PID != 0 && e.isUnclean(r.Work),
		End:     uncleanEnd(e.End),
		Detail:  e.Detail,
		Applied: e.Applied,
	}
	err := r.callAtExit(backendTimeout, "trying for up to %v to free the backend's lock",
		func(ctx context.Context) error { return r.leaser.ReleaseLock(ctx, lockEnding) })
	switch {
	case errors.Is(err, leaser.ErrLost) && r.PID != 0 && r.LockLost == "":
		r.out.Warn("%v; others were not kept out of the state while the command ran", err)
		r.LockLost = err.Error()
		e.loseLock(r.LockLost)
	case err != nil && !errors.Is(err, leaser.ErrLost):
		r.out.Warn("%v", err)
	}
}

// uncleanEnd is the end to note for an unclean run. One that stopped in good order is unclean only because its lease
// was taken from it, and is noted as revoked.
func uncleanEnd(end lease.End) lease.End {
	if end == lease.EndReleased {
		return lease.EndRevoked
	}
	return end
}

func (r *runner) releaseLease(l *leaser.Leaser, e *ending) {
	if l.Save().Secret == "" {
		return
	}
	outcome := lease.Outcome{
		End: cmp.Or(e.End, lease.EndReleased), ExitCode: e.ExitCode, Detail: text.Clip(e.Detail, maxDetail),
		Operation: text.Clip(e.Operation, lease.MaxOperation), KeptLock: r.leaser.Session() != nil && !e.Lost,
	}
	if !e.AppliedUnknown {
		outcome.Applied = new(e.Applied && !e.OnOtherState)
	}
	var lost error
	err := r.callAtExit(daemonTimeout, "the daemon does not answer; trying for up to %v to release the lease",
		func(ctx context.Context) (err error) {
			lost, err = l.ReleaseLease(ctx, outcome)
			return err
		})
	if err != nil {
		r.out.Say("%v", err)
	}
	if lost != nil && !r.Lost && !e.Lost && !r.TimedOut {
		r.out.Warn("the lease was lost before the command ended: %v", lost)
		e.Lost, e.Applied, e.ExitCode = true, false, supervise.ExitLost
	}
}

// callAtExit makes one of a run's last calls, and prints whenSlow if that takes longer than expected. Only from then on
// does a stop signal cancel the call: a CI runner's second signal must not abort a release that is about to succeed.
func (r *runner) callAtExit(expected time.Duration, whenSlow string, call func(context.Context) error) error {
	signalled, whichSignal := r.supervisor.UntilSignalled()
	ctx, cancel := context.WithTimeout(context.Background(), releaseTimeout)
	defer cancel()
	slow := time.AfterFunc(expected, func() {
		r.out.Say(whenSlow, releaseTimeout)
		<-signalled.Done()
		cancel()
	})
	defer slow.Stop()
	err := call(ctx)
	sig := whichSignal()
	if sig != 0 && err != nil && ctx.Err() != nil {
		return fmt.Errorf("%s, so %w", supervise.StopFor(sig, false).Why, err)
	}
	return err
}
