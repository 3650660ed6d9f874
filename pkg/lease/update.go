package lease

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

const (
	// storeTimeout bounds one call to the store, so that a store that hangs reads as one that is down.
	storeTimeout = 5 * time.Second
	// roomyRecord is the size below which a record takes new waiters and sharers. The rest of a commit is
	// kept for what must never be refused: endings, stops and state.
	roomyRecord = backend.MaxBytes - 112<<10
)

func (m *Manager) get(ctx context.Context, keys ...string) ([]backend.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return m.store.Get(ctx, keys...)
}

func (m *Manager) list(ctx context.Context, prefix, after string, limit int) ([]backend.Item, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return m.store.List(ctx, prefix, after, limit)
}

// write does not stop halfway for a caller that hangs up, which would leave the outcome unknown.
func (m *Manager) write(ctx context.Context, txn backend.Txn) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	_, err := m.store.Commit(ctx, txn)
	return err
}

// read returns a name's record with nothing dead in it. It commits only if something was.
func (m *Manager) read(ctx context.Context, name string) (*snapshot, error) {
	s, err := m.load(ctx, name)
	if err != nil || !s.reap(s.evidence) {
		return s, err
	}
	err = m.update(ctx, name, func(reaped *snapshot) error {
		s = reaped
		return nil
	})
	return s, err
}

// update commits what decide does to a name's record, from which everything dead has been removed, and returns
// what decide returns: a refusal may change the record too. It calls decide again after a conflict and after a
// commit of unknown outcome, so decide must recognise its own work.
func (m *Manager) update(ctx context.Context, name string, decide func(*snapshot) error) (err error) {
	done, err := m.turns.take(ctx, name)
	if err != nil {
		return err
	}
	defer func() {
		if errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
			done(err)
		} else {
			done(nil)
		}
	}()
	var doubted *snapshot
	for conflicts := 0; ; {
		s, err := m.load(ctx, name)
		if err != nil {
			return err
		}
		if doubted != nil && bytes.Equal(s.source.Value, encode(doubted.record)) {
			m.report(doubted)
			doubted.granted, doubted.ended = nil, nil
		}
		var answer error
		reaped := s.reap(s.evidence)
		if !reaped {
			answer = decide(s)
		}
		switch err := m.commit(ctx, s); {
		case err == nil && !reaped:
			return answer
		case err == nil:
		case errors.Is(err, backend.ErrConflict):
			conflicts++
			pause(ctx, rand.N(time.Duration(min(conflicts, 20))*time.Millisecond))
		case doubted != nil || errors.Is(err, backend.ErrFull) || errors.Is(err, backend.ErrInvalid):
			return err
		default:
			doubted = s
		}
	}
}

func (m *Manager) commit(ctx context.Context, s *snapshot) error {
	txn := s.txn(&m.memo)
	if len(txn.Puts)+len(txn.Deletes) > 0 {
		if err := m.write(ctx, txn); err != nil {
			return err
		}
	}
	m.report(s)
	m.guardProcesses(s.name, &s.record)
	return nil
}

func (s *snapshot) txn(m *memo) backend.Txn {
	txn := s.extra
	txn.If = append(txn.If, s.unchanged...)
	if len(s.startPulses) == 0 && bytes.Equal(encode(s.record), s.source.Value) {
		return txn
	}
	s.Revision++
	key := activePrefix + s.name
	if !s.active() {
		key, txn.Deletes = idlePrefix+s.name, append(txn.Deletes, key)
	}
	encoded := encode(s.record)
	m.note(encoded, s.record)
	txn.Puts = append(txn.Puts, backend.Put{Key: key, Value: encoded})
	for _, l := range s.startPulses {
		txn.Puts = append(txn.Puts, backend.Put{Key: pulseKey(s.name, l.ID), TTL: time.Duration(l.TTL)})
	}
	for i, past := range s.ended {
		number := s.Endings - uint64(len(s.ended)-1-i)
		txn.Puts = append(txn.Puts, backend.Put{Key: historyKey(s.name, number), Value: encode(past)})
		if past.Witness != WitnessNone {
			txn.Deletes = append(txn.Deletes, pulseKey(s.name, past.ID))
		}
		if number > historyLength {
			txn.Deletes = append(txn.Deletes, historyKey(s.name, number-historyLength))
		}
	}
	return txn
}

func (m *Manager) report(s *snapshot) {
	for _, past := range s.ended {
		level := slog.LevelInfo
		if past.End != EndReleased && !past.Hold {
			level = slog.LevelWarn
		}
		m.log(level, "lease ended", past.Lease, slog.String("end", string(past.End)))
		if m.options.OnEnd != nil {
			m.options.OnEnd(past.Ended)
		}
	}
	for _, l := range s.granted {
		m.log(slog.LevelInfo, "lease granted", l, slog.String("witness", string(l.Witness)))
	}
}

func (m *Manager) log(level slog.Level, message string, l Lease, more slog.Attr) {
	m.options.Log.LogAttrs(m.life, level, message, slog.String("name", l.Name), slog.String("id", l.ID),
		slog.Uint64("token", l.Token), slog.String("who", l.Who), slog.String("operation", l.Operation), more)
}
