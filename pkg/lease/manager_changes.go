package lease

import (
	"context"
	"strings"
)

// Acquire grants a lease, after queueing for up to r.Wait. Asking again with a live secret renews that lease,
// and with a queued one keeps its place.
func (m *Manager) Acquire(ctx context.Context, name string, r Request, owner Owner) (Grant, error) {
	t, err := r.terms(m.policy(name), owner.Process, WitnessHeartbeat, m.store.RoundTTL)
	if err != nil {
		return Grant{}, err
	}
	return m.queue.acquire(ctx, name, t, owner.Secret)
}

// Hold grants a lease that lasts for r.For with no sign of life. The secret is as in [Owner].
func (m *Manager) Hold(ctx context.Context, name string, r HoldRequest, secret string) (Grant, error) {
	t, err := r.terms()
	if err != nil {
		return Grant{}, err
	}
	return m.queue.acquire(ctx, name, t, secret)
}

// Renew gives a lease a whole TTL from now. It does not extend a hold.
func (m *Manager) Renew(ctx context.Context, name, secret string) (Lease, error) {
	return m.renewer.renew(ctx, name, hashOf(secret))
}

// Note replaces [Lease.Note] of the lease that has secret, and returns the lease.
func (m *Manager) Note(ctx context.Context, name, secret, text string) (Lease, error) {
	err := checkLength("note", text, maxNote)
	if err != nil {
		return Lease{}, err
	}
	return m.renewer.setNote(ctx, name, hashOf(secret), text)
}

// Release ends the lease that has secret, or gives up its place in the queue. It is safe to repeat.
// It returns the lease as it ended, now or before, or nil if the name knows of none.
// With [Outcome.KeptLock], it corrects the ending of a lease that has expired.
func (m *Manager) Release(ctx context.Context, name, secret string, o Outcome) (*Ended, error) {
	err := o.check()
	if err != nil {
		return nil, err
	}
	return m.queue.release(ctx, name, hashOf(secret), o)
}

// Revoke ends leases whatever their holders are doing, and returns them.
// The holders hear of it at once, and their writes are refused from now on.
func (m *Manager) Revoke(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	err := i.check()
	if err != nil {
		return nil, err
	}
	return m.interventions.revoke(ctx, name, i)
}

// Unhold ends a hold without its secret, and returns it. It refuses to touch a run's lease.
func (m *Manager) Unhold(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	err := i.check()
	if err != nil {
		return nil, err
	}
	return m.interventions.unhold(ctx, name, i)
}

// Cancel asks holders to stop gently, and returns their leases, which they keep until they have stopped.
func (m *Manager) Cancel(ctx context.Context, name string, i Intervention) ([]Lease, error) {
	err := i.check()
	if err != nil {
		return nil, err
	}
	return m.interventions.cancel(ctx, name, i)
}

// Acknowledge clears a name's [Status.Previous], and notes in that lease's history who did so and why. It returns the
// ending, or none if the name has no unclean ending. With an ID it acts only on that lease's, and is safe to repeat.
func (m *Manager) Acknowledge(ctx context.Context, name string, i Intervention) (History, error) {
	err := i.check()
	if err != nil {
		return History{}, err
	}
	if strings.TrimSpace(i.Reason) == "" {
		return History{}, invalid("an acknowledgement needs a reason, such as what was checked")
	}
	return m.interventions.acknowledge(ctx, name, i)
}

// Freeze starts a freeze, or replaces the one of the same pattern. Once it has returned, no manager grants an
// exclusive lease on a matching name, except for a hold, a plan, or an operation such as init. Leases that are
// already held are not affected.
func (m *Manager) Freeze(ctx context.Context, r FreezeRequest) (Freeze, error) {
	pattern, err := r.check()
	if err != nil {
		return Freeze{}, err
	}
	return m.freezes.add(ctx, pattern, r)
}

// Thaw ends a freeze, and returns it. It returns none if no freeze has the pattern.
func (m *Manager) Thaw(ctx context.Context, r ThawRequest) (Freezes, error) {
	pattern, err := r.check()
	if err != nil {
		return Freezes{}, err
	}
	return m.freezes.remove(ctx, pattern, r)
}

// LockTerraform serves Terraform's LOCK. Inside a run that holds the name it admits one Terraform at a time,
// and does not queue. Otherwise it acquires a lease, which has [WitnessProcess], or [WitnessNone] if process is empty.
func (m *Manager) LockTerraform(
	ctx context.Context, name string, claim Claim, r Request, process Process,
) (Lease, error) {
	if claim.Lock == "" {
		return Lease{}, invalid("the lock has no ID")
	}
	// The terms of r apply only to a lock outside a run, so they are checked only once it is known to be one.
	checkTerms := func() (terms, error) { return r.terms(m.policy(name), process, WitnessNone, m.store.RoundTTL) }
	return m.terraform.lock(ctx, name, claim, r.Operation, process, checkTerms)
}

// UnlockTerraform serves Terraform's UNLOCK. A claim that is Forced, or whose Lock is empty or a public id, is a
// force-unlock: it ends a lock that nobody can watch, and is refused for any other. Inside a run it never ends the
// run's lease.
func (m *Manager) UnlockTerraform(ctx context.Context, name string, claim Claim) error {
	return m.terraform.unlock(ctx, name, claim)
}

// NoteRead tells the manager that Terraform is about to read the state, which [Manager.MeansUnlock] needs to know.
func (m *Manager) NoteRead(ctx context.Context, name string, claim Claim) error {
	return m.terraform.noteRead(ctx, name, claim)
}

// Fence judges a write of a name's state, and commits what publish makes of the verdict only if the verdict
// still holds. It calls publish again after a conflict or a commit of unknown outcome.
//
// It accepts a write from the exclusive holder; from an exclusive lease that expired, if nobody else has been
// granted or has written since; and from no lease, while nobody holds one. A refusal is returned as [*HeldError].
func (m *Manager) Fence(
	ctx context.Context, name string, claim Claim, publish func(Verdict) (StateChange, error),
) error {
	return m.fence.write(ctx, name, claim, publish)
}
