package run

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/process"
)

// innerWatch ends the lock of a Terraform that died inside the run, where the daemon cannot see that itself.
// Otherwise a script's next Terraform would be locked out by its own run.
type innerWatch struct {
	id string
	// suspects is every Terraform that was alive when the lock was first seen. One of them took it.
	suspects []process.ID
}

func (s *supervisor) watchInner() {
	if s.StateURL == "" {
		return
	}
	switch inner := s.lease.Current().Inner; {
	case inner == nil || inner.Watched || s.Joined:
		s.inner = innerWatch{}
	case inner.ID != s.inner.id:
		t, _ := s.census.take() // with no suspects, the lock lasts as long as the run
		s.inner = innerWatch{inner.ID, ids(t.all().where(func(n *node) bool { return process.IsTerraform(n.Program()) }))}
	case len(s.inner.suspects) > 0 && !slices.ContainsFunc(s.inner.suspects, process.ID.Alive):
		s.inner.suspects = nil
		go forceUnlock(s.lease.Held(), s.client.Transport(), s.StateURL, s.Secret, inner.ID)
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
		if response, err := transport.RoundTrip(r); err == nil {
			if response.Body.Close(); response.StatusCode < http.StatusInternalServerError {
				return
			}
		}
		select {
		case <-ctx.Done():
		case <-time.After(time.Second):
		}
	}
}
