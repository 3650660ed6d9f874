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
	"github.com/lockd/lockd/pkg/lease/internal/background"
	"github.com/lockd/lockd/pkg/lease/internal/namelock"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// committer makes every change that a manager makes to a record: it reads the record, applies a step to it, commits
// the result on condition that the record is unchanged, and starts again if it was not.
type committer struct {
	store       backend.Store
	reader      *reader
	cache       *recordCache
	history     *history
	subscribers *subscribers
	reporter    *reporter
	// outbox is [Options.Outbox].
	outbox func(Event) (put backend.Put, wanted bool)
	// afterCommit is called with the record after each step, whether or not that changed it.
	afterCommit func(name string, r *record)

	locks namelock.Locks
}

// A step applies rules to a snapshot that has no dead holder or waiter, and returns the answer for the caller.
// Whatever it has changed is committed, even if the answer is an error: a refusal may change the record too.
//
// A step runs again after a conflict and after a commit of unknown outcome, so it must detect its own earlier work.
type step func(*snapshot) (answer error)

// updateCacheFirst is [committer.update] for a call that usually changes the record. It first tries the step on the
// cached record, which saves all reads if that is still current. Otherwise it falls back to reading the store.
func (c *committer) updateCacheFirst(ctx context.Context, name string, apply step) error {
	return c.withNameLock(ctx, name, func() error {
		s := c.reader.fromCache(name)
		if s == nil {
			return c.updateFromStore(ctx, name, apply, nil)
		}
		answer := apply(s)
		// Only a commit proves that the cached record was current, and a refusal must show the pulses' times.
		refused := answer != nil && !errors.Is(answer, errQueued)
		if refused || !s.changed() {
			return c.updateFromStore(ctx, name, apply, nil)
		}
		err := c.commit(ctx, s)
		switch {
		case err == nil:
			return answer
		case outcomeUnknown(err):
			return c.updateFromStore(ctx, name, apply, s)
		default:
			return c.updateFromStore(ctx, name, apply, nil)
		}
	})
}

// update applies a step to a name's record and commits the result. It returns the step's answer or the store's error.
func (c *committer) update(ctx context.Context, name string, apply step) error {
	return c.withNameLock(ctx, name, func() error { return c.updateFromStore(ctx, name, apply, nil) })
}

// withNameLock runs this daemon's updates of one name one at a time.
func (c *committer) withNameLock(ctx context.Context, name string, work func() error) error {
	unlock, err := c.locks.Lock(ctx, name)
	if err != nil {
		return err
	}
	err = work()
	storeTimedOut := errors.Is(err, context.DeadlineExceeded) && ctx.Err() == nil
	if storeTimedOut {
		unlock(err)
	} else {
		unlock(nil)
	}
	return err
}

// updateFromStore is the retry loop. It retries every conflict, but only one commit of unknown outcome.
// unconfirmed is the snapshot of such a commit, or nil if there has been none.
func (c *committer) updateFromStore(ctx context.Context, name string, apply step, unconfirmed *snapshot) error {
	conflicts := 0
	for {
		s, err := c.reader.load(ctx, name)
		if err != nil {
			return err
		}
		if unconfirmed != nil && bytes.Equal(s.base.encoded, encode(unconfirmed.record)) {
			// The commit did succeed. Keeping only its record stops a later round from reporting it again.
			c.report(unconfirmed)
			unconfirmed.change = change{record: unconfirmed.record}
		}

		// A store limits the size of one commit. Expiries are committed by themselves, and the step runs in a later
		// round, so that the two together cannot exceed that limit.
		expired := s.applyExpiries(s.signsOfLife())
		var answer error
		if !expired {
			answer = apply(s)
		}

		err = c.commit(ctx, s)
		switch {
		case err == nil && expired:
			continue
		case err == nil:
			return answer
		case errors.Is(err, backend.ErrConflict):
			conflicts++
			backOff(ctx, conflicts)
		case outcomeUnknown(err) && unconfirmed == nil:
			unconfirmed = s
		default:
			return err
		}
	}
}

// backOff sleeps for a random time that grows with the number of conflicts, so that two daemons stop colliding.
func backOff(ctx context.Context, conflicts int) {
	limit := time.Duration(min(conflicts, 20)) * time.Millisecond
	background.Sleep(ctx, rand.N(limit))
}

// outcomeUnknown reports whether a commit that returned err may have happened all the same.
func outcomeUnknown(err error) bool {
	rejected := errors.Is(err, backend.ErrConflict) ||
		errors.Is(err, backend.ErrFull) ||
		errors.Is(err, backend.ErrInvalid)
	return !rejected
}

// commit writes what a step has changed. It makes no call to the store if that is nothing.
func (c *committer) commit(ctx context.Context, s *snapshot) (err error) {
	txn := s.extra
	txn.If = append(txn.If, s.conditions...)
	if s.changed() {
		err = c.commitRecord(ctx, s, txn)
	} else if len(txn.Puts)+len(txn.Deletes) > 0 {
		_, err = c.store.Commit(ctx, txn)
	}
	if err != nil {
		return err
	}
	c.report(s)
	c.afterCommit(s.name, &s.record)
	return nil
}

// changed reports whether the record has to be written.
func (s *snapshot) changed() bool {
	additions := len(s.newPulses) + len(s.granted) + len(s.ended) + len(s.corrected)
	return additions > 0 || !reflect.DeepEqual(&s.record, &s.base.record)
}

// commitRecord adds the record to txn, with every key that has to change together with it, and commits that.
func (c *committer) commitRecord(ctx context.Context, s *snapshot, txn backend.Txn) (err error) {
	s.Revision++
	item := backend.Item{Key: storekey.Active(s.name), Value: encode(s.record)}
	if !s.active() {
		txn.Deletes = append(txn.Deletes, item.Key)
		item.Key = storekey.Idle(s.name)
	}
	txn.Puts = append(txn.Puts, backend.Put{Key: item.Key, Value: item.Value})
	if len(s.granted) > 0 {
		// A freeze that has started since the read must stop this grant.
		txn.If = append(txn.If, s.freezes.item.Unchanged())
	}
	addPulsesAndHistory(&txn, &s.change)
	addUncleanIndex(&txn, s)
	c.addEvents(&txn, &s.change)

	// The watch may deliver the record before the commit returns. Caching it now saves decoding it then.
	next := s.clone()
	c.cache.put(s.name, &cachedRecord{record: next, encoded: item.Value})
	item.Revision, err = c.store.Commit(ctx, txn)
	if err != nil {
		return err
	}
	c.cache.put(s.name, &cachedRecord{record: next, encoded: item.Value, conditions: conditionsFor(item)})
	if s.onCommit != nil {
		s.onCommit()
	}
	c.subscribers.notify(s.name, &next) // sooner than the watch would
	return nil
}

func addPulsesAndHistory(txn *backend.Txn, c *change) {
	for _, l := range c.newPulses {
		txn.Puts = append(txn.Puts, backend.Put{Key: storekey.LeasePulse(c.name, l.ID), TTL: time.Duration(l.TTL)})
	}
	for _, entry := range slices.Concat(c.ended, c.corrected, c.acknowledged) {
		txn.Puts = append(txn.Puts, historyPut(c.name, entry), timelinePut(entry))
	}
	for _, entry := range c.ended {
		if entry.Witness != WitnessNone {
			txn.Deletes = append(txn.Deletes, storekey.LeasePulse(c.name, entry.ID))
		}
	}
	txn.Deletes = append(txn.Deletes, c.obsoleteKeys...)
}

// addUncleanIndex keeps the index of unclean names in step with the record's Previous.
func addUncleanIndex(txn *backend.Txn, s *snapshot) {
	if s.Previous == s.base.Previous {
		return
	}
	if s.Previous == nil {
		txn.Deletes = append(txn.Deletes, storekey.Unclean(s.name))
	} else {
		txn.Puts = append(txn.Puts, uncleanPut(s.name))
	}
}

func (c *committer) addEvents(txn *backend.Txn, changed *change) {
	if c.outbox == nil {
		return
	}
	for _, event := range changed.events() {
		put, wanted := c.outbox(event)
		if wanted {
			txn.Puts = append(txn.Puts, put)
		}
	}
}

// report does what must happen once for each commit that is known to have succeeded.
func (c *committer) report(s *snapshot) {
	c.history.trimIfDue(&s.change)
	c.reporter.committed(&s.change)
}

// read returns a name's record with no dead holder or waiter. It commits only if it had to remove one.
func (c *committer) read(ctx context.Context, name string) (*snapshot, error) {
	s, err := c.reader.load(ctx, name)
	if err != nil {
		return nil, err
	}
	return c.withoutDead(ctx, s)
}

// withoutDead returns s if nothing in it has expired. Otherwise it commits the expiries, and returns a new snapshot.
func (c *committer) withoutDead(ctx context.Context, s *snapshot) (*snapshot, error) {
	needsExpiry := s.applyExpiries(s.signsOfLife())
	if !needsExpiry {
		return s, nil
	}
	err := c.update(ctx, s.name, func(current *snapshot) error {
		s = current
		return nil
	})
	return s, err
}

// sweep commits what has expired in a name's record, and does nothing else.
func (c *committer) sweep(ctx context.Context, name string) error {
	return c.update(ctx, name, func(*snapshot) error { return nil })
}
