package consul

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/consul/api"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/backend/internal/remote"
)

// renewTries allows for a stale hint and for other renewers replacing the session, all in one call.
const renewTries = 5

func (s *store) Renew(ctx context.Context, key string) error {
	// A hint that looks overdue more likely means that the pulse is being renewed elsewhere.
	if hint := s.seen.Get(key); hint.isPulse() && time.Now().Before(hint.expires()) {
		if renewed, err := s.extend(ctx, key, hint); renewed || err != nil {
			return err
		}
	}
	for range renewTries {
		entries, err := s.fetch(ctx, key)
		if err != nil {
			return err
		}
		pulse, renew := entries[key], s.extend
		if !pulse.isPulse() {
			return backend.ErrLapsed
		}
		if time.Now().After(pulse.expires()) {
			renew = s.replace
		}
		if renewed, err := renew(ctx, key, pulse); renewed || err != nil {
			return err
		}
	}
	return errors.New("the renewal was not confirmed: the pulse kept changing in Consul")
}

// extend rewrites the key, which restarts the count of every watch, and then renews the session. In that order, a
// deposed leader cannot be the one to acknowledge it, unless its successor came later and so restarts the session anyway.
func (s *store) extend(ctx context.Context, key string, pulse entry) (bool, error) {
	name := s.names.of(key)
	pulse.flags = pulseFlags(pulse.ttl())
	ops := []api.KVTxnOp{
		{Verb: api.KVCheckSession, Key: name, Session: pulse.session},
		{Verb: api.KVDelete, Key: name}, // so that the index moves even if another renewal wrote the same flags
		{Verb: api.KVLock, Key: name, Session: pulse.session, Value: pulse.value, Flags: pulse.flags},
	}
	renewed, err := remote.Ask(ctx, s.pool, func(ctx context.Context, a *agent) (bool, error) {
		o, err := a.calls.txn(ctx, ops)
		if err != nil || len(o.stale) > 0 {
			return false, err
		}
		session, _, err := a.calls.Session().Renew(pulse.session, writing(ctx))
		return session != nil, err
	})
	if renewed {
		s.remember(key, pulse)
	}
	return renewed, err
}

// replace gives an overdue pulse a new session. Consul may be ending the old one at this moment,
// and would acknowledge its renewal nonetheless.
func (s *store) replace(ctx context.Context, key string, pulse entry) (bool, error) {
	_, err := s.Commit(ctx, backend.Txn{
		If:   []backend.Condition{pulse.item(key).Unchanged()},
		Puts: []backend.Put{{Key: key, Value: pulse.value, TTL: pulse.ttl()}},
	})
	if errors.Is(err, backend.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
