package server

import (
	"runtime"
	"sync"
)

// throttle lets one goroutine through for each round of Go's run queue. While the processors are busy, ordinary work
// waits here and the run queue stays short. Go has no priorities, so this is how renewals, releases and probes, which
// pass no throttle, get ahead.
type throttle struct{ mu sync.Mutex }

func (t *throttle) wait() {
	t.mu.Lock()
	defer t.mu.Unlock()
	runtime.Gosched()
}

// throttles has one throttle for each kind of work, so that a flood of denials does not delay users' calls, and a
// flood of calls does not delay the next piece of a state.
type throttles struct{ denials, calls, transfers throttle }
