package remote

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Watch runs watch, which reads from e, and beside it a health check once in every interval. A watch on an endpoint
// that hangs or is cut off looks just like one on a quiet store, so it is ended when a check fails or takes too long.
func (p *Pool[E]) Watch(
	ctx context.Context, e E, interval time.Duration, check, watch func(context.Context) error,
) error {
	var checker sync.WaitGroup
	defer checker.Wait()
	ctx, cancel := p.untilClosed(ctx)
	fail := func(err error) {
		if ctx.Err() == nil {
			p.reportFailure(e)
		}
		cancel(fmt.Errorf("watching %v: %w", e, err))
	}
	checker.Go(func() {
		ticks := time.Tick(interval)
		for {
			_, err := attempt(ctx, attemptTimeout, e, func(ctx context.Context, _ E) (struct{}, error) {
				return struct{}{}, check(ctx)
			})
			if err != nil {
				fail(err)
				return
			}
			select {
			case <-ticks:
			case <-ctx.Done():
				return
			}
		}
	})
	err := watch(ctx)
	fail(err)
	return context.Cause(ctx)
}

// Sleep waits for d, or returns why ctx ended first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
