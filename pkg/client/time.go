package client

import (
	"context"
	"time"
)

// pause reports whether d passed before ctx ended.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// startAfter runs work after d, so that what is over sooner costs no goroutine. stop waits for work, if it has begun.
func startAfter(d time.Duration, work func()) (stop func()) {
	done := make(chan struct{})
	timer := time.AfterFunc(d, func() {
		defer close(done)
		work()
	})
	return func() {
		if !timer.Stop() {
			<-done
		}
	}
}
