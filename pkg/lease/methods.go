package lease

import "context"

// Terraform lets its user choose the HTTP methods of lock and unlock, and sends the same body with both. So where
// one method serves for both, only the order of calls tells them apart: Terraform reads the state once it has the
// lock, and repeats a lock whose answer it missed before that.

// lockCall is what is known of the call that took a Terraform's lock. It is zero for the method LOCK.
type lockCall struct {
	Method string `json:"method"`
	// Answered is set once the Terraform has shown that it knows of its lock.
	Answered bool `json:"answered,omitempty"`
}

// MeansUnlock reports whether a call by [Claim.Method] that carries a lock's description gives that lock back, and
// does not ask for it. For a call that carries nothing, it reports whether Terraform last used such methods on the
// name, so that the call may be a force-unlock.
func (m *Manager) MeansUnlock(ctx context.Context, name string, claim Claim) (bool, error) {
	s, err := m.loadRecord(ctx, name)
	if err != nil {
		return false, err
	}
	if claim.Lock == "" {
		return s.OtherMethods, nil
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
	past, err := m.spent(ctx, s, lock)
	return past != nil && past.End == EndReleased, err
}

// NoteRead tells the manager that Terraform is about to read the state, which [Manager.MeansUnlock] needs to know.
func (m *Manager) NoteRead(ctx context.Context, name string, claim Claim) error {
	isReader := func(h *holder) bool {
		if h.LockCall.Method == "" || h.LockCall.Answered {
			return false
		}
		if h.Inner != nil {
			return h.Secret == hashOf(claim.Run)
		}
		return h.Identity == claim.Identity
	}
	seen, err := m.loadRecord(ctx, name)
	if err != nil || seen.holderWhere(isReader) == nil {
		return err
	}
	return m.update(ctx, name, func(s *snapshot) error {
		for i := range s.Holders {
			if isReader(&s.Holders[i]) {
				s.Holders[i].LockCall.Answered = true
			}
		}
		return nil
	})
}
