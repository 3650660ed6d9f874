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
	// slowRate, in bytes a second, is the pace below which a transfer falls behind. While others queue, one that is
	// behind by more than its grace is cut off. Terraform repeats an upload, but fails on a download that breaks.
	slowRate      = 32 << 10
	uploadGrace   = 2 * time.Second
	downloadGrace = 10 * time.Second
	slowCheck     = 250 * time.Millisecond
)

// transfers bounds the memory of the transfers in one direction. The newest in the queue goes first, so that a run
// does not wait behind a backlog of callers that have stalled.
type transfers struct {
	grace time.Duration

	mu     sync.Mutex
	active []*transfer
	queue  []*transfer
}

// transfer is one call's share of the memory.
type transfer struct {
	of *transfers
	// setDeadline is that of the connection, in the transfer's direction.
	setDeadline func(time.Time) error
	admitted    chan struct{}

	mu     sync.Mutex
	behind time.Duration
	// blockedAt is zero unless the transfer is waiting for its caller.
	blockedAt time.Time
	cut       bool
}

var (
	errTransfersBusy = refusal{http.StatusTooManyRequests,
		"this daemon is moving as many states at once as its memory allows; try again"}
	errTransferSlow = refusal{http.StatusTooManyRequests,
		"the transfer was too slow while others were waiting, so it was cut off; try again"}
)

// admit waits until there is memory for a transfer that takes that many bytes. The caller ends the transfer.
func (s *Server) admit(c *call, all *transfers, bytes int, setDeadline func(time.Time) error) (*transfer, error) {
	t := &transfer{of: all, setDeadline: setDeadline, admitted: make(chan struct{})}
	if all.enter(t, transferMemory/bytes) {
		return t, nil
	}
	giveUp, check := time.After(transferWait), time.Tick(slowCheck)
	var err error
	for err == nil {
		select {
		case <-t.admitted:
			return t, nil
		case <-check:
			all.cutOneSlow()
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

// enter reports whether t may start at once. Otherwise it queues.
func (all *transfers) enter(t *transfer, limit int) bool {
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
	all := t.of
	all.mu.Lock()
	defer all.mu.Unlock()
	place, last := slices.Index(all.active, t), len(all.queue)-1
	switch {
	case place < 0:
		all.queue = slices.DeleteFunc(all.queue, func(other *transfer) bool { return other == t })
	case last < 0:
		all.active = slices.Delete(all.active, place, place+1)
	default:
		all.active[place] = all.queue[last]
		all.queue = slices.Delete(all.queue, last, last+1)
		close(all.active[place].admitted)
	}
}

func (all *transfers) cutOneSlow() {
	all.mu.Lock()
	defer all.mu.Unlock()
	for _, t := range all.active {
		if t.cutIfSlow() {
			return
		}
	}
}

func (t *transfer) cutIfSlow() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.cut || t.blockedAt.IsZero() || t.behind+time.Since(t.blockedAt) <= t.of.grace {
		return false
	}
	t.cut = true
	_ = t.setDeadline(time.Now()) // only a test's recorder cannot
	return true
}

// move makes one read or write on the connection, and keeps count of how far the caller is behind.
func (t *transfer) move(p []byte, readOrWrite func([]byte) (int, error)) (int, error) {
	t.mu.Lock()
	t.blockedAt = time.Now()
	_ = t.setDeadline(t.blockedAt.Add(stallTimeout)) // as above
	t.mu.Unlock()

	n, err := readOrWrite(p)

	t.mu.Lock()
	defer t.mu.Unlock()
	earned := time.Duration(n) * time.Second / slowRate
	t.behind = max(0, t.behind+time.Since(t.blockedAt)-earned)
	t.blockedAt = time.Time{}
	if t.cut {
		return n, errTransferSlow
	}
	return n, err
}
