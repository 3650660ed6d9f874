package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

type renewal struct {
	sent   time.Time
	daemon int64
	lease  lease.Lease
	err    error
}

// beat renews every TTL/2. Until a renewal succeeds it sends more, to each daemon in turn, without waiting for the
// earlier ones: a call that hangs costs no time, and a slow one still counts. It goes on after the lease is
// given up for lost, since a run that is stopping should keep its lease if it can.
func (l *Lease) beat(renewed time.Time) {
	ttl := time.Duration(l.TTL)
	retries := l.renewalBackoff()
	next, lost := time.NewTimer(time.Until(renewed.Add(ttl/2))), time.NewTimer(time.Until(renewed.Add(ttl/10*9)))
	defer next.Stop()
	defer lost.Stop()
	answers, daemon, failure := make(chan renewal), int64(-1), errors.New("no answer")
	for {
		select {
		case <-l.beating.Done():
			return
		case <-lost.C:
			l.held.cancel(fmt.Errorf("%w: %v", ErrUnrenewed, failure)) //nolint:errorlint // only the sentinel is for callers
		case <-l.renewNow:
			next.Reset(0)
		case <-next.C:
			if daemon++; daemon == 0 {
				daemon = l.client.current.Load()
			}
			target := daemon % int64(len(l.client.addrs))
			l.background.Go(func() { l.renew(target, answers) })
			next.Reset(min(retries.after(failure), retries.longest))
		case answer := <-answers:
			if _, gone := errors.AsType[*lease.GoneError](answer.err); gone {
				l.beating.cancel(answer.err)
			} else if answer.err != nil {
				failure = answer.err
			} else if answer.sent.After(renewed) {
				renewed, daemon, failure = answer.sent, -1, errors.New("no answer")
				retries = l.renewalBackoff()
				l.client.current.Store(answer.daemon)
				l.learn(answer.lease)
				next.Reset(time.Until(renewed.Add(ttl / 2)))
				lost.Reset(time.Until(renewed.Add(ttl / 10 * 9)))
			}
		}
	}
}

// renewalBackoff leaves at least eight tries before the lease is given up, whatever pause a daemon asks for.
func (l *Lease) renewalBackoff() backoff {
	ttl := time.Duration(l.TTL)
	return backoff{step: min(ttl/30, time.Second), longest: min(ttl/20, 5*time.Second), daemons: len(l.client.addrs)}
}

func (l *Lease) renew(daemon int64, answers chan<- renewal) {
	ctx, cancel := context.WithTimeout(l.beating, time.Duration(l.TTL)/2)
	defer cancel()
	renew := on(http.MethodPut, "locks", l.Name)
	renew.secret = l.Secret
	answer := renewal{sent: time.Now(), daemon: daemon}
	answer.err = l.client.send(ctx, l.client.addrs[daemon], renew, into(&answer.lease))
	select {
	case answers <- answer:
	case <-l.beating.Done():
	}
}

const (
	// listenPause spares a short lease a second connection, and a busy name a stream of calls.
	listenPause = 100 * time.Millisecond
	listenRound = 25 * time.Second
)

// listen hears of a stop or a revocation at once, instead of at the next renewal.
func (l *Lease) listen() {
	var revision uint64
	fresh := backoff{step: 5 * listenPause, longest: 40 * listenPause, daemons: len(l.client.addrs)}
	retries := fresh
	for wait := time.Duration(0); l.beating.Err() == nil; pause(l.beating, wait) {
		show := on(http.MethodGet, "locks", l.Name)
		show.secret, show.blocks = l.Secret, listenRound
		show.query = url.Values{"wait": {listenRound.String()}, "revision": {strconv.FormatUint(revision, 10)}}
		var status lease.Status
		err := l.client.once(l.beating, show, into(&status))
		if _, gone := errors.AsType[*lease.GoneError](err); err != nil && !gone {
			wait = retries.after(err)
			continue
		}
		revision, wait, retries = status.Revision, listenPause, fresh
		if i := slices.IndexFunc(status.Holders, func(h lease.Lease) bool { return h.ID == l.ID }); i >= 0 {
			l.learn(status.Holders[i])
			continue
		}
		// The answer to a renewal says why it is gone.
		select {
		case l.renewNow <- struct{}{}:
		default:
		}
	}
}
