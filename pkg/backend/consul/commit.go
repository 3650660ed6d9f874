package consul

import (
	"context"
	"errors"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// Commit has to know what each put replaces, since Consul has no one verb that writes a key, pulse or not.
// It relies on the hints, in operations that fail if a hint is stale. Then it reads the keys and tries again.
func (s *store) Commit(ctx context.Context, txn backend.Txn) (backend.Revision, error) {
	err := txn.Validate()
	if err != nil {
		return 0, err
	}
	if len(txn.If)+len(txn.Puts)+len(txn.Deletes) == 0 {
		return 0, ctx.Err()
	}
	sessions, err := s.createSessions(ctx, txn.Puts)
	if err != nil {
		return 0, err
	}
	written := remote.Written(txn)
	old := make(map[string]entry, len(written))
	for _, key := range written {
		old[key] = s.hints.Get(key)
	}
	for {
		o, err := s.send(ctx, txn, s.operations(txn, old, sessions))
		if err != nil {
			return 0, err // the pulses may be live, so their sessions must stay
		}
		if len(o.stale) == 0 {
			return s.recordCommit(txn, old, o.pairs)
		}
		switch {
		case o.stale[0] < len(txn.If):
			err = backend.ErrConflict
		case o.sessionGone:
			err = errors.New("the session of a new pulse ended before the commit reached Consul")
		default:
			err = s.refresh(ctx, old, written[:len(txn.Puts)])
		}
		if err != nil {
			s.destroySessions(sessions...)
			return 0, err
		}
	}
}

// request is a commit in Consul's terms, and then its outcome.
type request struct {
	ops []api.KVTxnOp

	outcome outcome
	err     error
	// shared is set if the outcome is that of several commits.
	shared bool
}

func (s *store) send(ctx context.Context, txn backend.Txn, ops []api.KVTxnOp) (outcome, error) {
	r := &request{ops: ops}
	err := s.commits.Commit(ctx, txn, len(ops), r)
	if err != nil {
		return outcome{}, err
	}
	if r.shared && len(r.outcome.stale) > 0 { // one stale commit has failed the whole batch, so send this one alone
		s.sendBatch(ctx, []*request{r})
	}
	return r.outcome, r.err
}

func (s *store) sendBatch(ctx context.Context, batch []*request) {
	var ops []api.KVTxnOp
	for _, r := range batch {
		ops = append(ops, r.ops...)
	}
	o, err := remote.Once(ctx, s.pool, func(ctx context.Context, a *agent) (outcome, error) {
		return a.calls.txn(ctx, ops)
	})
	for _, r := range batch {
		r.outcome, r.err = o, err
		r.shared = len(batch) > 1
	}
}

func (s *store) refresh(ctx context.Context, old map[string]entry, keys []string) error {
	entries, err := s.fetch(ctx, keys...)
	for _, key := range keys {
		old[key] = entries[key]
	}
	return err
}

// operations returns the conditions first and the puts last.
func (s *store) operations(txn backend.Txn, old map[string]entry, sessions []string) (ops []api.KVTxnOp) {
	for _, c := range txn.If {
		op := api.KVTxnOp{Verb: api.KVCheckIndex, Key: s.names.encode(c.Key), Index: uint64(c.Revision)}
		if c.Revision == 0 {
			op.Verb = api.KVCheckNotExists
		}
		ops = append(ops, op)
	}
	for _, key := range txn.Deletes {
		ops = append(ops, api.KVTxnOp{Verb: api.KVDelete, Key: s.names.encode(key)})
	}
	for i, put := range txn.Puts {
		was := old[put.Key]
		// Consul keeps a key's index if a write changes nothing, so the flags are set to the index that is replaced.
		op := api.KVTxnOp{
			Verb:  api.KVCAS,
			Key:   s.names.encode(put.Key),
			Value: put.Value,
			Index: uint64(was.revision),
			Flags: uint64(was.revision),
		}
		switch {
		case put.TTL > 0:
			ops = append(ops, api.KVTxnOp{Verb: api.KVDeleteCAS, Key: op.Key, Index: op.Index})
			op.Verb, op.Session, op.Flags = api.KVLock, sessions[i], pulseFlags(s.RoundTTL(put.TTL))
		case was.isPulse(): // any other write would leave the key to die with the session
			op.Verb, op.Session = api.KVUnlock, was.session
		}
		ops = append(ops, op)
	}
	return ops
}

// recordCommit updates the hints after a commit, frees the sessions that it replaced, and returns its revision.
func (s *store) recordCommit(txn backend.Txn, old map[string]entry, results api.KVPairs) (backend.Revision, error) {
	var revision backend.Revision
	// Each of these sessions held its key before the commit was sent, and a session never gets a key back.
	for key, was := range old {
		s.hints.Forget(key)
		s.destroySessions(was.session)
	}
	for _, put := range txn.Puts {
		// A condition on the key has a result too, before the write's.
		var e entry
		name := s.names.encode(put.Key)
		for _, pair := range results {
			if pair.Key == name {
				e = entryOf(pair)
			}
		}
		e.value, revision = put.Value, e.revision
		if revision == 0 {
			return 0, errors.New("the reply to a commit leaves out some of its writes")
		}
		s.remember(put.Key, e)
	}
	return revision, nil
}
