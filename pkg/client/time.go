package client

import (
	"context"
	"time"
)

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// startAfter runs work in the background after d, so that a short call or lease costs no goroutine.
// stop cancels work that has not begun, and otherwise waits for it.
func startAfter(d time.Duration, work func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(done)
		work()
	})
	return func() {
		cancelled := timer.Stop()
		if !cancelled {
			<-done
		}
	}
}
