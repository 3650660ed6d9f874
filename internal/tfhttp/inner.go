package tfhttp

import (
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/process"
	"github.com/lockd/lockd/pkg/client"
)

// InnerLockWatcher ends the lock of a Terraform that died inside a run, where the daemon cannot see that itself.
// Otherwise a script's next Terraform would be locked out by its own run. The zero value is ready.
type InnerLockWatcher struct {
	id string
	// candidates is every Terraform that was alive when the lock was first seen. One of them took it.
	candidates []process.ID
}

// Poll must be called regularly by an ancestor of all the run's processes. address is the state's.
func (w *InnerLockWatcher) Poll(c *client.Client, l *client.Lease, address string) {
	inner := l.Current().Inner
	switch {
	case inner == nil || inner.Watched:
		*w = InnerLockWatcher{}
	case inner.ID != w.id:
		*w = InnerLockWatcher{id: inner.ID}
		table, _ := process.List() // with no candidates, the lock lasts as long as the run
		for _, p := range table.Descendants(os.Getpid()) {
			if process.IsTerraform(p.Program()) {
				w.candidates = append(w.candidates, p.ID)
			}
		}
	case len(w.candidates) > 0 && !slices.ContainsFunc(w.candidates, process.ID.Alive):
		w.candidates = nil
		go forceUnlock(l.Held(), c.Transport(), address, l.Secret, inner.ID)
	}
}

// forceUnlock does nothing to a lock that has been released meanwhile.
func forceUnlock(ctx context.Context, transport http.RoundTripper, address, secret, id string) {
	for ctx.Err() == nil {
		r, err := http.NewRequestWithContext(ctx, "UNLOCK", address, strings.NewReader(`{"ID":"`+id+`"}`))
		if err != nil {
			return
		}
		r.Header.Set("Lease-Secret", secret)
		response, err := transport.RoundTrip(r)
		if err == nil {
			response.Body.Close()
			if response.StatusCode < http.StatusInternalServerError {
				return
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
