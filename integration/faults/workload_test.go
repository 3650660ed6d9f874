package faults_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/lockd/lockd/integration/internal/rig"
)

// workload is a few workers on a name that nobody else uses. It is short enough that lockd keeps all of its versions
// and spent secrets, and that porcupine checks it in a moment.
type workload struct {
	*simulation
	name    string
	random  *rand.Rand
	ctx     context.Context
	abort   context.CancelCauseFunc
	workers sync.WaitGroup
	history history
	writes  sync.Map // of sentWrite, by digest
}

const turnsPerWorker = 4

var errStuck = errors.New("the game never ended")

// runWorkload lets scenario start the workers, and checks what they saw.
func (s *simulation) runWorkload(name string, random *rand.Rand, scenario func(*workload)) error {
	g := &workload{simulation: s, name: name, random: random}
	ctx, cancel := context.WithTimeoutCause(s.ctx, 4*rig.Patience, errStuck)
	defer cancel()
	g.ctx, g.abort = context.WithCancelCause(ctx)
	defer g.abort(nil)
	scenario(g)
	g.workers.Wait()
	g.join("auditor", func(p *worker) {
		p.holds(heldLease{})
		p.read()
		p.audit()
	})
	g.workers.Wait()
	err := context.Cause(g.ctx)
	if err == nil {
		err = g.history.check()
	}
	if err != nil {
		return fmt.Errorf("on %s: %w", name, err)
	}
	return nil
}

func (g *workload) join(id string, act func(*worker)) {
	p := &worker{workload: g, id: id, random: forkRandom(g.random)}
	g.workers.Go(func() { act(p) })
}

// contention is workers who compete for the name.
func contention(g *workload) {
	for _, id := range []string{"a", "b", "c", "d"} {
		g.join(id, func(p *worker) {
			for range turnsPerWorker {
				p.takeTurn()
			}
		})
	}
}

func (p *worker) takeTurn() {
	p.think()
	if p.chance(10) {
		p.write(heldLease{}) // as with -lock=false
	}
	shared := p.chance(40)
	l, ok := p.acquire(shared, false)
	if !ok {
		return
	}
	p.read()
	p.think()
	if p.chance(50) {
		p.renew(&l)
	}
	if !shared || p.chance(15) {
		p.write(l)
	}
	p.holds(l)
	p.release(l)
}

// writeAfterTakeover is a holder that goes silent, and writes after a waiter has taken over.
func writeAfterTakeover(g *workload) {
	silent, succeeded := make(chan struct{}), make(chan struct{})
	g.join("sleeper", func(p *worker) {
		l, _ := p.acquire(false, true)
		p.write(l)
		close(silent)
		p.pause(time.Until(l.renewed.Add(l.ttl + between(p.random, 0, time.Second/2))))
		p.write(l) // a race with the expiry and the successor
		p.await(succeeded)
		p.think()
		accepted := p.write(l)
		if !accepted {
			p.tally.add(fencedWrite)
		}
		p.renew(&l)
		p.release(l)
	})
	g.join("heir", func(p *worker) {
		p.await(silent)
		l, _ := p.acquire(false, true)
		close(succeeded)
		p.read()
		p.write(l)
		p.think()
		p.release(l)
	})
	g.join("rival", func(p *worker) {
		p.await(silent)
		l, _ := p.acquire(p.chance(50), true)
		p.write(l)
		p.release(l)
	})
}

// writeAfterExpiry is a holder that goes silent with nobody waiting. Its late write counts until another has written.
func writeAfterExpiry(g *workload) {
	g.join("sleeper", func(p *worker) {
		l, _ := p.acquire(false, true)
		for p.holds(l) {
			p.pause(l.ttl / 10)
		}
		accepted := p.write(l)
		if accepted {
			p.tally.add(lateWrite)
		}
		p.write(heldLease{})
		p.write(l)
		p.release(l)
	})
}

func (p *worker) await(signal <-chan struct{}) {
	select {
	case <-signal:
	case <-p.ctx.Done():
		p.quit(context.Cause(p.ctx))
	}
}
