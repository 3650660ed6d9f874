package marker

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/leaser"
	"github.com/lockd/lockd/pkg/lease"
)

var (
	operations = flag.Int64("operations", 100_000, "how many calls to a service the simulation makes at least")
	firstSeed  = flag.Uint64("seed", 1, "the seed of the simulation's first world")
)

// The rules that the simulation checks.
const (
	ruleOneWriter = "two runs may write"
	ruleRobbed    = "a run that may write has lost its lock"
	ruleRevived   = "a run may write again after losing its lock"
	ruleTold      = "a run that lost its lock was not told"
	ruleRefused   = "credentials that work are called refused"
	ruleNoted     = "a dead apply was taken over with no note"
	ruleFreed     = "the lock did not free itself"
)

const tooMild = "the faults were too mild to show anything"

// TestSimulation runs the real code on fake time, in one short-lived world for each seed.
func TestSimulation(t *testing.T) {
	var total counters
	seed := *firstSeed
	for ; total.operations.Load() < *operations; seed++ {
		synctest.Test(t, func(t *testing.T) {
			broken := newWorld(seed, &total).simulate()
			if broken != "" {
				t.Fatalf("-seed=%d: %s", seed, broken)
			}
		})
	}
	t.Logf("%d worlds, %d operations, %d runs, %d take-overs, %d found themselves lost, %d safe again, %d resumed",
		seed-*firstSeed, total.operations.Load(), total.runs.Load(), total.takeOvers.Load(), total.lost.Load(),
		total.safeAgain.Load(), total.resumed.Load())
	seen := min(total.takeOvers.Load(), total.lost.Load(), total.safeAgain.Load(), total.resumed.Load())
	if *operations >= 50_000 && seen == 0 {
		t.Error(tooMild)
	}
}

type counters struct{ operations, runs, takeOvers, lost, safeAgain, resumed atomic.Int64 }

// layouts is the cells of a state. MinIO has the most quirks, so it comes up most.
var layouts = [][]quirks{
	{minio}, {aws}, {dynamodb}, {minio, dynamodb}, {gcs}, {minio}, {kubernetes}, {awsNoList}, {minio},
	{aws, dynamodb}, {noClock},
}

type world struct {
	*counters
	seed     uint64
	services []*service
	// daemons have separate stores, which happen to give out the same lease IDs.
	daemons [2]daemon
	leases  [2]atomic.Uint64
	// faults is the share of each kind of call that goes wrong, and faultKinds how. A world has only a few of them, so
	// that those meet each other often.
	faults     [calls]float64
	faultKinds [calls][]faultKind
	users      uint64
	// brief is set if all users but one only come and go, so that whole runs fit within the other's faults.
	brief      bool
	faultsOver atomic.Bool
	requests   inFlight

	mu sync.Mutex
	// passes is closed, and made anew, whenever a lock is replaced or removed.
	passes  chan struct{}
	running map[string]*run
	// noted holds the runs for which some waiter has tried to write a note, and applies those that need one.
	noted, applies map[string]bool
	broken         string
}

func newWorld(seed uint64, total *counters) *world {
	w := &world{
		counters: total, seed: seed, passes: make(chan struct{}),
		running: map[string]*run{}, noted: map[string]bool{}, applies: map[string]bool{},
	}
	random := rand.New(rand.NewPCG(seed, 0))
	anyKind := func() faultKind { return faultKind(random.IntN(int(faultKinds))) }
	for c := range calls {
		w.faults[c] = pick(random, 0, 0.05, 0.2, 0.4)
		for range pick(random, 1, 2, 8) {
			w.faultKinds[c] = append(w.faultKinds[c], pick(random, senderFrozen, anyKind(), anyKind(), anyKind()))
		}
	}
	w.faults[read] /= 2
	w.users = pick[uint64](random, 2, 2, 4)
	w.brief = random.IntN(2) == 0
	for _, q := range layouts[seed%uint64(len(layouts))] {
		s := newService(q)
		s.offset = upTo(random, 48*time.Hour) - 24*time.Hour
		s.rate = 0.98 + 0.04*random.Float64()
		s.changed = w.passed
		w.services = append(w.services, s)
	}
	return w
}

// inFlight counts goroutines. Unlike with a sync.WaitGroup, one may be added while Wait is under way, as happens when
// a renewal that was paused outlives its run.
type inFlight struct{ count atomic.Int64 }

func (f *inFlight) Go(work func()) {
	f.count.Add(1)
	go func() {
		defer f.count.Add(-1)
		work()
	}()
}

// Wait passes fake time until none is left.
func (f *inFlight) Wait() {
	for f.count.Load() > 0 {
		time.Sleep(100 * time.Millisecond)
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

// simulate returns the first rule that was broken, if any.
func (w *world) simulate() string {
	var users sync.WaitGroup
	end := time.Now().Add(2 * time.Minute)
	for i := range w.users {
		users.Go(func() {
			random := rand.New(rand.NewPCG(w.seed, i+1))
			for n := 0; time.Now().Before(end); n++ {
				time.Sleep(upTo(random, 3*time.Second))
				w.act(random, fmt.Sprintf("run-%d-%d", i, n), w.brief && i > 0)
			}
		})
	}
	users.Wait()
	w.requests.Wait()
	w.checkFreed()
	w.requests.Wait()
	return w.broken
}

func (w *world) act(random *rand.Rand, id string, visits bool) {
	r := &run{world: w, random: random, services: w.services}
	if len(w.services) > 1 && random.IntN(2) == 0 {
		r.services = []*service{pick(random, w.services...)}
	}
	r.holder = leaser.Holder{
		ID: id, Who: id, Operation: pick(random, lease.OperationApply, lease.OperationPlan),
		TTL: pick(random, 2*time.Second, 3500*time.Millisecond, 4*time.Second, 12*time.Second),
	}
	r.machine = w.newMachine(random)
	kind := random.IntN(10)
	switch {
	case visits && kind < 5:
		r.visit()
	case !visits && kind < 2:
		r.plainTerraform()
	case visits, kind == 2:
		_, _ = (&Marker{Cell: r.cells()[0]}).Reap(context.Background()) // it is judged by what it removes
	default:
		r.underLockd()
	}
}

func (w *world) fail(rule, format string, args ...any) {
	if w.broken == "" {
		var names []string
		for _, s := range w.services {
			names = append(names, s.name)
		}
		w.broken = fmt.Sprintf("%s, on %s after %v: %s", rule, strings.Join(names, " and "),
			time.Since(w.services[0].began), fmt.Sprintf(format, args...))
	}
}

// passed is called as a service replaces or removes the lock of from.
func (w *world) passed(from, to string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	close(w.passes)
	w.passes = make(chan struct{})
	if to != "" {
		w.takeOvers.Add(1)
	}
	if to != "" && w.applies[from] && !w.noted[from] {
		w.fail(ruleNoted, "%s by %s", from, to)
	}
	r := w.running[from]
	if r == nil {
		return
	}
	if r.mayWrite() {
		w.fail(ruleRobbed, "%s, to %q", from, to)
	}
	r.displaced = true
}

// awaitPasses returns just after the lock has been replaced or removed n times, or else after a long time.
func (w *world) awaitPasses(n int) {
	limit := time.Now().Add(20 * time.Second)
	for range n {
		w.mu.Lock()
		passes := w.passes
		w.mu.Unlock()
		select {
		case <-passes:
		case <-time.After(time.Until(limit)):
		}
	}
}

// checkFreed ends the faults. Whatever they left, a run must then get in within the longest TTL and a little.
func (w *world) checkFreed() {
	w.faultsOver.Store(true)
	r := &run{world: w, services: w.services, machine: w.newMachine(rand.New(rand.NewPCG(w.seed, 99)))}
	lock := New(r.cells()...)
	deadline := time.Now().Add(time.Duration(len(w.services)) * 18 * time.Second)
	var err error
	for ; time.Now().Before(deadline); time.Sleep(time.Second) {
		var session leaser.Session
		session, err = lock.Take(context.Background(), leaser.Holder{ID: "last", TTL: time.Minute})
		if err == nil {
			err = session.Release(context.Background(), leaser.Ending{})
			break
		}
	}
	if err != nil || slices.ContainsFunc(w.services, func(s *service) bool { return s.heldBy() != "" }) {
		w.fail(ruleFreed, "%v", err)
	}
}

// machine is one process's source of faults. Each kind of call draws on its own numbers, so that a seed replays the
// same faults in whatever order the calls of one instant are made.
type machine struct {
	*world
	mu      sync.Mutex
	randoms map[*service]*[calls]*rand.Rand
	// pausedUntil holds back every request and answer, and cutUntil loses them.
	pausedUntil, cutUntil time.Time
	dead                  bool
	// diesDeleting kills the process just after it has sent a delete, and calls died.
	diesDeleting bool
	died         func()
}

func (w *world) newMachine(random *rand.Rand) *machine {
	m := &machine{world: w, randoms: map[*service]*[calls]*rand.Rand{}}
	for _, s := range w.services {
		m.randoms[s] = new([calls]*rand.Rand)
		for c := range calls {
			m.randoms[s][c] = rand.New(rand.NewPCG(random.Uint64(), 0))
		}
	}
	return m
}

type faultKind int

const (
	requestLost faultKind = iota
	answerLost
	requestLate
	answerLate
	requestCopied
	requestHeldBack
	senderFrozen
	networkCut
	processPaused
	faultKinds
)

// outcome is what becomes of one call.
type outcome struct {
	there, back         time.Duration
	losesRequest, fails bool
	// copied is when a copy of a write lands, as when a library has given up on it and sent it again.
	copied time.Duration
	// heldBack holds the request back until the lock has passed so many times, which is when it can do most harm.
	heldBack int
	// frozen keeps the caller from giving up until the request has landed, as when it is paused while sending.
	frozen bool
}

func (m *machine) draw(s *service, c call) (f outcome, dead bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	random := m.randoms[s][c]
	f = outcome{there: upTo(random, 40*time.Millisecond), back: upTo(random, 40*time.Millisecond)}
	long := upTo(random, pick(random, 2*time.Second, 5*time.Second, 20*time.Second))
	if random.Float64() < m.faults[c] && !m.faultsOver.Load() {
		m.applyFault(&f, pick(random, m.faultKinds[c]...), long, random)
	}
	if time.Now().Before(m.cutUntil) {
		f.losesRequest, f.fails = true, true
	}
	dead = m.dead
	if c == remove && m.diesDeleting && !dead {
		m.dead, f = true, outcome{there: long, fails: true}
		m.died()
	}
	return f, dead
}

func (m *machine) applyFault(f *outcome, what faultKind, long time.Duration, random *rand.Rand) {
	fails := random.IntN(2) == 0 // as when a proxy gives up on a request, which it may have passed on
	switch what {
	case requestLost:
		f.losesRequest, f.fails = true, fails
	case answerLost:
		f.fails = true
	case requestLate:
		f.there, f.fails = f.there+long, fails
	case answerLate:
		f.back += long
	case requestCopied:
		f.copied = long
	case requestHeldBack:
		f.heldBack, f.fails = 1+random.IntN(2), true
	case senderFrozen:
		f.heldBack, f.frozen, f.fails = 1+random.IntN(2), true, fails
	case networkCut:
		m.cutUntil = time.Now().Add(long)
	default:
		m.pausedUntil = time.Now().Add(long)
	}
}

func (m *machine) wake() {
	m.mu.Lock()
	until := m.pausedUntil
	m.mu.Unlock()
	time.Sleep(time.Until(until))
}

func (m *machine) kill() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.dead = true
}

func (m *machine) isDead() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.dead
}

// transmit sends a request even if its context ends during a pause: the process may have been past its last check.
func (m *machine) transmit(ctx context.Context, s *service, c call, land func() error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	f, dead := m.draw(s, c)
	if dead {
		time.Sleep(f.back)
		return errUnavailable
	}
	m.wake()
	defer m.wake()
	lastRequest := c == remove && m.diesDeleting
	if m.isDead() && !lastRequest {
		return errUnavailable
	}
	m.operations.Add(1)
	answer := make(chan error, 1)
	if !f.losesRequest {
		m.requests.Go(func() {
			m.awaitPasses(f.heldBack)
			time.Sleep(f.there)
			err := land()
			time.Sleep(f.back)
			answer <- err
		})
	}
	if f.copied > 0 && (c == create || c == replace) {
		m.requests.Go(func() {
			time.Sleep(f.there + f.copied)
			_ = land() // nobody waits for its answer
		})
	}
	if f.frozen && !f.losesRequest {
		err := <-answer
		if !f.fails {
			return err
		}
	}
	if f.fails {
		_ = sleep(ctx, 50*time.Millisecond)
		return errUnavailable
	}
	select {
	case err := <-answer:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// noteRecorder is a link that tells the world of each attempt to write a note.
type noteRecorder struct {
	link
	world *world
}

func (n noteRecorder) WriteNote(ctx context.Context, body []byte) error {
	_, rest, _ := strings.Cut(string(body), `"id":"`)
	id, _, _ := strings.Cut(rest, `"`)
	n.world.mu.Lock()
	n.world.noted[id] = true
	n.world.mu.Unlock()
	return n.link.WriteNote(ctx, body)
}

// run is one command, with or without lockd.
type run struct {
	*world
	random   *rand.Rand
	holder   leaser.Holder
	services []*service
	machine  *machine
	daemon   *daemon

	// These are guarded by the world's mutex. session is nil for plain Terraform.
	session   leaser.Session
	displaced bool
}

func (r *run) cells() (cells []cell.Cell) {
	m := r.machine
	for _, s := range r.services {
		transmit := func(ctx context.Context, c call, land func() error) error { return m.transmit(ctx, s, c, land) }
		cells = append(cells, noteRecorder{link{s, transmit}, r.world})
	}
	return cells
}

// newLock is sometimes that of a machine which remembers that the service passed its test.
func (r *run) newLock() leaser.Lock {
	locks := locksIn(r.cells())
	locks[0].conditionsTested = r.random.IntN(2) == 0
	if len(locks) == 1 {
		return locks[0]
	}
	return multiLock(locks)
}

func (r *run) mayWrite() bool {
	if r.session == nil {
		return true
	}
	status := r.session.Status()
	return status.Lost == nil && time.Now().Before(status.SafeUntil)
}

func (r *run) begin(session leaser.Session) {
	r.mu.Lock()
	r.session, r.running[r.holder.ID] = session, r
	r.mu.Unlock()
	holdsAll := !slices.ContainsFunc(r.services, func(s *service) bool { return s.heldBy() != r.holder.ID })
	r.mu.Lock()
	defer r.mu.Unlock()
	r.displaced = r.displaced || !holdsAll
}

// write is the tool writing its state, if it is not paused.
func (r *run) write() (allowed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.session != nil && r.session.Status().Refused {
		r.fail(ruleRefused, "%s", r.holder.ID)
	}
	if !r.mayWrite() {
		return false
	}
	for _, other := range r.running {
		meet := slices.ContainsFunc(r.services, func(s *service) bool { return slices.Contains(other.services, s) })
		if other != r && meet && other.mayWrite() {
			r.fail(ruleOneWriter, "%s and %s", r.holder.ID, other.holder.ID)
		}
	}
	if r.displaced {
		r.fail(ruleRevived, "%s", r.holder.ID)
	}
	return true
}

func (r *run) finish() (displaced bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.running, r.holder.ID)
	return r.displaced
}

// plainTerraform is Terraform with its own locking, on a network that never fails it.
func (r *run) plainTerraform() {
	for range 20 {
		var held []*service
		for _, s := range r.services {
			_, err := s.Swap(context.Background(), "", plainLock(r.holder.ID, "plain"))
			if err != nil {
				break
			}
			held = append(held, s)
		}
		locked := len(held) == len(r.services)
		if locked {
			r.begin(nil)
			r.write()
			time.Sleep(upTo(r.random, 3*time.Second))
			r.write()
			r.finish()
		}
		for _, s := range held {
			if s.heldBy() == r.holder.ID {
				s.unlock()
			}
		}
		if locked {
			return
		}
		time.Sleep(upTo(r.random, 500*time.Millisecond))
	}
}

// visit is a run that tries once, and has next to nothing to do.
func (r *run) visit() {
	session, err := r.newLock().Take(context.Background(), r.holder)
	if err == nil {
		r.runs.Add(1)
		r.begin(session)
		r.write()
		time.Sleep(upTo(r.random, pick(r.random, 100*time.Millisecond, 2*time.Second)))
		r.write()
		r.release(r.finish())
	}
}

func (r *run) underLockd() {
	store := r.random.IntN(3)
	if store < len(r.daemons) {
		token := r.leases[store].Add(1)
		r.daemon = &r.daemons[store]
		r.holder.Daemon = r.daemon
		r.holder.Lease = leaser.LeaseID{Store: strconv.Itoa(store), Name: "name", ID: fmt.Sprint(token), Token: token}
	}
	session := r.wait()
	if session == nil {
		r.endLease(lease.EndReleased)
		return
	}
	r.runs.Add(1)
	r.mu.Lock()
	r.applies[r.holder.ID] = r.holder.Operation == lease.OperationApply
	r.mu.Unlock()
	r.begin(session)
	r.work()
	displaced := r.finish()
	switch r.random.IntN(8) {
	case 0: // the machine is lost
		r.killProcess()
	case 1:
		r.killProcess()
		r.endLease(lease.EndCrashed)
	default:
		r.release(displaced)
	}
}

func (r *run) wait() leaser.Session {
	lock := r.newLock()
	for range 12 {
		ctx, cancel := context.WithTimeout(context.Background(), pick(r.random, time.Second, time.Minute, time.Minute))
		session, err := lock.Take(ctx, r.holder)
		cancel()
		if err == nil {
			return session
		}
		time.Sleep(upTo(r.random, 1500*time.Millisecond))
	}
	return nil
}

func (r *run) work() {
	end := time.Now().Add(upTo(r.random, pick(r.random, 100*time.Millisecond, r.holder.TTL, 4*r.holder.TTL)))
	paused := false
	for patience := 300; patience > 0; patience-- {
		allowed := r.write()
		if allowed && paused {
			r.safeAgain.Add(1)
		}
		paused = !allowed
		if r.session.Status().Lost != nil {
			r.lost.Add(1)
			return
		}
		if time.Now().After(end) && (allowed || r.random.IntN(200) == 0) {
			return
		}
		switch r.random.IntN(300) {
		case 0:
			r.resume()
		case 1:
			r.endLease(pick(r.random, lease.EndExpired, lease.EndRevoked, lease.EndTimedOut)) // and the run goes on
		}
		time.Sleep(upTo(r.random, 200*time.Millisecond))
	}
}

// killProcess kills the session's process. Its goroutines are then only wound up: nothing that they send leaves the
// machine.
func (r *run) killProcess() {
	r.machine.kill()
	session := r.session
	r.requests.Go(func() {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
		defer cancel()
		for _, s := range partsOf(session) {
			s.stop()
			select {
			case <-s.stopped:
			case <-ctx.Done():
			}
		}
	})
}

func partsOf(s leaser.Session) multiSession {
	one, isOne := s.(*session)
	if isOne {
		return multiSession{one}
	}
	return s.(multiSession)
}

func (r *run) resume() {
	r.resumed.Add(1)
	r.killProcess()
	r.machine = r.newMachine(r.random)
	session := r.newLock().Resume(r.holder, r.session.Status().Saved)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.session = session
}

func (r *run) release(displaced bool) {
	patience := pick(r.random, time.Second, 30*time.Second, 30*time.Second)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r.machine.mu.Lock()
	r.machine.diesDeleting, r.machine.died = r.random.IntN(6) == 0, cancel
	r.machine.mu.Unlock()
	err := r.session.Release(ctx, leaser.Ending{Applied: r.holder.Operation == lease.OperationApply})
	if displaced && err == nil {
		r.mu.Lock()
		r.fail(ruleTold, "%s", r.holder.ID)
		r.mu.Unlock()
	}
	killed := r.machine.isDead()
	r.killProcess()
	switch {
	case killed && r.random.IntN(2) == 0:
		r.resume()
		r.release(false)
	case killed, errors.Is(err, leaser.ErrLost):
		r.endLease(lease.EndCrashed)
	default:
		r.mu.Lock()
		r.applies[r.holder.ID] = r.applies[r.holder.ID] && r.daemon == nil // the daemon knows that it ended well
		r.mu.Unlock()
		r.endLease(lease.EndReleased)
	}
}

func (r *run) endLease(end lease.End) {
	if r.daemon != nil {
		r.daemon.end(r.holder.Lease.ID, end)
	}
}
