package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/internal/run/launch"
	"github.com/lockd/lockd/pkg/lease"
)

// Front does a run, and returns its exit code. It takes over the process's signals and children.
func Front(spec Spec) (int, error) {
	signals := catchSignals()
	pipes, err := spec.openPipes()
	if err != nil {
		return 0, err
	}
	keeper, l, err := startKeeper()
	if err != nil {
		return 0, fmt.Errorf("starting the process that keeps the lease: %w", err)
	}
	closeWriters(pipes)
	first := start{Spec: spec, TrackingID: os.Getenv(launch.TrackingVariable), Pipes: pipes}
	for _, arg := range spec.Argv {
		first.Argv = append(first.Argv, []byte(arg))
	}
	l.send(message{Start: &first})

	var last *progress
	for {
		select {
		case received := <-signals:
			if sig, ok := asStopSignal(received); ok {
				l.send(message{Signal: sig})
			} else if last != nil {
				last.reap() // as pid 1, or for a keeper that has just died
			}
		case m, open := <-l.received:
			switch {
			case m.Progress != nil:
				last = m.Progress
			case m.Exit != nil:
				return *m.Exit, nil
			case !open && last == nil:
				return 0, fmt.Errorf("the process that keeps the lease (pid %d) died; the command was not started", keeper)
			case !open:
				// Its socket closes before its children become this process's.
				_, _ = syscall.Wait4(keeper, nil, 0, nil) // it may have been reaped above
				defer carryOutput(pipes)()
				return takeOver(spec, *last, signals), nil
			}
		}
	}
}

func startKeeper() (pid int, l link, err error) {
	if err := cmp.Or(process.CheckTable(), process.AdoptOrphans()); err != nil {
		return 0, l, err
	}
	keeper, err := launch.Keeper()
	if err != nil {
		return 0, l, err
	}
	return keeper.PID, newLink(keeper.Socket), nil
}

// takeOver finishes a run whose keeper has died. It stops the run, as one process cannot tell who else got a signal.
func takeOver(spec Spec, last progress, signals chan os.Signal) int {
	out := newNotices()
	defer out.flush()
	spec.Name = last.Name
	s := &supervisor{progress: last, spec: spec, out: out, signals: signals, share: func(progress) {}}
	s.client, _ = spec.client() // the keeper has used it, if the run has a lease
	if s.Relay != "" {
		if _, err := startRelay(s.Relay, s.client); err != nil {
			out.say("%v", err)
		}
	}
	if s.Status == nil {
		s.begin(stop{Cause: causeKeeperDied, Why: "the process that kept the lease died"})
	}
	s.step()
	if s.Secret == "" {
		return s.supervise()
	}
	var err error
	if s.lease, err = s.client.Resume(context.Background(), spec.Name, s.Secret); err != nil && (s.Status == nil || !wasReleased(err)) {
		s.lose(err)
	}
	return s.supervise()
}

// wasReleased reports whether a lease is gone in a way that its keeper's last call may have caused.
func wasReleased(err error) bool {
	gone, ok := errors.AsType[*lease.GoneError](err)
	return ok && gone.Lease != nil && gone.Lease.End != lease.EndExpired && gone.Lease.End != lease.EndRevoked
}
