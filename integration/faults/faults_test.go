// Package faults_test runs real daemons and stores through crashes, pauses and broken links, and checks what
// their clients saw. See docs/internals/faults.md.
package faults_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/integration/internal/rig"
)

var (
	soak     = flag.Duration("soak", 0, "cause faults for this long, and not for one round")
	seedFlag = flag.Uint64("seed", 0, "the seed of the faults and the clients (default 1, or a random one with -soak)")
)

func TestFaults(t *testing.T) {
	t.Parallel()
	kinds, seed := []cluster.Kind{embedded, cluster.Etcd, cluster.Consul}, cmp.Or(*seedFlag, 1)
	if *soak > 0 {
		kinds, seed = append(kinds, cluster.CurrentEtcd), cmp.Or(*seedFlag, rand.Uint64())
	}
	// The stores run together whatever -parallel says: a soak takes as long as it was told to.
	var stores sync.WaitGroup
	for _, kind := range kinds {
		stores.Go(func() {
			t.Run(string(kind), func(t *testing.T) {
				t.Logf("-seed %d", seed)
				err := simulate(t, startFleet(t, kind, rig.Binary(t)), seed, *soak)
				if err != nil {
					t.Error(err)
				}
			})
		})
	}
	stores.Wait()
}

// simulation is one run of clients and faults against a fleet.
type simulation struct {
	*fleet
	t *testing.T
	// ctx ends with the first violation as its cause, and faultPhase also when the faults are over.
	ctx, faultPhase context.Context
	addrs           []string
	liveRuns        []*liveRun
	tally           tally
	// outageBegan is nil between outages.
	// excusedAt is the last time at which a live holder had cause to lose its lease.
	outageBegan, excusedAt atomic.Pointer[time.Time]
}

var errUnexercised = errors.New("the run proves too little")

// simulate causes every fault at least once and goes on for length. It returns the first violation.
func simulate(t *testing.T, f *fleet, seed uint64, length time.Duration) error {
	ctx, fail := context.WithCancelCause(t.Context())
	faultPhase, endFaults := context.WithCancel(ctx)
	s := &simulation{
		fleet:      f,
		t:          t,
		ctx:        ctx,
		faultPhase: faultPhase,
		addrs:      f.addrs(),
		tally:      tally{counts: map[string]int{}},
	}
	var clients sync.WaitGroup
	defer clients.Wait()
	defer fail(nil)
	start := func(client func() error) {
		clients.Go(func() {
			err := client()
			if err != nil {
				fail(err)
			}
		})
	}

	clients.Go(s.watchForOverload)
	random := rand.New(rand.NewPCG(seed, 0))
	for i := range liveRunCount {
		k := &liveRun{simulation: s, name: fmt.Sprint("keeper/", i), addrs: rotated(s.addrs, i)}
		s.liveRuns = append(s.liveRuns, k)
		start(func() error { return k.keep(time.Now().Add(time.Duration(i) * liveRunTTL / 2 / liveRunCount)) })
	}
	scenarios := []func(*workload){
		contention,
		contention,
		contention,
		writeAfterTakeover,
		writeAfterTakeover,
		writeAfterExpiry,
	}
	for table, scenario := range scenarios {
		random := forkRandom(random)
		start(func() (err error) {
			for n := 0; err == nil && faultPhase.Err() == nil; n++ {
				err = s.runWorkload(fmt.Sprintf("table%d/game%d", table, n), forkRandom(random), scenario)
			}
			return err
		})
	}
	needed := slices.Clone(neededDuringFaults)
	armTraps := func(armed *atomic.Pointer[trap], traps []trap) {
		random := forkRandom(random)
		clients.Go(func() { s.setTraps(armed, traps, random) })
		for _, t := range traps {
			needed = append(needed, t.name)
		}
	}
	armTraps(&f.frontTrap, frontTraps)
	if f.cluster != nil {
		armTraps(&f.backTrap, backTraps)
	}

	needed = s.causeOutages(random, time.Now().Add(length), needed)
	endFaults()
	clients.Wait()
	t.Log(&s.tally)
	missing := s.tally.missing(append(needed, neededInAll...))
	if ctx.Err() == nil && len(missing) > 0 {
		return fmt.Errorf("%w: it had no %q", errUnexercised, missing)
	}
	return context.Cause(ctx)
}

// shortestFaultPhase lets every live run renew twice.
const shortestFaultPhase = liveRunTTL * 3 / 2

// causeOutages causes rounds of outages until a time, or for longer if something needed is missing.
// It adds them to needed.
func (s *simulation) causeOutages(random *rand.Rand, until time.Time, needed []string) []string {
	outages, began := s.outages(), time.Now()
	for _, o := range outages {
		needed = append(needed, o.name)
	}
	for {
		random.Shuffle(len(outages), func(i, j int) { outages[i], outages[j] = outages[j], outages[i] })
		for _, o := range outages {
			overtime := min(time.Since(until), time.Since(began)-shortestFaultPhase)
			if s.ctx.Err() != nil || overtime > 2*rig.Patience || overtime > 0 && len(s.tally.missing(needed)) == 0 {
				return needed
			}
			s.causeOutage(o, random)
		}
	}
}

// forkRandom returns a generator for another goroutine, whose numbers do not depend on how the two are scheduled.
func forkRandom(random *rand.Rand) *rand.Rand {
	return rand.New(rand.NewPCG(random.Uint64(), random.Uint64()))
}

func between(random *rand.Rand, least, most time.Duration) time.Duration {
	return least + time.Duration(random.Int64N(int64(most-least)))
}

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
