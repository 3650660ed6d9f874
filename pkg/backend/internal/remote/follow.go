package remote

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Follow runs watch, which is tied to e, and beside it check, once in every interval. A watch on an endpoint that
// hangs or is cut off looks just like one on a quiet store, so it is ended when check fails or takes too long.
func (p *Pool[E]) Follow(ctx context.Context, e E, interval time.Duration, check, watch func(context.Context) error) error {
	var checker sync.WaitGroup
	defer checker.Wait()
	ctx, cancel := p.bind(ctx)
	fail := func(err error) {
		if ctx.Err() == nil {
			p.distrust(e)
		}
		cancel(fmt.Errorf("watching %v: %w", e, err))
	}
	checker.Go(func() {
		for pace := time.Tick(interval); ; {
			_, err := within(ctx, attemptLimit, e, func(ctx context.Context, _ E) (struct{}, error) { return struct{}{}, check(ctx) })
			if err != nil {
				fail(err)
				return
			}
			select {
			case <-pace:
			case <-ctx.Done():
				return
			}
		}
	})
	fail(watch(ctx))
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
