package client

import (
	"errors"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"
)

const (
	firstPause = 100 * time.Millisecond
	// longestPause is well within the seconds for which a waiter keeps its place while its daemon is away.
	longestPause = time.Second
)

// backoff spaces out the tries of one call, with jitter, so that clients which failed together do not retry together.
type backoff struct {
	// step is the next pause before jitter. It doubles up to longest.
	step, longest time.Duration
	// daemons is how many there are to try, and failures how many tries have failed.
	daemons, failures int
}

func (c *Client) newBackoff() backoff {
	return backoff{step: firstPause, longest: longestPause, daemons: len(c.addrs)}
}

// after counts a failure, and returns the pause that follows it. The pause grows, and heeds Retry-After, only once
// every daemon has had a try, since the next one may be healthy.
func (b *backoff) after(err error) time.Duration {
	wait := b.step - rand.N(b.step/2+1)
	b.failures++
	if b.failures%b.daemons != 0 {
		return wait
	}
	b.step = min(2*b.step, b.longest)
	o, _ := errors.AsType[outage](err)
	return max(wait, o.retryAfter+rand.N(o.retryAfter/2+1))
}

// retryAfter returns the pause that a response asks for, but at most [retryFor].
func retryAfter(response *http.Response) time.Duration {
	header := response.Header.Get("Retry-After")
	seconds, err := strconv.ParseUint(header, 10, 32)
	if err == nil {
		return min(time.Duration(seconds)*time.Second, retryFor)
	}
	// A date is compared with the server's own clock.
	until, untilErr := http.ParseTime(header)
	now, nowErr := http.ParseTime(response.Header.Get("Date"))
	if untilErr != nil || nowErr != nil {
		return 0
	}
	return min(max(0, until.Sub(now)), retryFor)
}
