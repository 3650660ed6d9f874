package lease

import (
	"context"
	"strings"
)

// fence commits a write of state together with the name's record, so that the write happens only if the writer's
// right to it still holds.
type fence struct {
	reader    *reader
	committer *committer
	history   *history
}

// write implements [Manager.Fence].
func (f *fence) write(ctx context.Context, name string, claim Claim, publish func(Verdict) (StateChange, error)) error {
	return f.committer.update(ctx, name, func(s *snapshot) error {
		w, err := f.findWriter(ctx, s, claim)
		if err != nil {
			return err
		}
		verdict := s.judgeWrite(w)
		stateChange, err := publish(verdict)
		if err != nil {
			return err
		}
		s.extra = stateChange.Txn
		if verdict.Refusal == "" {
			s.acceptWrite(w, !stateChange.Deletes)
			return nil
		}
		if stateChange.Version != 0 {
			s.keepRefusedWrite(verdict, stateChange.Version)
		}
		return s.heldError(verdict.Refusal)
	})
}

// findWriter looks for the lease of the claim's run, and then for a lease that its Terraform took by itself.
func (f *fence) findWriter(ctx context.Context, s *snapshot, claim Claim) (_ writer, err error) {
	run, lock := hashOf(claim.Run), hashOf(claim.Lock)
	for _, w := range []writer{{secret: run, inner: lock}, {secret: lock}} {
		w.live = s.holderOf(w.secret)
		if w.live != nil {
			return w, nil
		}
		w.ended, err = f.history.findBySecret(ctx, &s.change, w.secret)
		if err != nil || w.ended != nil {
			return w, err
		}
	}
	// Neither is known. A password counts as naming a lease only if it cannot be an unrelated one.
	runIsSecret := claim.RunIsSecret || strings.HasPrefix(claim.Run, secretPrefix)
	if claim.Lock == "" && runIsSecret {
		return writer{secret: run}, nil
	}
	return writer{secret: lock}, nil
}

// hidesState implements [Manager.HidesState].
func (f *fence) hidesState(ctx context.Context, name string, secret secretHash) (bool, error) {
	s, err := f.reader.loadRecord(ctx, name)
	if err != nil {
		return false, err
	}
	ended, err := f.history.findBySecret(ctx, &s.change, secret)
	if err != nil || ended == nil {
		return false, err
	}
	return ended.SawNoState && s.LateWriter != ended.Secret, nil
}
