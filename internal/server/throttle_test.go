package server

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestFloodAtOneThrottleDoesNotDelayAnother(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const crowd, rounds = 2000, 5
	var (
		throttles    throttles
		came, passed atomic.Int64
		all          sync.WaitGroup
	)
	for range crowd {
		all.Go(func() {
			came.Add(1)
			throttles.denials.wait()
			passed.Add(1)
		})
	}
	for came.Load() < crowd {
		runtime.Gosched()
	}
	for range rounds {
		throttles.transfers.wait()
	}
	ahead := passed.Load()
	if ahead > crowd/4 {
		t.Errorf("%d of %d went ahead", ahead, crowd)
	}
	all.Wait()
}
