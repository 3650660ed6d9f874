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

// backoff spaces out the tries of one call, so that clients which failed together do not come back together.
type backoff struct {
	step, longest time.Duration
	// daemons is how many there are to try, and failures how many tries have failed.
	daemons, failures int
}

func (c *Client) newBackoff() backoff {
	return backoff{step: firstPause, longest: longestPause, daemons: len(c.addrs)}
}

// after returns the pause that follows a failure. It grows, and heeds Retry-After, only once every daemon has had a
// try: the next one may be well.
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

// retryAfter returns the pause that an answer asks for, but no longer than a call is repeated for.
func retryAfter(response *http.Response) time.Duration {
	header := response.Header.Get("Retry-After")
	seconds, err := strconv.ParseUint(header, 10, 32)
	if err == nil {
		return min(time.Duration(seconds)*time.Second, patience)
	}
	// A date is compared with the server's own clock.
	until, untilErr := http.ParseTime(header)
	now, nowErr := http.ParseTime(response.Header.Get("Date"))
	if untilErr != nil || nowErr != nil {
		return 0
	}
	return min(max(0, until.Sub(now)), patience)
}
