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
	// releasePatience bounds the wait for a server that is down when the run ends.
	releasePatience = 30 * time.Second
	// briefPatience is enough for a daemon that is up, and lockPatience for a backend.
	briefPatience, lockPatience = 2 * time.Second, 5 * time.Second
	maxDetail                   = 900
)

// finish returns the exit code of a run whose command has gone.
func (r *runner) finish() int {
	ctx, cancel := context.WithTimeout(context.Background(), lockPatience)
	defer cancel()
	return r.release(r.judge(ctx))
}

// release frees the lock and then the lease, and returns the exit code, which changes if either had been lost.
// The order matters: the daemon's word that a run has ended lets the next one take its lock at once.
func (r *runner) release(e ending) int {
	var cleaning sync.WaitGroup
	cleaning.Go(r.Folder.remove)
	defer cleaning.Wait()
	r.releaseLock(&e)
	for _, place := range append(r.otherPlaces, r.place) {
		r.releaseLease(place, &e)
	}
	if e.Lost && r.StateURL != "" {
		r.pointToRefusedWrite()
	}
	if !r.SpawnedAt.IsZero() {
		r.report(&e)
	}
	return e.ExitCode
}

func (r *runner) releaseLock(e *ending) {
	if r.place.Session() == nil {
		return
	}
	err := r.patiently(lockPatience, "trying for up to %v to free the backend's lock", func(ctx context.Context) error {
		return r.place.ReleaseLock(ctx, leaser.Ending{
			Unclean: r.Main != 0 && e.isUnclean(r.Work),
			End:     uncleanEnd(e.End), Detail: e.Detail, Applied: e.Applied,
		})
	})
	switch {
	case errors.Is(err, leaser.ErrLost) && r.Main != 0 && r.LockLost == "":
		r.out.Warn("%v; others were not kept out of the state while the command ran", err)
		r.LockLost = err.Error()
		e.loseLock(r.LockLost)
	case err != nil && !errors.Is(err, leaser.ErrLost):
		r.out.Warn("%v", err)
	}
}

// uncleanEnd is for a run that stopped in good order, but only because its lease was taken from it.
func uncleanEnd(end lease.End) lease.End {
	if end == lease.EndReleased {
		return lease.EndRevoked
	}
	return end
}

func (r *runner) releaseLease(place *leaser.Place, e *ending) {
	if place.Save().Secret == "" {
		return
	}
	outcome := lease.Outcome{
		End: cmp.Or(e.End, lease.EndReleased), ExitCode: e.ExitCode, Detail: text.Clip(e.Detail, maxDetail),
		Operation: text.Clip(e.Operation, lease.MaxOperation), KeptLock: r.place.Session() != nil && !e.Lost,
	}
	if !e.AppliedUnknown {
		outcome.Applied = new(e.Applied && !e.OnOtherState)
	}
	var lost error
	err := r.patiently(briefPatience, "the daemon does not answer; trying for up to %v to release the lease",
		func(ctx context.Context) (err error) {
			lost, err = place.ReleaseLease(ctx, outcome)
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

// patiently does one of a run's last calls. A stop signal ends the wait for a server that is down, but only after
// enough has passed: a runner's second signal must not cost a release that is about to succeed.
func (r *runner) patiently(enough time.Duration, whenSlow string, call func(context.Context) error) error {
	signalled, whichSignal := r.supervisor.UntilSignalled()
	ctx, cancel := context.WithTimeout(context.Background(), releasePatience)
	defer cancel()
	slow := time.AfterFunc(enough, func() {
		r.out.Say(whenSlow, releasePatience)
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

func (r *runner) pointToRefusedWrite() {
	l := r.place.Lease()
	if l == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	kept, _ := r.place.Client.Versions(ctx, l.Name, 0) // with no daemon to ask, there is nothing to point to
	for _, v := range kept.Versions {
		if v.LeaseID == l.ID && v.Refused != "" {
			r.out.Warn("this run's state was refused, and is kept: lockd state get %s --version %d", text.ShellWord(l.Name), v.Number)
			return
		}
	}
}
