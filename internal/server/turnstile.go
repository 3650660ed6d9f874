package server

import (
	"runtime"
	"sync"
)

// turnstile lets one goroutine through for each round of Go's run queue. While the processors are busy, work waits
// here and that queue stays short, which is the only way to give renewals, releases and probes priority.
type turnstile struct{ mu sync.Mutex }

func (t *turnstile) pass() {
	t.mu.Lock()
	defer t.mu.Unlock()
	runtime.Gosched()
}

// lanes keeps kinds of work apart, so that no flood of strangers stands before a user's call, nor of calls before
// the next piece of a state.
type lanes struct{ denials, calls, transfers turnstile }
