package lease

import (
	"context"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/background"
)

// monitor looks after the processes on this machine that hold a lease or an inner lock, with a loop for each.
type monitor struct {
	store backend.Store
	// rawStore is the store without [withStoreTimeout], for a commit that its context must be able to cut short.
	rawStore    backend.Store
	committer   *committer
	renewer     *renewer
	history     *history
	subscribers *subscribers
	reporter    *reporter
	processes   Processes
	probe       processProbe
	policy      func(name string) Policy
	group       *background.Group

	// running is the set of each monitoredProcess that has a loop.
	running sync.Map
}

type monitoredProcess struct {
	leaseID string
	process Process
}

// A check is one round of a monitor's loop. It runs at the start, when the process dies, when the name's record
// changes, and after the delay that it last returned.
type check func(context.Context) (delay time.Duration, done bool)

// watchProcesses starts a loop for each process in r that this daemon can see and that has none, whichever daemon
// granted its lease. That is also how a daemon that has restarted takes over the runs on its machine.
func (m *monitor) watchProcesses(name string, r *record) {
	for i := range r.Holders {
		h := &r.Holders[i]
		outer := monitoredProcess{h.ID, h.Process}
		isNew := m.register(outer)
		if isNew {
			m.startLoop(name, outer, newHolderMonitor(m, *h).check)
		}
		inner := monitoredProcess{h.ID, h.InnerProcess}
		isNew = m.register(inner)
		if isNew {
			m.startLoop(name, inner, m.checkInner(name, inner))
		}
	}
}

// register adds p to the running set. It returns false if p is there already, or cannot be seen from this daemon.
func (m *monitor) register(p monitoredProcess) bool {
	_, running := m.running.Load(p)
	if running {
		return false
	}
	if m.probe.liveness(p.process) == Unseen {
		return false
	}
	_, running = m.running.LoadOrStore(p, struct{}{})
	return !running
}

func (m *monitor) startLoop(name string, p monitoredProcess, runCheck check) {
	ctx, cancel := context.WithCancel(m.group.Context())
	sub := m.subscribers.add(name)
	// One goroutine waits for the process to die, and wakes the other, which runs the checks.
	m.group.Go(func(context.Context) {
		for ctx.Err() == nil {
			m.processes.Await(ctx, p.process)
			sub.wake()
			background.Sleep(ctx, background.RetryPause)
		}
	})
	m.group.Go(func(context.Context) {
		defer m.running.Delete(p)
		defer m.subscribers.remove(sub)
		defer cancel()
		for {
			delay, done := runCheck(ctx)
			if done {
				return
			}
			select {
			case <-sub.woken:
			case <-time.After(delay):
			case <-ctx.Done():
				return
			}
		}
	})
}

// checkInner returns the check for a Terraform that holds an inner lock.
// Reading the name is all that it has to do, because a read ends the inner lock of a process that has died.
func (m *monitor) checkInner(name string, p monitoredProcess) check {
	return func(ctx context.Context) (delay time.Duration, done bool) {
		s, err := m.committer.read(ctx, name)
		if err != nil {
			return background.RetryPause, false
		}
		h := s.holderByID(p.leaseID)
		return time.Minute, h == nil || h.InnerProcess != p.process
	}
}
