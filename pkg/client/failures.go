package client

import (
	"context"
	"net/http"
	"sync"
	"time"
)

const failurePoll = time.Second

// WatchStateFailures tells why a daemon has failed a call that Terraform made with this lease's secret, such as a
// write to a full store. Terraform retries those in silence. It tells each cause once, about a second after the
// failure, and returns when ctx ends or the lease is released or gone.
func (l *Lease) WatchStateFailures(ctx context.Context, tell func(detail string)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stop := context.AfterFunc(l.renewing, cancel)
	defer stop()
	var mu sync.Mutex
	told := map[string]bool{"": true}
	var watchers sync.WaitGroup
	// Only the daemon that Terraform called knows of a failure, so each is asked.
	for _, addr := range l.client.addrs {
		watchers.Go(func() {
			l.pollFailures(ctx, addr, func(detail string) {
				mu.Lock()
				defer mu.Unlock()
				if !told[detail] {
					told[detail] = true
					tell(detail)
				}
			})
		})
	}
	watchers.Wait()
}

func (l *Lease) pollFailures(ctx context.Context, addr string, found func(detail string)) {
	ask := l.call(http.MethodGet, "failure")
	for {
		pause(ctx, failurePoll)
		if ctx.Err() != nil {
			return
		}
		var last struct {
			Detail string `json:"detail"`
		}
		err := l.client.send(ctx, addr, ask, decodeInto(&last))
		if isInvalid(err) {
			return // the daemon is too old to have this route
		}
		found(last.Detail)
	}
}
