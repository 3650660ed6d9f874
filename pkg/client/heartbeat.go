package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// renewalDue is when a lease that was renewed at that time is to be renewed again.
func renewalDue(renewed time.Time, ttl time.Duration) time.Time { return renewed.Add(ttl / 2) }

// givenUpAt is when the holder takes such a lease for lost, shortly before the daemon may pass it on.
func givenUpAt(renewed time.Time, ttl time.Duration) time.Time { return renewed.Add(ttl / 10 * 9) }

// renewal is the result of one call to renew.
type renewal struct {
	sent time.Time
	// daemon is the index of the daemon that was called.
	daemon int64
	lease  lease.Lease
	err    error
}

var errNoAnswer = errors.New("no answer")

// heartbeat renews the lease every TTL/2. Until a renewal succeeds it sends more, to each daemon in turn, without
// waiting for the earlier ones: a call that hangs costs no time, and a slow one still counts. It goes on after the
// lease is given up for lost, since a run that is stopping should keep its lease if it can.
func (l *Lease) heartbeat(renewed time.Time) {
	ttl := time.Duration(l.TTL)
	next := time.NewTimer(time.Until(renewalDue(renewed, ttl)))
	defer next.Stop()
	lost := time.NewTimer(time.Until(givenUpAt(renewed, ttl)))
	defer lost.Stop()
	results := make(chan renewal)

	// These start afresh after every renewal that succeeds.
	pauses := l.renewalBackoff()
	failure := errNoAnswer
	retrying := false
	var daemon int64

	for {
		select {
		case <-l.renewing.Done():
			return
		case <-lost.C:
			l.held.cancel(fmt.Errorf("%w: %v", ErrUnrenewed, failure)) //nolint:errorlint // hides failure's type
		case <-l.renewNow:
			next.Reset(0)
		case <-next.C:
			if retrying {
				daemon = (daemon + 1) % int64(len(l.client.addrs))
			} else {
				daemon = l.client.current.Load()
			}
			retrying = true
			target := daemon
			l.background.Go(func() { l.renew(target, results) })
			next.Reset(min(pauses.after(failure), pauses.longest))
		case result := <-results:
			switch {
			case isGone(result.err):
				l.renewing.cancel(result.err)
			case result.err != nil:
				failure = result.err
			case result.sent.After(renewed): // or else a later renewal has overtaken this one
				// The daemon started the TTL after the call was sent, so counting from then is safe.
				renewed = result.sent
				pauses = l.renewalBackoff()
				failure = errNoAnswer
				retrying = false
				l.client.current.Store(result.daemon)
				l.update(result.lease)
				next.Reset(time.Until(renewalDue(renewed, ttl)))
				lost.Reset(time.Until(givenUpAt(renewed, ttl)))
			}
		}
	}
}

// renewalBackoff leaves at least eight tries before the lease is given up, whatever pause a daemon asks for.
func (l *Lease) renewalBackoff() backoff {
	ttl := time.Duration(l.TTL)
	return backoff{step: min(ttl/30, time.Second), longest: min(ttl/20, 5*time.Second), daemons: len(l.client.addrs)}
}

func (l *Lease) renew(daemon int64, results chan<- renewal) {
	ctx, cancel := context.WithTimeout(l.renewing, time.Duration(l.TTL)/2)
	defer cancel()
	result := renewal{sent: time.Now(), daemon: daemon}
	result.err = l.client.send(ctx, l.client.addrs[daemon], l.call(http.MethodPut, "locks"), decodeInto(&result.lease))
	select {
	case results <- result:
	case <-l.renewing.Done():
	}
}
