package lease

import (
	"context"
	"errors"
	"time"
)

// Claim is what a call from Terraform's http backend says of its right to a name. Either part may be empty.
type Claim struct {
	// Run is the password, which under lockd run is the secret of the run's lease.
	Run string
	// RunIsSecret is set if Run was sent as a secret, and so cannot be an unrelated password.
	RunIsSecret bool
	// Lock is Terraform's own lock ID, the secret of a lock that it took by itself.
	Lock string
	// Identity is as in [Request].
	Identity string
	// Module is as in [Version].
	Module string
	// Method is the HTTP method of a lock or an unlock, unless that is LOCK or UNLOCK.
	Method string
	// Forced is set for an unlock whose Lock a person has typed.
	Forced bool
}

// LockTerraform serves Terraform's LOCK. Inside a run that holds the name it admits one Terraform at a time,
// and does not queue. Otherwise it acquires a lease, with process as its witness or with none.
func (m *Manager) LockTerraform(ctx context.Context, name string, claim Claim, r Request, process Process) (Lease, error) {
	if claim.Lock == "" {
		return Lease{}, invalid("the lock has no ID")
	}
	if claim.Run != "" {
		l, err := m.lockInner(ctx, name, claim, r.Operation, process)
		// A password that this name does not know is meant for something else.
		if gone, ok := errors.AsType[*GoneError](err); !ok || gone.Lease != nil {
			return l, err
		}
	}
	t, err := m.termsFor(name, r, process, WitnessNone)
	if err != nil {
		return Lease{}, err
	}
	t.LockCall.Method = claim.Method
	grant, err := m.acquire(ctx, name, t, claim.Lock)
	return grant.Lease, err
}

func (m *Manager) lockInner(ctx context.Context, name string, claim Claim, operation string, process Process) (l Lease, err error) {
	if err := fits("operation", operation, MaxOperation); err != nil {
		return l, err
	}
	err = m.update(ctx, name, func(s *snapshot) error {
		h := s.holderOf(hashOf(claim.Run))
		switch {
		case h == nil:
			return m.gone(ctx, s, hashOf(claim.Run))
		case h.InnerSecret == hashOf(claim.Lock):
		case h.Inner != nil:
			return s.refuse("another Terraform inside this same run has the lock")
		case h.Shared && operation != OperationPlan:
			return s.refuse("this run's lease is shared, which admits only plans")
		case s.keepsOut(&Lease{Operation: operation}) && !h.AcquiredAt.Before(s.freeze.Since):
			// The run got in as a plan. One that was under way before the freeze may finish.
			return s.refuseFrozen()
		default:
			h.beginInner(s.now, hashOf(claim.Lock), operation, process)
			h.LockCall = lockCall{Method: claim.Method}
			s.OtherMethods = s.OtherMethods || claim.Method != ""
		}
		l = h.Lease
		return nil
	})
	return l, err
}

func (h *holder) beginInner(now time.Time, secret secretHash, operation string, process Process) {
	h.Inner = &InnerLock{ID: newID(now), Operation: operation, Watched: process != ""}
	h.InnerSecret, h.InnerProcess = secret, process
	if operation != OperationPlan && !applies(h.Operation) && (operation != "" || h.Operation == OperationPlan) {
		h.Operation = operation
	}
}

// endInner leaves the lease showing the operation that later holders need to know about.
func (h *holder) endInner(unlocked bool) {
	switch operation := h.Inner.Operation; {
	case unlocked:
		h.InnerDied = h.InnerDied && !applies(operation)
		h.Unlocked = h.InnerSecret
	case operation != OperationPlan:
		h.InnerDied = true
	case !h.InnerDied:
		h.Operation = OperationPlan
	}
	h.Inner, h.InnerSecret, h.InnerProcess = nil, "", ""
	h.LockCall = lockCall{}
}

// UnlockTerraform serves Terraform's UNLOCK. A claim that is Forced, or whose Lock is empty or a public id, is a
// force-unlock: it ends a lock that nobody can watch, and is refused for any other. Inside a run it never ends the
// run's lease.
func (m *Manager) UnlockTerraform(ctx context.Context, name string, claim Claim) error {
	run, lock := hashOf(claim.Run), hashOf(claim.Lock)
	// A repeat must not strike the lease that has followed the one it meant.
	target := claim.Lock
	return m.update(ctx, name, func(s *snapshot) error {
		if h := s.holderOf(run); h != nil {
			return s.unlockInner(h, claim)
		}
		own := s.holderOf(lock)
		if own != nil && claim.Forced {
			return s.forceUnlock(own, claim)
		}
		if own != nil {
			s.OtherMethods = claim.Method != ""
			s.release(own, Outcome{})
			m.handOver(s)
			return nil
		}
		for _, secret := range []secretHash{run, lock} {
			if past, err := m.spent(ctx, s, secret); err != nil || past != nil {
				return err
			}
		}
		if target == "" && len(s.Holders) == 1 {
			target = s.Holders[0].ID
		}
		switch h := s.holderByID(target); {
		case len(s.Holders) == 0, h == nil && target != claim.Lock:
			return nil
		case h == nil:
			return s.refuse("the unlock names none of its leases")
		default:
			return s.forceUnlock(h, claim)
		}
	})
}

func (s *snapshot) forceUnlock(h *holder, claim Claim) error {
	switch {
	case h.Hold:
		return s.refuse("force-unlock does not end a hold")
	case h.Witness != WitnessNone:
		return s.refuse("force-unlock does not end the lease of a live run")
	}
	by := Intervention{Identity: claim.Identity, Reason: "force-unlock"}
	if claim.Lock == "" {
		by.Reason += ", which named no lock"
	}
	s.OtherMethods = claim.Method != ""
	s.end(h, ending{end: EndRevoked, detail: by.detail()})
	return nil
}

func (s *snapshot) unlockInner(h *holder, claim Claim) error {
	own := h.InnerSecret == hashOf(claim.Lock)
	switch {
	case h.Inner == nil:
	case own && !claim.Forced:
		s.OtherMethods = claim.Method != ""
		h.endInner(true)
	case !own && claim.Lock != "" && claim.Lock != h.ID && claim.Lock != h.Inner.ID:
		// The repeat of an earlier Terraform's unlock.
	case h.Inner.Watched:
		return s.refuse("force-unlock does not end the lock of a live Terraform")
	default:
		h.endInner(false)
	}
	return nil
}
