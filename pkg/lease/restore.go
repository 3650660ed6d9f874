package lease

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// restorePhase is how far a restore has come. In any but the empty one, managers serve nothing.
type restorePhase string

const (
	// restoreClaimed keeps every name from its first use, while the restore makes sure that none has had one.
	restoreClaimed restorePhase = "claimed"
	// restoreFilling says that all in the store comes from a restore, so the next may clear it away.
	restoreFilling restorePhase = "filling"

	maxToken = 1 << 52
)

// Import fills a store in which no name has ever been used, or that an unfinished Import has left, and refuses any
// other with an [*InvalidError]. It calls fill once, which adds each archive, and makes its own changes by commit.
//
// Until fill has succeeded, every manager of the store refuses every call. After that all tokens, those of new names
// too, lie above the archives' and above the time in Unix microseconds, and so above any given since the backup.
func Import(ctx context.Context, store backend.Store, fill func(add func(Archive) error, commit func(backend.Txn) error) error) error {
	r := &restoration{ctx: ctx, m: &Manager{store: store}}
	if err := r.claim(); err != nil {
		return err
	}
	for _, prefix := range []string{idlePrefix, historyFamily} {
		if err := r.m.walk(ctx, prefix, r.delete); err != nil {
			return err
		}
	}
	if err := fill(r.add, r.commit); err != nil {
		return err
	}
	r.meta.TokenFloor = max(r.meta.TokenFloor, uint64(time.Now().UnixMicro()))
	return r.enter("")
}

type restoration struct {
	ctx  context.Context
	m    *Manager
	meta meta
	// mine holds until another restore takes over.
	mine backend.Condition
}

var errTakenOver = invalid("another restore into this store has begun, and takes over from this one")

func (r *restoration) commit(txn backend.Txn) error {
	txn.If = append(txn.If, r.mine)
	_, err := r.m.write(r.ctx, txn)
	if errors.Is(err, backend.ErrConflict) {
		if items, err := r.m.get(r.ctx, metaKey); err == nil && items[0].Revision != r.mine.Revision {
			return errTakenOver
		}
	}
	return err
}

func (r *restoration) enter(phase restorePhase) (err error) {
	r.meta.Restore = phase
	r.mine.Revision, err = r.m.write(r.ctx, backend.Txn{If: []backend.Condition{r.mine}, Puts: []backend.Put{{Key: metaKey, Value: encode(r.meta)}}})
	if errors.Is(err, backend.ErrConflict) {
		return errTakenOver
	}
	return err
}

func (r *restoration) claim() error {
	found, item, err := r.m.meta(r.ctx)
	if err != nil {
		return err
	}
	if r.meta, r.mine = found, item.Unchanged(); !item.Exists() {
		r.meta = newMeta()
	}
	if r.meta.Restore == "" {
		if err := r.checkUnused(); err != nil {
			return err
		}
		if err := r.enter(restoreClaimed); err != nil {
			return err
		}
	}
	if r.meta.Restore == restoreClaimed {
		if err := r.checkUnused(); err != nil {
			return errors.Join(err, r.enter(""))
		}
	}
	return r.enter(restoreFilling)
}

func (r *restoration) checkUnused() error {
	for _, prefix := range []string{activePrefix, idlePrefix} {
		items, err := r.m.list(r.ctx, prefix, "", 1)
		if err != nil {
			return err
		}
		if len(items) > 0 {
			return invalid("the store is in use: it has the name %q. A restore needs an empty store, such as a new folder or prefix",
				items[0].Key[len(prefix):])
		}
	}
	return nil
}

func (r *restoration) delete(items []backend.Item) error {
	var txn backend.Txn
	for _, item := range items {
		txn.Deletes = append(txn.Deletes, item.Key)
	}
	return r.commit(txn)
}

// add leaves the record's token at zero, so that its next grant asks for the floor, as a new name's does.
func (r *restoration) add(a Archive) error {
	if err := CheckName(a.Name); err != nil {
		return err
	}
	unknowable := func(l ArchivedLease) bool { return len(l.SecretHash) < spentMark }
	if a.Token >= maxToken || len(a.History) > historyLength || slices.ContainsFunc(a.History, unknowable) {
		return invalid("the archive of %s is not one that lockd wrote", a.Name)
	}
	r.meta.TokenFloor = max(r.meta.TokenFloor, a.Token)
	restored := record{Revision: 1, HasState: a.HasState, Previous: a.Previous, RefusedVersion: a.RefusedVersion}
	var puts []backend.Put
	for _, l := range a.History {
		restored.noteEnding(secretHash(l.SecretHash))
		past := pastLease{Ended: l.Ended, Secret: secretHash(l.SecretHash), SawNoState: l.SawNoState}
		puts = append(puts, backend.Put{Key: historyKey(a.Name, restored.Endings), Value: encode(past)})
	}
	puts = append(puts, backend.Put{Key: idlePrefix + a.Name, Value: encode(restored)})
	return r.putAll(puts)
}

func (r *restoration) putAll(puts []backend.Put) error {
	for len(puts) > 0 {
		n := min(len(puts), backend.MaxOperations-1)
		for n > 1 && (backend.Txn{If: []backend.Condition{r.mine}, Puts: puts[:n]}).Validate() != nil {
			n /= 2
		}
		if err := r.commit(backend.Txn{Puts: puts[:n]}); err != nil {
			return err
		}
		puts = puts[n:]
	}
	return nil
}
