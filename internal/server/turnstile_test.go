package server

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
)

func TestACrowdAtATurnstileDoesNotStandBeforeOtherWork(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const crowd, rounds = 2000, 5
	var (
		lanes        lanes
		came, passed atomic.Int64
		all          sync.WaitGroup
	)
	for range crowd {
		all.Go(func() {
			came.Add(1)
			lanes.denials.pass()
			passed.Add(1)
		})
	}
	for came.Load() < crowd {
		runtime.Gosched()
	}
	for range rounds {
		lanes.transfers.pass()
	}
	if ahead := passed.Load(); ahead > crowd/4 {
		t.Errorf("%d of %d went ahead", ahead, crowd)
	}
	all.Wait()
}
