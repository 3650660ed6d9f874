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

// game is a few players on a name that nobody else uses. It is short enough that lockd keeps all of its versions
// and spent secrets, and that porcupine checks it in a moment.
type game struct {
	*simulation
	name    string
	random  *rand.Rand
	ctx     context.Context
	callOff context.CancelCauseFunc
	players sync.WaitGroup
	history history
	writes  sync.Map // of sentWrite, by digest
}

const turnsPerPlayer = 4

var errStuck = errors.New("the game never ended")

// play lets cast bring on the players, and checks what they saw.
func (s *simulation) play(name string, random *rand.Rand, cast func(*game)) error {
	g := &game{simulation: s, name: name, random: random}
	ctx, cancel := context.WithTimeoutCause(s.ctx, 4*rig.Patience, errStuck)
	defer cancel()
	g.ctx, g.callOff = context.WithCancelCause(ctx)
	defer g.callOff(nil)
	cast(g)
	g.players.Wait()
	g.join("auditor", func(p *player) {
		p.holds(tenure{})
		p.read()
		p.audit()
	})
	g.players.Wait()
	err := context.Cause(g.ctx)
	if err == nil {
		err = g.history.check()
	}
	if err != nil {
		return fmt.Errorf("on %s: %w", name, err)
	}
	return nil
}

func (g *game) join(id string, act func(*player)) {
	p := &player{game: g, id: id, random: offshoot(g.random)}
	g.players.Go(func() { act(p) })
}

// crowd is players who compete for the name.
func crowd(g *game) {
	for _, id := range []string{"a", "b", "c", "d"} {
		g.join(id, func(p *player) {
			for range turnsPerPlayer {
				p.takeTurn()
			}
		})
	}
}

func (p *player) takeTurn() {
	if p.think(); p.chance(10) {
		p.write(tenure{}) // as with -lock=false
	}
	shared := p.chance(40)
	l, ok := p.acquire(shared, false)
	if !ok {
		return
	}
	p.read()
	if p.think(); p.chance(50) {
		p.renew(&l)
	}
	if !shared || p.chance(15) {
		p.write(l)
	}
	p.holds(l)
	p.release(l)
}

// overtaken is a holder that goes silent, and writes after a waiter has taken over.
func overtaken(g *game) {
	silent, succeeded := make(chan struct{}), make(chan struct{})
	g.join("sleeper", func(p *player) {
		l, _ := p.acquire(false, true)
		p.write(l)
		close(silent)
		p.pause(time.Until(l.renewed.Add(l.ttl + between(p.random, 0, time.Second/2))))
		p.write(l) // a race with the expiry and the successor
		p.await(succeeded)
		if p.think(); !p.write(l) {
			p.tally.add(fencedWrite)
		}
		p.renew(&l)
		p.release(l)
	})
	g.join("heir", func(p *player) {
		p.await(silent)
		l, _ := p.acquire(false, true)
		close(succeeded)
		p.read()
		p.write(l)
		p.think()
		p.release(l)
	})
	g.join("rival", func(p *player) {
		p.await(silent)
		l, _ := p.acquire(p.chance(50), true)
		p.write(l)
		p.release(l)
	})
}

// forgotten is a holder that goes silent with nobody waiting, so that its late write counts, until another's does.
func forgotten(g *game) {
	g.join("sleeper", func(p *player) {
		l, _ := p.acquire(false, true)
		for p.holds(l) {
			p.pause(l.ttl / 10)
		}
		if p.write(l) {
			p.tally.add(lateWrite)
		}
		p.write(tenure{})
		p.write(l)
		p.release(l)
	})
}

func (p *player) await(signal <-chan struct{}) {
	select {
	case <-signal:
	case <-p.ctx.Done():
		p.quit(context.Cause(p.ctx))
	}
}
