package lease

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"reflect"
	"slices"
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
func (m *Manager) write(ctx context.Context, txn backend.Txn) (backend.Revision, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancel()
	return m.store.Commit(ctx, txn)
}

// read returns a name's record with nothing dead in it. It commits only if something was.
func (m *Manager) read(ctx context.Context, name string) (*snapshot, error) {
	s, err := m.load(ctx, name)
	if err != nil {
		return nil, err
	}
	return m.withoutDead(ctx, s)
}

func (m *Manager) withoutDead(ctx context.Context, s *snapshot) (*snapshot, error) {
	if !s.reap(s.evidence) {
		return s, nil
	}
	err := m.update(ctx, s.name, func(reaped *snapshot) error {
		s = reaped
		return nil
	})
	return s, err
}

// update commits what decide does to a name's record, from which everything dead has been removed, and returns
// what decide returns: a refusal may change the record too. It calls decide again after a conflict and after a
// commit of unknown outcome, so decide must recognise its own work.
func (m *Manager) update(ctx context.Context, name string, decide func(*snapshot) error) error {
	return m.inTurn(ctx, name, func() error { return m.settle(ctx, name, nil, decide) })
}

// updateQuickly is update for a call that usually changes the record. It first decides on the record as last seen,
// which saves all reads if that is still current.
func (m *Manager) updateQuickly(ctx context.Context, name string, decide func(*snapshot) error) error {
	return m.inTurn(ctx, name, func() error { return m.settle(ctx, name, m.recall(name), decide) })
}

func (m *Manager) inTurn(ctx context.Context, name string, work func() error) error {
	done, err := m.turns.take(ctx, name)
	if err != nil {
		return err
	}
	if err = work(); errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil {
		done(err)
	} else {
		done(nil)
	}
	return err
}

func (m *Manager) settle(ctx context.Context, name string, recalled *snapshot, decide func(*snapshot) error) error {
	var doubted *snapshot
	if s := recalled; s != nil {
		// Only a commit proves that the record was current, and a refusal must say what the pulses show.
		if answer := decide(s); (answer == nil || errors.Is(answer, errQueued)) && s.changed() {
			switch err := m.commit(ctx, s); {
			case err == nil:
				return answer
			case inDoubt(err):
				doubted = s
			}
		}
	}
	for conflicts := 0; ; {
		s, err := m.load(ctx, name)
		if err != nil {
			return err
		}
		if doubted != nil && bytes.Equal(s.base.encoded, encode(doubted.record)) {
			m.report(doubted)
			doubted.change = change{record: doubted.record} // it has been told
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
		case doubted != nil || !inDoubt(err):
			return err
		default:
			doubted = s
		}
	}
}

// inDoubt reports whether a commit that failed so may have happened.
func inDoubt(err error) bool {
	return !errors.Is(err, backend.ErrConflict) && !errors.Is(err, backend.ErrFull) && !errors.Is(err, backend.ErrInvalid)
}

func (s *snapshot) changed() bool {
	additions := len(s.startPulses) + len(s.granted) + len(s.ended) + len(s.corrected)
	return additions > 0 || !reflect.DeepEqual(&s.record, &s.base.record)
}

func (m *Manager) commit(ctx context.Context, s *snapshot) (err error) {
	txn := s.extra
	txn.If = append(txn.If, s.unchanged...)
	if s.changed() {
		err = m.commitRecord(ctx, s, txn)
	} else if len(txn.Puts)+len(txn.Deletes) > 0 {
		_, err = m.write(ctx, txn)
	}
	if err == nil {
		m.report(s)
		m.guardProcesses(s.name, &s.record)
	}
	return err
}

func (m *Manager) commitRecord(ctx context.Context, s *snapshot, txn backend.Txn) (err error) {
	s.Revision++
	item := backend.Item{Key: activePrefix + s.name, Value: encode(s.record)}
	if !s.active() {
		item.Key, txn.Deletes = idlePrefix+s.name, append(txn.Deletes, item.Key)
	}
	txn.Puts = append(txn.Puts, backend.Put{Key: item.Key, Value: item.Value})
	next := s.clone()
	m.memo.set(s.name, &edition{record: next, encoded: item.Value}) // the watch may hear of it before the commit returns
	if len(s.granted) > 0 {
		txn.If = append(txn.If, s.freezes.item.Unchanged())
	}
	txn = m.withOutbox(&s.change, s.withUncleanMark(s.withPulsesAndHistory(txn)))
	item.Revision, err = m.write(ctx, txn)
	if err != nil {
		return err
	}
	m.memo.set(s.name, &edition{next, item.Value, whileStoredAs(item)})
	if s.committed != nil {
		s.committed()
	}
	m.listeners.changed(s.name, &next) // sooner than the watch would
	return nil
}

func (c *change) withPulsesAndHistory(txn backend.Txn) backend.Txn {
	for _, l := range c.startPulses {
		txn.Puts = append(txn.Puts, backend.Put{Key: pulseKey(c.name, l.ID), TTL: time.Duration(l.TTL)})
	}
	for _, past := range slices.Concat(c.ended, c.corrected, c.acknowledged) {
		entry := backend.Put{Key: historyKey(c.name, past.number), Value: encode(past)}
		txn.Puts = append(txn.Puts, entry, timelinePut(past))
	}
	for _, past := range c.ended {
		if past.Witness != WitnessNone {
			txn.Deletes = append(txn.Deletes, pulseKey(c.name, past.ID))
		}
	}
	txn.Deletes = append(txn.Deletes, c.obsolete...)
	return txn
}
