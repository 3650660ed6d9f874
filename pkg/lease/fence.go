package lease

import (
	"context"
	"strings"

	"github.com/lockd/lockd/pkg/backend"
)

// Verdict is the fence's answer to a write of state.
type Verdict struct {
	// Refusal says why the write must not become the state. It is empty if the write may.
	Refusal string
	// Author is the lease, live or ended, that the write came from, if the name knows one.
	Author *Lease
}

// StateChange is what a write of state does to the store.
type StateChange struct {
	// Txn may use half of a commit's operations and 64 KiB.
	Txn backend.Txn
	// Deletes is set if an accepted write leaves the name with no state.
	Deletes bool
	// Version is the number of the version that Txn adds, if it adds one.
	Version uint64
}

// Fence judges a write of a name's state, and commits what publish makes of the verdict only if the verdict
// still holds. It calls publish again after a conflict or a commit of unknown outcome.
//
// It accepts a write from the exclusive holder; from an exclusive lease that expired, if nobody else has been
// granted or has written since; and from no lease, while nobody holds one. A refusal is returned as [*HeldError].
func (m *Manager) Fence(ctx context.Context, name string, claim Claim, publish func(Verdict) (StateChange, error)) error {
	return m.update(ctx, name, func(s *snapshot) error {
		w, err := m.writerOf(ctx, s, claim)
		if err != nil {
			return err
		}
		verdict := s.judge(w)
		stateChange, err := publish(verdict)
		if err != nil {
			return err
		}
		if s.extra = stateChange.Txn; verdict.Refusal != "" {
			if stateChange.Version != 0 {
				s.RefusedVersion, s.RefusedAfter = stateChange.Version, s.Token
				s.refusedWrites = []Event{{Name: name, At: s.now, Verdict: verdict, Version: stateChange.Version}}
			}
			return s.refuse(verdict.Refusal)
		}
		s.wrote(w, !stateChange.Deletes)
		return nil
	})
}

// writer is the lease that a write names.
type writer struct {
	// secret is empty if it names none. If it is set and both the others are nil, the name does not know it.
	secret secretHash
	live   *holder
	past   *pastLease
	// inner is the ID of a Terraform that writes from inside a run.
	inner secretHash
}

func (m *Manager) writerOf(ctx context.Context, s *snapshot, claim Claim) (writer, error) {
	for _, w := range []writer{{secret: hashOf(claim.Run), inner: hashOf(claim.Lock)}, {secret: hashOf(claim.Lock)}} {
		var err error
		if w.live = s.holderOf(w.secret); w.live == nil {
			w.past, err = m.spent(ctx, s, w.secret)
		}
		if err != nil || w.live != nil || w.past != nil {
			return w, err
		}
	}
	if claim.Lock == "" && (claim.RunIsSecret || strings.HasPrefix(claim.Run, secretPrefix)) {
		return writer{secret: hashOf(claim.Run)}, nil
	}
	return writer{secret: hashOf(claim.Lock)}, nil
}

func (c *change) judge(w writer) (v Verdict) {
	switch {
	case w.live != nil:
		v.Author = &w.live.Lease
		if w.live.Shared {
			v.Refusal = "a shared lease cannot write state"
		} else if w.inner != "" && w.live.Inner != nil && w.inner != w.live.InnerSecret {
			v.Refusal = "another Terraform inside this same run has the lock"
		}
	case w.past != nil:
		if v.Author = &w.past.Lease; c.LateWriter != w.secret {
			v.Refusal = "the writer's lease has ended: " + string(w.past.End)
		}
	case w.secret != "":
		v.Refusal = "the write names a lease that this name never had, or that ended long ago"
	case len(c.Holders) > 0:
		v.Refusal = "the write names no lease, and the name is held"
	}
	return v
}

func (c *change) wrote(w writer, hasState bool) {
	c.HasState = hasState
	if c.LateWriter != w.secret {
		c.LateWriter = ""
	}
	if w.live != nil {
		w.live.SawNoState = !hasState
		w.live.LockCall.Answered = w.live.LockCall.Method != ""
		c.touch(w.live)
	}
}

// HidesState reports whether a read of state with this secret must find none: its lease knew of no state, and
// has ended. Terraform reads again before a first write, and would then submit its successor's state as its own.
func (m *Manager) HidesState(ctx context.Context, name, secret string) (bool, error) {
	s, err := m.loadRecord(ctx, name)
	if err != nil {
		return false, err
	}
	past, err := m.spent(ctx, s, hashOf(secret))
	return past != nil && past.SawNoState && s.LateWriter != past.Secret, err
}
