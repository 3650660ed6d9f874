package client

import (
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const failurePoll = time.Second

// WatchStateFailures tells why a daemon has failed a call that Terraform made with this lease's secret, such as a
// write to a full store. Terraform retries those in silence. It tells each cause once, about a second after the
// failure, and returns when ctx ends or the lease is released or gone.
func (l *Lease) WatchStateFailures(ctx context.Context, tell func(detail string)) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.beating, cancel)()
	var telling sync.Mutex
	told := map[string]bool{"": true}
	var watchers sync.WaitGroup
	// Only the daemon that Terraform called knows.
	for _, addr := range l.client.addrs {
		watchers.Go(func() {
			l.pollFailures(ctx, addr, func(detail string) {
				telling.Lock()
				defer telling.Unlock()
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
	ask := on(http.MethodGet, "failure", l.Name)
	ask.secret = l.Secret
	for pause(ctx, failurePoll) {
		var last struct {
			Detail string `json:"detail"`
		}
		err := l.client.send(ctx, addr, ask, into(&last))
		_, unknownRoute := errors.AsType[*lease.InvalidError](err)
		if unknownRoute {
			return // the daemon is older than this client
		}
		found(last.Detail)
	}
}
