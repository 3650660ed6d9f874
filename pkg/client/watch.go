package client

import (
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	// watchPause comes before each long poll. It spares a short lease a second connection, and a name that changes
	// often a stream of calls.
	watchPause = 100 * time.Millisecond
	// watchWait is how long one long poll waits for a change.
	watchWait = 25 * time.Second
)

// watch long-polls the lease's name, to learn of a request to stop or a revocation at once, and not only at the next
// renewal.
func (l *Lease) watch() {
	initial := backoff{step: 5 * watchPause, longest: 40 * watchPause, daemons: len(l.client.addrs)}
	pauses := initial
	var revision uint64
	for l.renewing.Err() == nil {
		status, err := l.awaitChange(revision)
		if err != nil && !isGone(err) {
			pause(l.renewing, pauses.after(err))
			continue
		}
		pauses = initial
		revision = status.Revision
		i := slices.IndexFunc(status.Holders, func(h lease.Lease) bool { return h.ID == l.ID })
		if i >= 0 {
			l.update(status.Holders[i])
		} else {
			// The lease is gone. The response to a renewal will say why.
			select {
			case l.renewNow <- struct{}{}:
			default:
			}
		}
		pause(l.renewing, watchPause)
	}
}

func (l *Lease) awaitChange(revision uint64) (status lease.Status, err error) {
	show := l.call(http.MethodGet, "locks")
	show.query = url.Values{"wait": {watchWait.String()}, "revision": {strconv.FormatUint(revision, 10)}}
	show.extraTime = watchWait
	err = l.client.tryOnce(l.renewing, show, decodeInto(&status))
	return status, err
}
