package client

import (
	"context"
	"errors"
	"time"
)

const (
	// retryFor is how long a call is retried while a daemon fails, and retryUnsentFor while none even listens.
	retryFor       = 10 * time.Second
	retryUnsentFor = 2 * time.Second
	// retryUploadFor is how long an upload is retried while a daemon asks it to come back later.
	retryUploadFor = 4 * time.Minute
)

// outage is a failure that a later call, or another daemon, may not have. Only an outage is retried.
type outage struct {
	error
	// unsent is set if the call never left, as when nothing listens at the address.
	unsent bool
	// retryAfter is the pause that the response asked for, if any.
	retryAfter time.Duration
}

func unsent(err error) outage { return outage{error: err, unsent: true} }

func (o outage) Unwrap() error { return o.error }

func isOutage(err error) bool {
	_, ok := errors.AsType[outage](err)
	return ok
}

// fetch makes a call, with retries, and decodes its JSON response.
func fetch[T any](ctx context.Context, c *Client, request call) (value T, err error) {
	err = c.do(ctx, request, decodeInto(&value))
	return value, err
}

// do makes a call, and retries it through an outage until the time for that is up.
func (c *Client) do(ctx context.Context, request call, read responseReader) error {
	retries := c.newRetries()
	began := time.Now()
	for {
		err := c.tryOnce(ctx, request, read)
		o, failed := errors.AsType[outage](err)
		if !failed || request.noRetry && !o.unsent {
			return err
		}
		// A daemon that has no memory free for an upload asks it to come back later.
		queuesForMemory := request.upload != nil && o.retryAfter > 0 && time.Since(began) < retryUploadFor
		if !queuesForMemory {
			retries.record(o)
			if retries.exhausted() {
				return err
			}
		}
		pause(ctx, retries.after(o))
		if ctx.Err() != nil {
			return err
		}
	}
}

// tryOnce makes a call to the daemon in use. After an outage, the next daemon becomes the one in use.
func (c *Client) tryOnce(ctx context.Context, request call, read responseReader) error {
	index := c.current.Load()
	err := c.send(ctx, c.addrs[index], request, read)
	if isOutage(err) && !errors.Is(ctx.Err(), context.Canceled) {
		// Calls that fail together move on by one daemon, and not by one each.
		c.current.CompareAndSwap(index, (index+1)%int64(len(c.addrs)))
	}
	return err
}

// retries decides when to give up on a series of outages. Every daemon gets one try, however slow the others were.
type retries struct {
	backoff
	firstOutage    time.Time
	untriedDaemons int
	// limit is how long to retry, from the first outage.
	limit time.Duration
}

func (c *Client) newRetries() *retries {
	return &retries{backoff: c.newBackoff(), untriedDaemons: len(c.addrs), limit: retryUnsentFor}
}

func (r *retries) record(o outage) {
	if r.firstOutage.IsZero() {
		r.firstOutage = time.Now()
	}
	r.untriedDaemons--
	if !o.unsent {
		r.limit = retryFor
	}
}

func (r *retries) exhausted() bool {
	return r.untriedDaemons <= 0 && time.Since(r.firstOutage) >= r.limit
}
