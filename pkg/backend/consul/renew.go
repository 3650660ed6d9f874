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
	// If the hint has expired, another daemon has probably been renewing the pulse, so it is read again.
	hint := s.hints.Get(key)
	if hint.isPulse() && time.Now().Before(hint.expires()) {
		renewed, err := s.renewSession(ctx, key, hint)
		if renewed || err != nil {
			return err
		}
	}
	for range renewTries {
		entries, err := s.fetch(ctx, key)
		if err != nil {
			return err
		}
		pulse, renew := entries[key], s.renewSession
		if !pulse.isPulse() {
			return backend.ErrLapsed
		}
		if time.Now().After(pulse.expires()) {
			renew = s.replaceSession
		}
		renewed, err := renew(ctx, key, pulse)
		if renewed || err != nil {
			return err
		}
	}
	return errors.New("the renewal was not confirmed: the pulse kept changing in Consul")
}

// renewSession rewrites the key, which restarts the countdown of every [reaper], and then renews the session.
// The write needs a quorum, so it comes first: a leader that is deposed after it has a successor that restarts the
// session's TTL anyway. It reports false if the key or its session has changed.
func (s *store) renewSession(ctx context.Context, key string, pulse entry) (bool, error) {
	name := s.names.encode(key)
	pulse.flags = pulseFlags(pulse.ttl())
	ops := []api.KVTxnOp{
		{Verb: api.KVCheckSession, Key: name, Session: pulse.session},
		{Verb: api.KVDelete, Key: name}, // so that the index moves even if another renewal wrote the same flags
		{Verb: api.KVLock, Key: name, Session: pulse.session, Value: pulse.value, Flags: pulse.flags},
	}
	renewed, err := remote.Retry(ctx, s.pool, func(ctx context.Context, a *agent) (bool, error) {
		o, err := a.calls.txn(ctx, ops)
		if err != nil || len(o.stale) > 0 {
			return false, err
		}
		session, _, err := a.calls.Session().Renew(pulse.session, writeOptions(ctx))
		return session != nil, err
	})
	if renewed {
		s.remember(key, pulse)
	}
	return renewed, err
}

// replaceSession gives an overdue pulse a new session. Consul may be ending the old one at this moment,
// and would acknowledge its renewal nonetheless.
func (s *store) replaceSession(ctx context.Context, key string, pulse entry) (bool, error) {
	_, err := s.Commit(ctx, backend.Txn{
		If:   []backend.Condition{pulse.item(key).Unchanged()},
		Puts: []backend.Put{{Key: key, Value: pulse.value, TTL: pulse.ttl()}},
	})
	if errors.Is(err, backend.ErrConflict) {
		return false, nil
	}
	return err == nil, err
}
