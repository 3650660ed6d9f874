package lease

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/faulty"
)

const (
	name = "prod/network"
	ttl  = 2 * time.Minute
)

// world is a store with one daemon on it, on fake time.
type world struct {
	*testing.T
	*daemon
	dir     string
	machine *machine

	mu      sync.Mutex
	policy  Policy
	endings []Ended
}

type daemon struct {
	m     *Manager
	store *faulty.Store
}

func inWorld(t *testing.T, story func(*world)) {
	t.Helper()
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		w := &world{T: t, dir: t.TempDir(), policy: DefaultPolicy()}
		w.machine = &machine{processes: map[Process]*fakeProcess{}}
		w.daemon = w.start(faulty.Open(t, w.dir), w.machine)
		story(w)
	})
}

func (w *world) start(store *faulty.Store, processes Processes) *daemon {
	m, err := Open(w.Context(), store, Options{
		Processes: processes,
		Policy: func(string) Policy {
			w.mu.Lock()
			defer w.mu.Unlock()
			return w.policy
		},
		OnEnd: func(e Ended) {
			w.mu.Lock()
			defer w.mu.Unlock()
			w.endings = append(w.endings, e)
		},
	})
	w.ok(err)
	w.Cleanup(m.Close)
	synctest.Wait()
	return &daemon{m, store}
}

// another starts a second daemon on the store. processes is nil for one on another machine.
func (w *world) another(processes Processes) *daemon {
	return w.start(faulty.Wrap(w.store.Store), processes)
}

// restart stops the daemon and its store for a while.
func (w *world) restart(downtime time.Duration, meanwhile func()) {
	w.m.Close()
	w.ok(w.store.Close())
	meanwhile()
	time.Sleep(downtime)
	w.daemon = w.start(faulty.Open(w, w.dir), w.machine)
}

func (w *world) setPolicy(edit func(*Policy)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	edit(&w.policy)
}

func (w *world) ok(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// pass lets time go by, and everything that it causes happen.
func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func (w *world) acquire(r Request) Grant {
	w.Helper()
	g, err := w.m.Acquire(w.Context(), name, r, Owner{})
	w.ok(err)
	return g
}

func (w *world) release(g Grant, o Outcome) {
	w.Helper()
	_, err := w.m.Release(w.Context(), name, g.Secret, o)
	w.ok(err)
	synctest.Wait()
}

func (w *world) status() Status {
	w.Helper()
	s, err := w.m.Status(w.Context(), name)
	w.ok(err)
	return s
}

// wantEndings checks what the daemons have recorded by themselves, without giving them cause to look.
func (w *world) wantEndings(want ...End) {
	w.Helper()
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	var got []End
	for _, e := range w.endings {
		got = append(got, e.End)
	}
	if !slices.Equal(got, want) {
		w.Fatalf("the endings are %q, want %q", got, want)
	}
}

func wantError[E error](w *world, err error) E {
	w.Helper()
	found, ok := errors.AsType[E](err)
	if !ok {
		w.Fatalf("got %v, want a %T", err, found)
	}
	return found
}

// pending is a call that waits for a lease.
type pending struct {
	Grant
	err    error
	done   chan struct{}
	hangUp context.CancelCauseFunc
}

func (w *world) queue(d *daemon, r Request, secret string) *pending {
	if r.Wait == 0 {
		r.Wait = Duration(time.Hour)
	}
	ctx, cancel := context.WithCancelCause(w.Context())
	p := &pending{done: make(chan struct{}), hangUp: cancel}
	go func() {
		defer close(p.done)
		p.Grant, p.err = d.m.Acquire(ctx, name, r, Owner{Secret: secret})
	}()
	synctest.Wait()
	return p
}

func (p *pending) granted() bool {
	synctest.Wait()
	select {
	case <-p.done:
		return p.err == nil
	default:
		return false
	}
}

// wantGranted checks which of some calls have their leases: "x" for each that has, "." for each that has not.
func (w *world) wantGranted(want string, calls ...*pending) {
	w.Helper()
	pass(50 * time.Millisecond) // daemons that collide pause for a moment
	got := ""
	for _, p := range calls {
		got += map[bool]string{true: "x", false: "."}[p.granted()]
	}
	if got != want {
		w.Fatalf("granted: %s, want %s", got, want)
	}
}

// machine is processes that a test can kill on fake time.
type machine struct {
	mu        sync.Mutex
	processes map[Process]*fakeProcess
}

type fakeProcess struct {
	dead              chan struct{}
	interrupts, kills int
}

func (m *machine) spawn(p Process) Process {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.processes[p] = &fakeProcess{dead: make(chan struct{})}
	return p
}

func (m *machine) find(p Process) *fakeProcess {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.processes[p]
}

func (m *machine) die(p Process) { close(m.find(p).dead) }

func (m *machine) Check(p Process) Liveness {
	found := m.find(p)
	if found == nil {
		return Unseen
	}
	select {
	case <-found.dead:
		return Dead
	default:
		return Alive
	}
}

func (m *machine) Await(ctx context.Context, p Process) {
	select {
	case <-m.find(p).dead:
	case <-ctx.Done():
	}
}

func (m *machine) Interrupt(p Process) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.processes[p].interrupts++
	return nil
}

func (m *machine) Kill(p Process) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.processes[p].kills++
	close(m.processes[p].dead)
	return nil
}

func (w *world) wantSignals(p Process, interrupts, kills int) {
	w.Helper()
	synctest.Wait()
	w.machine.mu.Lock()
	defer w.machine.mu.Unlock()
	got := w.machine.processes[p]
	if got.interrupts != interrupts || got.kills != kills {
		w.Fatalf("%s had %d interrupts and %d kills, want %d and %d", p, got.interrupts, got.kills, interrupts, kills)
	}
}
