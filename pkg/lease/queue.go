package lease

import (
	"slices"
	"time"
)

const (
	maxWaiters = 1024
	maxSharers = 128
	// describedWaiters is how many keep their reason and URL, which would take the room of others' places.
	describedWaiters = 32
	// awayGrace is how long a waiter whose call has ended keeps its place.
	awayGrace = 3 * time.Second
)

// waiter is a place in the queue. Its ID is its secret's hash.
type waiter struct {
	Waiter
	Hold      bool      `json:"hold,omitempty"`
	Call      call      `json:"call"`
	AwayUntil time.Time `json:"away_until,omitzero"`
}

// call identifies an open request. Only the daemon that has it grants to it, so nobody absent gets a lease.
type call struct {
	Daemon string `json:"d"`
	Serial uint64 `json:"n"`
}

func (w waiter) away() bool { return !w.AwayUntil.IsZero() }

// place returns the index of secret in the queue, or -1.
func (r *record) place(secret secretHash) int {
	return slices.IndexFunc(r.Queue, func(w waiter) bool { return w.ID == string(secret) })
}

// admits reports whether a request at place, or at none if that is -1, may be granted now. It must suit the holders,
// and pass nobody that it conflicts with, so shared leases never starve an exclusive one.
func (r *record) admits(place int, shared bool) bool {
	if len(r.Holders) > 0 && (!shared || !r.Holders[0].Shared || len(r.Holders) >= maxSharers) {
		return false
	}
	conflicts := func(w waiter) bool { return !w.Frozen && (!shared || !w.Shared) }
	if place >= 0 {
		return !slices.ContainsFunc(r.Queue[:place], conflicts)
	}
	// A free name is not kept idle for waiters who may all have given up.
	return !slices.ContainsFunc(r.Queue, func(w waiter) bool { return conflicts(w) && !w.away() })
}

func (c *change) grant(t terms) *holder {
	c.withdraw(t.Secret)
	c.Token = max(c.Token, c.floor) + 1
	h := t.holder
	h.Name, h.ID, h.Token, h.AcquiredAt, h.SawNoState = c.name, newID(c.now), c.Token, c.now, !c.HasState
	c.OtherMethods = c.OtherMethods || h.LockCall.Method != ""
	if t.soft > 0 && h.Witness != WitnessNone {
		h.SoftDeadline = c.now.Add(t.soft)
	}
	if t.hard > 0 {
		h.Deadline = c.now.Add(t.hard)
	}
	h.renewed(c.now)
	if h.Witness != WitnessNone {
		c.startPulses = append(c.startPulses, h.Lease)
	}
	c.Holders, c.granted, c.LateWriter = append(c.Holders, h), append(c.granted, h.Lease), ""
	return &c.Holders[len(c.Holders)-1]
}

func (r *record) grantOf(h *holder) Grant {
	return Grant{Lease: h.Lease, Previous: r.Previous, RefusedVersion: r.RefusedVersion}
}

// enqueue gives a call the place that its secret has, or the last one.
func (c *change) enqueue(t terms, by call) {
	w := waiter{Hold: t.Hold, Call: by, Waiter: Waiter{
		ID: string(t.Secret), Shared: t.Shared, Who: t.Who, Operation: t.Operation, Since: c.now,
		Frozen: c.keepsOut(&t.Lease),
	}}
	if len(c.Queue) < describedWaiters {
		w.Reason, w.URL = t.Reason, t.URL
	}
	if place := c.place(t.Secret); place >= 0 {
		w.Since = c.Queue[place].Since
		c.Queue[place] = w
	} else {
		c.Queue = append(c.Queue, w)
	}
}

// leave ends a call's wait, unless a later call has taken over its place.
func (c *change) leave(secret secretHash, by call, mayReturn bool) {
	switch place := c.place(secret); {
	case place < 0 || c.Queue[place].Call != by:
	case mayReturn:
		c.Queue[place].AwayUntil = c.now.Add(awayGrace)
	default:
		c.withdraw(secret)
	}
}

func (c *change) withdraw(secret secretHash) {
	if place := c.place(secret); place >= 0 {
		c.Queue = slices.Delete(c.Queue, place, place+1)
	}
}
