package lease

import (
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// record is everything that is stored about one name, apart from its history. It is never deleted.
type record struct {
	// Revision counts the commits that have changed the record. It is not the store's revision of the key.
	Revision uint64 `json:"revision,omitempty"`
	// Token is the last token that was granted.
	Token   uint64   `json:"token,omitempty"`
	Holders []holder `json:"holders,omitempty"`
	Queue   []waiter `json:"queue,omitempty"`
	// Previous is as in [Grant].
	Previous *Ended `json:"previous,omitempty"`

	// Endings counts the leases that have ended, and so is the number of the newest entry in history.
	Endings uint64 `json:"endings,omitempty"`
	// EndedHashes joins the first characters of the secret's hash of each recently ended lease, oldest first.
	// It tells which entries of history may belong to a secret, so that most calls need to read none.
	EndedHashes string `json:"spent,omitempty"`

	HasState bool `json:"has_state,omitempty"`
	// LateWriter is an exclusive lease that has expired but may still write state.
	// It is cleared as soon as anyone else is granted the name or writes.
	LateWriter secretHash `json:"late_writer,omitempty"`
	// RefusedVersion is as in [Grant]. RefusedAfter is what Token was when that version was refused.
	RefusedVersion uint64 `json:"refused_version,omitempty"`
	RefusedAfter   uint64 `json:"refused_after,omitempty"`
	// CustomMethods is set by a lock or an unlock with a custom HTTP method, and cleared by the next UNLOCK.
	CustomMethods bool `json:"other_methods,omitempty"`
}

// holder is a lease together with the fields that callers never see.
type holder struct {
	Lease
	Secret  secretHash `json:"secret"`
	Process Process    `json:"process,omitempty"`
	// SawNoState is set if the name had no state at the grant, and this lease has not written one.
	SawNoState bool `json:"saw_no_state,omitempty"`

	// InnerSecret and InnerProcess belong to [Lease.Inner].
	InnerSecret  secretHash `json:"inner_secret,omitempty"`
	InnerProcess Process    `json:"inner_process,omitempty"`
	// InnerDied is set when a Terraform dies inside this run, and cleared when a later apply there unlocks.
	InnerDied bool `json:"inner_died,omitempty"`
	// Unlocked is the last inner lock that was given back.
	Unlocked secretHash `json:"unlocked,omitempty"`
	// LockCall describes the call that took the inner lock if there is one, and else the lease itself.
	LockCall lockCall `json:"lock_call,omitzero"`

	// Reviews is set on a hold made by [CrashReview]. It is the ID of the lease that died.
	Reviews string `json:"reviews,omitempty"`
}

// waiter is a place in the queue. Its ID is its secret's hash.
type waiter struct {
	Waiter
	Hold bool   `json:"hold,omitempty"`
	Call callID `json:"call"`
	// ReservedUntil is set once the waiter's call has ended. The place is kept until then, for a retry.
	ReservedUntil time.Time `json:"away_until,omitzero"`
}

func (w waiter) disconnected() bool { return !w.ReservedUntil.IsZero() }

// callID identifies an acquire that is in flight. Only the daemon that serves the call grants to it, so a caller
// that has gone is never granted a lease.
type callID struct {
	Daemon string `json:"d"`
	Serial uint64 `json:"n"`
}

// historyEntry is an ended lease as it is stored.
type historyEntry struct {
	Ended
	Secret     secretHash `json:"secret"`
	SawNoState bool       `json:"saw_no_state,omitempty"`
	InnerDied  bool       `json:"inner_died,omitempty"`
	// Displaced is the record's Previous from before this expiry. It is put back if the expiry is corrected.
	Displaced *Ended `json:"displaced,omitempty"`
	// number is its position among the name's endings. It is stored in the key.
	number uint64
}

func (e *historyEntry) timelineKey() string { return storekey.Timeline(e.EndedAt, e.ID) }

// change is a copy of a record that is being edited for the next commit. Its methods are the lease rules. They use
// no clock and no store: whatever else must be committed or reported with the record is collected in its fields.
type change struct {
	record
	name   string
	now    time.Time
	policy Policy
	// tokenFloor is a number that the next token must exceed, whatever the record's own Token is.
	tokenFloor uint64
	// freeze is nil unless the name is frozen.
	freeze *Freeze

	// newPulses is the leases whose pulses the commit must create.
	newPulses []Lease
	granted   []Lease
	ended     []historyEntry
	// corrected and acknowledged replace entries that are in history already.
	corrected, acknowledged []historyEntry
	// obsoleteKeys is keys that the commit must delete.
	obsoleteKeys  []string
	refusedWrites []Event
	// cancelled is the leases that a person has asked to stop.
	cancelled []Lease
}

// events returns what the change should notify people of.
func (c *change) events() (events []Event) {
	for _, entry := range c.ended {
		routine := entry.End == EndReleased || (entry.Hold && entry.End == EndExpired)
		if !routine {
			events = append(events, Event{Name: c.name, At: c.now, Ended: &entry.Ended})
		}
	}
	for _, entry := range c.corrected {
		events = append(events, Event{Name: c.name, At: c.now, Ended: &entry.Ended, Corrected: true})
	}
	return append(events, c.refusedWrites...)
}

// clone returns a copy that a rule may edit. What the record and its holders point to is shared, so a rule must
// replace such a value and never edit it.
func (r record) clone() record {
	r.Holders = slices.Clone(r.Holders)
	r.Queue = slices.Clone(r.Queue)
	return r
}

func (r *record) active() bool { return len(r.Holders)+len(r.Queue) > 0 }

// holderWhere returns the first holder that matches, or nil. The pointer is valid until a holder is added or removed.
func (r *record) holderWhere(match func(*holder) bool) *holder {
	for i := range r.Holders {
		if match(&r.Holders[i]) {
			return &r.Holders[i]
		}
	}
	return nil
}

func (r *record) holderOf(secret secretHash) *holder {
	return r.holderWhere(func(h *holder) bool { return h.Secret == secret })
}

func (r *record) holderByID(id string) *holder {
	return r.holderWhere(func(h *holder) bool { return h.ID == id })
}

// pulseKeys returns the pulses that keep the record's holders and waiters alive.
// It leaves out the pulse of the daemon that asks, which knows that it is alive.
func (r *record) pulseKeys(name, ownDaemonID string) (keys []string) {
	for _, h := range r.Holders {
		if h.Witness != WitnessNone {
			keys = append(keys, storekey.LeasePulse(name, h.ID))
		}
	}
	seen := map[string]bool{ownDaemonID: true}
	for _, w := range r.Queue {
		if !seen[w.Call.Daemon] {
			seen[w.Call.Daemon] = true
			keys = append(keys, storekey.DaemonPulse(w.Call.Daemon))
		}
	}
	return keys
}

// nextDeadline returns when the passing of time alone will next change the record, or zero for never.
func (r *record) nextDeadline() time.Time {
	var times []time.Time
	for _, h := range r.Holders {
		if h.Witness == WitnessNone {
			times = append(times, h.ExpiresAt)
		} else if h.Stop == nil {
			times = append(times, h.SoftDeadline)
		}
	}
	for _, w := range r.Queue {
		times = append(times, w.ReservedUntil)
	}
	return earliest(times...)
}

// earliest returns the first of the times that are not zero, or zero if all are.
func earliest(times ...time.Time) time.Time {
	times = slices.DeleteFunc(times, time.Time.IsZero)
	if len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

// reached reports whether a deadline has come. A zero deadline never does.
func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// setRenewed sets the lease's times to those of a renewal at the given moment.
func (l *Lease) setRenewed(at time.Time) {
	l.RenewedAt = at
	l.ExpiresAt = at.Add(time.Duration(l.TTL))
	l.UnheardSince = time.Time{}
	if l.Witness == WitnessNone {
		l.ExpiresAt = earliest(l.ExpiresAt, l.Deadline)
	}
}

// extendUnwatched renews an unwatched Terraform lock, whose requests are its only signs of life.
// It does nothing to any other lease.
func (c *change) extendUnwatched(h *holder) {
	if h.Witness == WitnessNone && !h.Hold {
		h.setRenewed(c.now)
	}
}
