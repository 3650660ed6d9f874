package lease

import (
	"slices"
	"time"
)

// record is everything durable about one name. It is never deleted.
type record struct {
	Revision uint64   `json:"revision,omitempty"`
	Token    uint64   `json:"token,omitempty"`
	Holders  []holder `json:"holders,omitempty"`
	Queue    []waiter `json:"queue,omitempty"`
	Previous *Ended   `json:"previous,omitempty"`

	// Endings counts the leases that have ended, and so numbers the history.
	Endings uint64 `json:"endings,omitempty"`
	// Spent strings together the start of each recently ended lease's hash, oldest first.
	Spent string `json:"spent,omitempty"`

	HasState bool `json:"has_state,omitempty"`
	// LateWriter is the exclusive lease that expired, for as long as nobody else is granted or writes.
	LateWriter secretHash `json:"late_writer,omitempty"`
	// RefusedAfter is the last token that had been given when RefusedVersion was refused.
	RefusedVersion uint64 `json:"refused_version,omitempty"`
	RefusedAfter   uint64 `json:"refused_after,omitempty"`
	// OtherMethods is set from a lock or unlock by a method of Terraform's own choice until the next UNLOCK.
	OtherMethods bool `json:"other_methods,omitempty"`
}

// holder is a lease with what only the manager knows of it.
type holder struct {
	Lease
	Secret  secretHash `json:"secret"`
	Process Process    `json:"process,omitempty"`
	// SawNoState is set from a grant on a name with no state until this lease writes one.
	SawNoState bool `json:"saw_no_state,omitempty"`

	InnerSecret  secretHash `json:"inner_secret,omitempty"`
	InnerProcess Process    `json:"inner_process,omitempty"`
	// InnerDied is set while a Terraform that died inside this run has not been made good by a clean apply.
	InnerDied bool `json:"inner_died,omitempty"`
	// Unlocked is the last inner lock that was given back.
	Unlocked secretHash `json:"unlocked,omitempty"`
	// LockCall is of the inner lock if there is one, and else of the lease itself.
	LockCall lockCall `json:"lock_call,omitzero"`

	// Reviews is the ID of the lease whose death led to this hold.
	Reviews string `json:"reviews,omitempty"`
}

// pastLease is an entry of a name's history.
type pastLease struct {
	Ended
	Secret     secretHash `json:"secret"`
	SawNoState bool       `json:"saw_no_state,omitempty"`
	InnerDied  bool       `json:"inner_died,omitempty"`
	// Displaced is the unclean ending that this expiry took the place of, and gives back if it is corrected.
	Displaced *Ended `json:"displaced,omitempty"`
	// number is its place among the name's endings, which its key holds.
	number uint64
}

// change is a record on its way from one commit to the next. Its methods are the lease rules:
// they read no clock and no store, and what else must be committed with the record collects here.
type change struct {
	record
	name   string
	now    time.Time
	policy Policy
	// floor is below the first token that the name gives in this store.
	floor uint64
	// freeze is nil unless the name is frozen.
	freeze *Freeze

	startPulses []Lease
	granted     []Lease
	ended       []pastLease
	// corrected and acknowledged take the place of entries that are in history already.
	corrected, acknowledged []pastLease
	// obsolete is keys to delete.
	obsolete      []string
	refusedWrites []Event
	// cancelled is the leases that a person has asked to stop.
	cancelled []Lease
}

func (r *record) active() bool { return len(r.Holders)+len(r.Queue) > 0 }

// holderWhere returns a pointer that is good until the holders change, or nil.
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

// due returns when the record next changes by the clock alone, or zero for never.
func (r *record) due() time.Time {
	var times []time.Time
	for _, h := range r.Holders {
		if h.Witness == WitnessNone {
			times = append(times, h.ExpiresAt)
		} else if h.Stop == nil {
			times = append(times, h.SoftDeadline)
		}
	}
	for _, w := range r.Queue {
		times = append(times, w.AwayUntil)
	}
	return earliest(times...)
}

// earliest ignores zero times.
func earliest(times ...time.Time) time.Time {
	if times = slices.DeleteFunc(times, time.Time.IsZero); len(times) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(times, time.Time.Compare)
}

func reached(deadline, now time.Time) bool { return !deadline.IsZero() && !now.Before(deadline) }

// renewed notes a sign of life.
func (l *Lease) renewed(at time.Time) {
	l.RenewedAt, l.ExpiresAt = at, at.Add(time.Duration(l.TTL))
	l.UnheardSince = time.Time{}
	if l.Witness == WitnessNone {
		l.ExpiresAt = earliest(l.ExpiresAt, l.Deadline)
	}
}

// touch extends an unwatched lock, whose requests are its only signs of life.
func (c *change) touch(h *holder) {
	if h.Witness == WitnessNone && !h.Hold {
		h.renewed(c.now)
	}
}
