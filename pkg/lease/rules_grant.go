package lease

import (
	"errors"
	"slices"
	"time"
)

const (
	maxWaiters = 1024
	maxSharers = 128
	// describedWaiters is how many waiters keep their reason and URL. Later ones do not, so that a long queue fits.
	describedWaiters = 32
	// reconnectGrace is how long a waiter whose call has ended keeps its place.
	reconnectGrace = 3 * time.Second
	// notQueued is the position of a request that has no place in the queue.
	notQueued = -1
)

// errQueued is the answer to an acquire that should go on waiting. It never reaches a caller.
var errQueued = errors.New("queued")

// position returns the index of secret in the queue, or notQueued.
func (r *record) position(secret secretHash) int {
	return slices.IndexFunc(r.Queue, func(w waiter) bool { return w.ID == string(secret) })
}

// canGrant reports whether the request at a position may be granted now. It must be compatible with the holders, and
// must pass no waiter that it conflicts with, so shared leases never starve an exclusive one.
func (r *record) canGrant(position int, shared bool) bool {
	if len(r.Holders) > 0 {
		canShare := shared && r.Holders[0].Shared && len(r.Holders) < maxSharers
		if !canShare {
			return false
		}
	}
	conflicts := func(w waiter) bool { return !w.Frozen && (!shared || !w.Shared) }
	if position != notQueued {
		return !slices.ContainsFunc(r.Queue[:position], conflicts)
	}
	// A newcomer may pass disconnected waiters, so that a free name is not kept for callers who may have given up.
	return !slices.ContainsFunc(r.Queue, func(w waiter) bool { return conflicts(w) && !w.disconnected() })
}

// grant adds a holder with the next token, and takes it out of the queue.
func (c *change) grant(t terms) *holder {
	c.dequeue(t.Secret)
	c.Token = max(c.Token, c.tokenFloor) + 1
	c.LateWriter = ""
	c.CustomMethods = c.CustomMethods || t.LockCall.Method != ""

	h := t.holder
	h.Name = c.name
	h.ID = newID(c.now)
	h.Token = c.Token
	h.AcquiredAt = c.now
	h.SawNoState = !c.HasState
	if t.softTimeout > 0 && h.Witness != WitnessNone {
		h.SoftDeadline = c.now.Add(t.softTimeout)
	}
	if t.hardTimeout > 0 {
		h.Deadline = c.now.Add(t.hardTimeout)
	}
	h.setRenewed(c.now)

	if h.Witness != WitnessNone {
		c.newPulses = append(c.newPulses, h.Lease)
	}
	c.granted = append(c.granted, h.Lease)
	c.Holders = append(c.Holders, h)
	return &c.Holders[len(c.Holders)-1]
}

func (r *record) grantOf(h *holder) Grant {
	return Grant{Lease: h.Lease, Previous: r.Previous, RefusedVersion: r.RefusedVersion}
}

// enqueue gives a call the place that its secret already has, or else a new one at the end of the queue.
func (c *change) enqueue(t terms, call callID) {
	w := waiter{Hold: t.Hold, Call: call}
	w.Waiter = Waiter{
		ID:        string(t.Secret),
		Shared:    t.Shared,
		Who:       t.Who,
		Operation: t.Operation,
		Since:     c.now,
		Frozen:    c.frozenFor(&t.Lease),
	}
	if len(c.Queue) < describedWaiters {
		w.Reason, w.URL = t.Reason, t.URL
	}
	position := c.position(t.Secret)
	if position == notQueued {
		c.Queue = append(c.Queue, w)
		return
	}
	w.Since = c.Queue[position].Since
	c.Queue[position] = w
}

// stopWaiting gives up a call's place, or reserves it for a moment if the caller may retry.
// It does nothing if a later call with the same secret has taken the place over.
func (c *change) stopWaiting(secret secretHash, call callID, mayRetry bool) {
	position := c.position(secret)
	if position == notQueued || c.Queue[position].Call != call {
		return
	}
	if mayRetry {
		c.Queue[position].ReservedUntil = c.now.Add(reconnectGrace)
		return
	}
	c.dequeue(secret)
}

func (c *change) dequeue(secret secretHash) {
	position := c.position(secret)
	if position != notQueued {
		c.Queue = slices.Delete(c.Queue, position, position+1)
	}
}

// allowedInFreeze is the operations that change no infrastructure, and that a plan's job needs. Any other might apply.
var allowedInFreeze = []string{OperationPlan, "init", "validate", "output", "show"}

func freezable(hold, shared bool, operation string) bool {
	return !hold && !shared && !slices.Contains(allowedInFreeze, operation)
}

// frozenFor reports whether the name has a freeze that refuses a request.
func (c *change) frozenFor(l *Lease) bool {
	return c.freeze != nil && freezable(l.Hold, l.Shared, l.Operation)
}

// updateFrozenWaiters sets [Waiter.Frozen] on the waiters that a freeze keeps out, so that others may pass them.
// They keep their order for when the freeze ends.
func (c *change) updateFrozenWaiters() {
	for i := range c.Queue {
		w := &c.Queue[i]
		w.Frozen = c.freeze != nil && freezable(w.Hold, w.Shared, w.Operation)
	}
}
