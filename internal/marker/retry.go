package marker

import (
	"context"
	"time"
)

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-timer.C:
		return nil
	}
}

// backoff is the pause after so many failures in a row.
func backoff(failures int) time.Duration {
	return min(50*time.Millisecond<<min(failures, 8), 2*time.Second)
}

// minRetry is the shortest wait between reads while the service's clock, which has whole seconds, has yet to tick.
const minRetry = 200 * time.Millisecond
