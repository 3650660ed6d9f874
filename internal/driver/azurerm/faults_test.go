package azurerm

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/lockd/lockd/internal/leaser"
)

// dice is a seeded source that goroutines can share.
type dice struct {
	mu     sync.Mutex
	source *rand.Rand
}

func (d *dice) below(n int) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.IntN(n)
}

func (d *dice) within(limit time.Duration) time.Duration { return time.Duration(d.below(int(limit))) }

func (d *dice) fate() (late time.Duration, unanswered bool) {
	switch d.below(20) {
	case 0:
		return -1, true
	case 1:
		return 0, true
	case 2:
		return d.within(time.Minute), true
	}
	return d.within(300 * time.Millisecond), false
}

// Runs and plain tools race for one blob, while calls are lost or land late. Each [route] checks that its run takes no
// lease and touches no other's.
func TestRacesOnABadNetwork(t *testing.T) {
	for seed := range uint64(100) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			onModel(t, func(t *testing.T, m *model) {
				d := &dice{source: rand.New(rand.NewPCG(seed, 0))}
				var all sync.WaitGroup
				for i := range 8 {
					r := m.newRun(fmt.Sprint("run ", i))
					r.route.fate, r.route.pending = d.fate, &all
					all.Go(func() { r.play(d) })
				}
				all.Wait()
				time.Sleep(minTTL)
				if m.properties().locked() {
					t.Errorf("a TTL after every run has ended or died, the blob is still leased to %s", m.leaseID)
				}
			})
		})
	}
}

func (r *run) play(d *dice) {
	t := r.tool.t
	time.Sleep(d.within(time.Minute))
	wrapped := d.below(4) > 0
	for wrapped {
		err := r.take()
		_, isBusy := errors.AsType[*leaser.Busy](err)
		if !isBusy {
			wrapped = err == nil
			break
		}
		time.Sleep(waiterInterval)
	}
	for r.tool.lock() != nil {
		time.Sleep(d.within(2 * time.Second))
	}
	time.Sleep(d.within([]time.Duration{time.Second, time.Minute}[d.below(2)]))
	for wrapped && r.isPaused() {
		time.Sleep(searchInterval)
	}
	saveErr := r.tool.save()
	switch {
	case wrapped && r.session.Status().Lost != nil:
		if saveErr == nil {
			t.Errorf("%s is said to have lost a lease that it still has", r.holder.ID)
		}
	case saveErr != nil:
		t.Errorf("%s was neither paused nor told of a loss, and its write was refused", r.holder.ID)
	case wrapped && d.below(4) == 0 && r.tool.properties().finite:
		r.die()
		return
	case !wrapped || d.below(4) > 0:
		err := r.tool.unlock()
		if err != nil {
			t.Errorf("%s cannot unlock: %v", r.holder.ID, err)
		}
	}
	if wrapped {
		_ = r.release(leaser.Ending{}) // the test's end checks that the blob is free
	}
}

func (r *run) isPaused() bool {
	status := r.session.Status()
	return status.Lost == nil && !status.SafeUntil.IsZero() && !status.SafeUntil.After(time.Now())
}
