package server

import (
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	// transferMemory is what all uploads of state may take together, and likewise all downloads.
	transferMemory = 64 << 20
	// transferWait is how long a transfer queues for its share of that.
	transferWait = 30 * time.Second
	// stallTimeout ends a transfer that makes no progress.
	stallTimeout = 2 * time.Minute

	// A transfer that moves fewer than minBytesPerSecond builds up a lag. While others queue, one whose lag is above
	// its limit is cut off. Downloads get longer, since Terraform retries an upload but fails on a broken download.
	minBytesPerSecond = 32 << 10
	maxUploadLag      = 2 * time.Second
	maxDownloadLag    = 10 * time.Second
	lagCheckInterval  = 250 * time.Millisecond
)

// transfers bounds the memory of the transfers in one direction. The newest in the queue goes first, so that a run
// does not wait behind a backlog of callers that have stalled.
type transfers struct {
	maxLag time.Duration

	mu     sync.Mutex
	active []*transfer
	queue  []*transfer
}

// deadlineSetter sets a read or a write deadline. Its error is ignored, since only a test's recorder has none.
type deadlineSetter func(time.Time) error

// transfer is one call's share of the memory.
type transfer struct {
	group *transfers
	// setDeadline is that of the connection, in the transfer's direction.
	setDeadline deadlineSetter
	// admitted is closed when a queued transfer gets its share.
	admitted chan struct{}

	mu  sync.Mutex
	lag time.Duration
	// blockedAt is zero unless the transfer is waiting for its caller.
	blockedAt time.Time
	cutOff    bool
}

var (
	errTransfersBusy = statusError{http.StatusTooManyRequests,
		"this daemon is moving as many states at once as its memory allows; try again"}
	errTransferSlow = statusError{http.StatusTooManyRequests,
		"the transfer was too slow while others were waiting, so it was cut off; try again"}
)

// beginTransfer waits until there is memory for a transfer that takes size bytes. The handler must call its end.
func (s *Server) beginTransfer(c *call, all *transfers, size int, setDeadline deadlineSetter) (*transfer, error) {
	t := &transfer{group: all, setDeadline: setDeadline, admitted: make(chan struct{})}
	started := all.startOrQueue(t, transferMemory/size)
	if started {
		return t, nil
	}
	giveUp := time.After(transferWait)
	check := time.Tick(lagCheckInterval)
	var err error
	for err == nil {
		select {
		case <-t.admitted:
			return t, nil
		case <-check:
			all.cutOffOneSlow()
		case <-giveUp:
			err = s.deny(c, "busy", errTransfersBusy)
		case <-s.serving.Done():
			err = lease.ErrShutdown
		case <-c.Context().Done():
			err = c.Context().Err()
		}
	}
	t.end()
	return nil, err
}

// startOrQueue starts t if fewer than limit transfers are active, and else puts it in the queue.
func (all *transfers) startOrQueue(t *transfer, limit int) (started bool) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if len(all.active) < limit {
		all.active = append(all.active, t)
		return true
	}
	all.queue = append(all.queue, t)
	return false
}

// end leaves the queue, or passes the transfer's share on.
func (t *transfer) end() {
	all := t.group
	all.mu.Lock()
	defer all.mu.Unlock()
	place := slices.Index(all.active, t)
	last := len(all.queue) - 1
	switch {
	case place < 0: // it never started
		all.queue = slices.DeleteFunc(all.queue, func(other *transfer) bool { return other == t })
	case last < 0: // nobody is waiting
		all.active = slices.Delete(all.active, place, place+1)
	default:
		all.active[place] = all.queue[last]
		all.queue = slices.Delete(all.queue, last, last+1)
		close(all.active[place].admitted)
	}
}

func (all *transfers) cutOffOneSlow() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, t := range all.active {
		done := t.cutOffIfSlow()
		if done {
			return
		}
	}
}

func (t *transfer) cutOffIfSlow() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cutOff || t.blockedAt.IsZero() || t.lag+time.Since(t.blockedAt) <= t.group.maxLag {
		return false
	}
	t.cutOff = true
	_ = t.setDeadline(time.Now()) // interrupts the read or write that is blocked
	return true
}

// move makes one read or write on the connection, and updates the transfer's lag.
func (t *transfer) move(p []byte, readOrWrite func([]byte) (int, error)) (int, error) {
	t.mu.Lock()
	t.blockedAt = time.Now()
	_ = t.setDeadline(t.blockedAt.Add(stallTimeout))
	t.mu.Unlock()

	n, err := readOrWrite(p)

	t.mu.Lock()
	defer t.mu.Unlock()
	allowed := time.Duration(n) * time.Second / minBytesPerSecond
	t.lag = max(0, t.lag+time.Since(t.blockedAt)-allowed)
	t.blockedAt = time.Time{}
	if t.cutOff {
		return n, errTransferSlow
	}
	return n, err
}
