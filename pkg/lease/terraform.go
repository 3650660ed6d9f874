package lease

import (
	"context"
	"errors"
)

// terraform serves the locks of Terraform's http backend. A Terraform that runs inside `lockd run` takes the inner
// lock of that run's lease. Any other gets a lease of its own, whose secret is Terraform's lock ID.
type terraform struct {
	reader    *reader
	committer *committer
	history   *history
	queue     *queue
}

// lock implements [Manager.LockTerraform]. It calls checkTerms only if the Terraform needs a lease of its own.
func (tf *terraform) lock(
	ctx context.Context, name string, claim Claim, operation string, process Process, checkTerms func() (terms, error),
) (Lease, error) {
	if claim.Run != "" {
		l, err := tf.lockInRun(ctx, name, claim, operation, process)
		// A password that the name does not know is meant for something else.
		gone, isGone := errors.AsType[*GoneError](err)
		unknownPassword := isGone && gone.Lease == nil
		if !unknownPassword {
			return l, err
		}
	}
	t, err := checkTerms()
	if err != nil {
		return Lease{}, err
	}
	t.LockCall.Method = claim.Method
	grant, err := tf.queue.acquire(ctx, name, t, claim.Lock)
	return grant.Lease, err
}

func (tf *terraform) lockInRun(
	ctx context.Context, name string, claim Claim, operation string, process Process,
) (l Lease, err error) {
	err = checkLength("operation", operation, MaxOperation)
	if err != nil {
		return l, err
	}
	run, lock := hashOf(claim.Run), hashOf(claim.Lock)
	err = tf.committer.update(ctx, name, func(s *snapshot) error {
		h := s.holderOf(run)
		switch {
		case h == nil:
			return tf.history.goneError(ctx, &s.change, run)
		case h.InnerSecret == lock:
			// This is a retry, and the Terraform has the lock already.
		case h.Inner != nil:
			return s.heldError("another Terraform inside this same run has the lock")
		case h.Shared && operation != OperationPlan:
			return s.heldError("this run's lease is shared, which admits only plans")
		case s.frozenFor(&Lease{Operation: operation}) && !h.AcquiredAt.Before(s.freeze.Since):
			// The run was granted during the freeze, as a plan. Only a run from before the freeze may apply.
			return s.frozenError()
		default:
			h.lockInner(s.now, lock, operation, process)
			h.LockCall = lockCall{Method: claim.Method}
			s.CustomMethods = s.CustomMethods || claim.Method != ""
		}
		l = h.Lease
		return nil
	})
	return l, err
}

// unlock implements [Manager.UnlockTerraform].
func (tf *terraform) unlock(ctx context.Context, name string, claim Claim) error {
	run, lock := hashOf(claim.Run), hashOf(claim.Lock)
	// targetID is the public ID of the lease to force-unlock. If the claim names none, the first attempt fixes it, so
	// that a retry cannot end that lease's successor.
	targetID := claim.Lock
	return tf.committer.update(ctx, name, func(s *snapshot) error {
		runHolder := s.holderOf(run)
		if runHolder != nil {
			return unlockInRun(s, runHolder, claim)
		}
		own := s.holderOf(lock)
		if own != nil && claim.Forced {
			return forceUnlock(s, own, claim)
		}
		if own != nil {
			s.CustomMethods = claim.Method != ""
			s.release(own, Outcome{})
			tf.queue.handOver(s)
			return nil
		}
		// An unlock that comes after its lease has ended has nothing left to do.
		for _, secret := range []secretHash{run, lock} {
			ended, err := tf.history.findBySecret(ctx, &s.change, secret)
			if err != nil || ended != nil {
				return err
			}
		}

		if targetID == "" && len(s.Holders) == 1 {
			targetID = s.Holders[0].ID
		}
		target := s.holderByID(targetID)
		switch {
		case target != nil:
			return forceUnlock(s, target, claim)
		case len(s.Holders) == 0:
			return nil
		case targetID != claim.Lock:
			return nil // the lease that an earlier attempt picked has ended
		default:
			return s.heldError("the unlock names none of its leases")
		}
	})
}

func forceUnlock(s *snapshot, h *holder, claim Claim) error {
	switch {
	case h.Hold:
		return s.heldError("force-unlock does not end a hold")
	case h.Witness != WitnessNone:
		return s.heldError("force-unlock does not end the lease of a live run")
	}
	by := Intervention{Identity: claim.Identity, Reason: "force-unlock"}
	if claim.Lock == "" {
		by.Reason += ", which named no lock"
	}
	s.CustomMethods = claim.Method != ""
	s.end(h, ending{end: EndRevoked, detail: by.detail()})
	return nil
}

// unlockInRun ends the inner lock of h, and never its lease.
func unlockInRun(s *snapshot, h *holder, claim Claim) error {
	if h.Inner == nil {
		return nil
	}
	own := h.InnerSecret == hashOf(claim.Lock)
	switch {
	case own && !claim.Forced:
		s.CustomMethods = claim.Method != ""
		h.unlockInner()
	case !own && claim.Lock != "" && claim.Lock != h.ID && claim.Lock != h.Inner.ID:
		// This is a retry of an earlier Terraform's unlock.
	case h.Inner.Watched:
		return s.heldError("force-unlock does not end the lock of a live Terraform")
	default:
		h.abortInner()
	}
	return nil
}

// meansUnlock implements [Manager.MeansUnlock]. See [lockCall] for how it can tell.
func (tf *terraform) meansUnlock(ctx context.Context, name string, claim Claim) (bool, error) {
	s, err := tf.reader.loadRecord(ctx, name)
	if err != nil {
		return false, err
	}
	if claim.Lock == "" {
		return s.CustomMethods, nil
	}
	lock := hashOf(claim.Lock)
	run := s.holderOf(hashOf(claim.Run))
	if run != nil && run.InnerSecret != lock {
		return run.Unlocked == lock, nil
	}
	h := s.holderWhere(func(h *holder) bool { return h.Secret == lock || h.InnerSecret == lock })
	if h != nil {
		return h.LockCall.Method != claim.Method || h.LockCall.Answered, nil
	}
	ended, err := tf.history.findBySecret(ctx, &s.change, lock)
	return ended != nil && ended.End == EndReleased, err
}

// noteRead implements [Manager.NoteRead]. It sets Answered on each [lockCall] that the reader may have made.
func (tf *terraform) noteRead(ctx context.Context, name string, claim Claim) error {
	mayBeReader := func(h *holder) bool {
		if h.LockCall.Method == "" || h.LockCall.Answered {
			return false
		}
		if h.Inner != nil {
			return h.Secret == hashOf(claim.Run)
		}
		return h.Identity == claim.Identity
	}
	// Most reads change nothing, and need not wait for the name lock.
	current, err := tf.reader.loadRecord(ctx, name)
	if err != nil || current.holderWhere(mayBeReader) == nil {
		return err
	}
	return tf.committer.update(ctx, name, func(s *snapshot) error {
		for i := range s.Holders {
			if mayBeReader(&s.Holders[i]) {
				s.Holders[i].LockCall.Answered = true
			}
		}
		return nil
	})
}
