package lease

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease/internal/storekey"
)

// restorePhase is how far a restore has come. Managers serve nothing until it is restoreNone again.
type restorePhase string

const (
	restoreNone restorePhase = ""
	// restoreClaimed blocks the first use of any name, while the restore checks that no name has been used.
	restoreClaimed restorePhase = "claimed"
	// restoreFilling means that everything in the store comes from a restore, so another restore may delete it.
	restoreFilling restorePhase = "filling"
)

// maxToken is above any token that lockd grants, so an archive that reaches it is not lockd's.
const maxToken = 1 << 52

var errTakenOver = invalid("another restore into this store has begun, and takes over from this one")

// Import fills a store in which no name has ever been used, or that an unfinished Import has left, and refuses any
// other with an [*InvalidError]. It calls fill once, which adds each archive, and makes its own changes by commit.
//
// Until fill has succeeded, every manager of the store refuses every call. After that all tokens, those of new names
// too, lie above the archives' and above the time in Unix microseconds, and so above any given since the backup.
func Import(
	ctx context.Context, store backend.Store, fill func(add func(Archive) error, commit func(backend.Txn) error) error,
) error {
	r := &restorer{ctx: ctx, store: withStoreTimeout(store)}
	err := r.claim()
	if err != nil {
		return err
	}
	// An unfinished restore may have left records and history.
	for _, prefix := range []string{storekey.IdlePrefix, storekey.HistoryPrefix} {
		err = forEachBatch(ctx, r.store, prefix, r.delete)
		if err != nil {
			return err
		}
	}
	err = fill(r.add, r.commit)
	if err != nil {
		return err
	}
	r.meta.TokenFloor = max(r.meta.TokenFloor, uint64(time.Now().UnixMicro()))
	return r.setPhase(restoreNone)
}

// ImportFreezes returns the commit with which the fill of an [Import] adds freezes to those that the store has.
func ImportFreezes(ctx context.Context, store backend.Store, imported []Freeze) (backend.Txn, error) {
	existing := &freezes{store: withStoreTimeout(store)}
	stored, err := existing.read(ctx)
	if err != nil {
		return backend.Txn{}, err
	}
	all := stored.inForce(time.Now())
	for _, f := range imported {
		i, found := findFreeze(all, f.Pattern)
		if !found {
			all = slices.Insert(all, i, f)
		}
	}
	return stored.replaceWith(all), nil
}

// restorer is the state of one [Import].
type restorer struct {
	ctx   context.Context
	store backend.Store
	meta  meta
	// metaUnchanged is a condition of every commit. It fails once another restore has taken over.
	metaUnchanged backend.Condition
}

// claim takes the store to restoreFilling, from whichever phase it is in.
func (r *restorer) claim() error {
	found, item, err := readMeta(r.ctx, r.store)
	if err != nil {
		return err
	}
	r.meta = found
	r.metaUnchanged = item.Unchanged()
	if !item.Exists() {
		r.meta = newMeta()
	}
	if r.meta.Restore == restoreNone {
		// Checking before the claim keeps a mistaken restore from blocking a store that is in use.
		err = r.checkUnused()
		if err != nil {
			return err
		}
		err = r.setPhase(restoreClaimed)
		if err != nil {
			return err
		}
	}
	if r.meta.Restore == restoreClaimed {
		// A name may have been used between the first check and the claim.
		err = r.checkUnused()
		if err != nil {
			undoErr := r.setPhase(restoreNone)
			return errors.Join(err, undoErr)
		}
	}
	return r.setPhase(restoreFilling)
}

func (r *restorer) checkUnused() error {
	for _, prefix := range storekey.RecordPrefixes() {
		items, err := r.store.List(r.ctx, prefix, "", 1)
		if err != nil {
			return err
		}
		if len(items) > 0 {
			return invalid("the store is in use: it has the name %q. "+
				"A restore needs an empty store, such as a new folder or prefix", storekey.NameOfRecord(items[0].Key))
		}
	}
	return nil
}

func (r *restorer) setPhase(phase restorePhase) (err error) {
	r.meta.Restore = phase
	txn := backend.Txn{
		If:   []backend.Condition{r.metaUnchanged},
		Puts: []backend.Put{{Key: storekey.Meta, Value: encode(r.meta)}},
	}
	r.metaUnchanged.Revision, err = r.store.Commit(r.ctx, txn)
	if errors.Is(err, backend.ErrConflict) {
		return errTakenOver
	}
	return err
}

// commit commits txn unless another restore has taken over.
func (r *restorer) commit(txn backend.Txn) error {
	txn.If = append(txn.If, r.metaUnchanged)
	_, err := r.store.Commit(r.ctx, txn)
	if !errors.Is(err, backend.ErrConflict) {
		return err
	}
	// The conflict may instead be with a condition of the caller's own.
	items, readErr := r.store.Get(r.ctx, storekey.Meta)
	if readErr == nil && items[0].Revision != r.metaUnchanged.Revision {
		return errTakenOver
	}
	return err
}

func (r *restorer) delete(items []backend.Item) error {
	var txn backend.Txn
	for _, item := range items {
		txn.Deletes = append(txn.Deletes, item.Key)
	}
	return r.commit(txn)
}

// add writes one name. It leaves the record's token at zero, so that the next grant reads the token floor from the
// store's meta, as the first grant of a new name does.
func (r *restorer) add(a Archive) error {
	err := CheckName(a.Name)
	if err != nil {
		return err
	}
	hashTooShort := func(l ArchivedLease) bool { return len(l.SecretHash) < shortHashLength }
	if a.Token >= maxToken || len(a.History) > historyLength || slices.ContainsFunc(a.History, hashTooShort) {
		return invalid("the archive of %s is not one that lockd wrote", a.Name)
	}
	r.meta.TokenFloor = max(r.meta.TokenFloor, a.Token)
	restored := record{Revision: 1, HasState: a.HasState, Previous: a.Previous, RefusedVersion: a.RefusedVersion}
	var puts []backend.Put
	for _, l := range a.History {
		secret := secretHash(l.SecretHash)
		restored.countEnding(secret)
		entry := historyEntry{Ended: l.Ended, Secret: secret, SawNoState: l.SawNoState, number: restored.Endings}
		puts = append(puts, historyPut(a.Name, entry))
	}
	puts = append(puts, backend.Put{Key: storekey.Idle(a.Name), Value: encode(restored)})
	return r.putAll(puts)
}

// putAll writes puts in order, in as many commits as it takes to stay within the store's limits.
func (r *restorer) putAll(puts []backend.Put) error {
	for len(puts) > 0 {
		n := min(len(puts), backend.MaxOperations-1)
		for n > 1 && !r.fitsOneCommit(puts[:n]) {
			n /= 2
		}
		err := r.commit(backend.Txn{Puts: puts[:n]})
		if err != nil {
			return err
		}
		puts = puts[n:]
	}
	return nil
}

func (r *restorer) fitsOneCommit(puts []backend.Put) bool {
	txn := backend.Txn{If: []backend.Condition{r.metaUnchanged}, Puts: puts}
	return txn.Validate() == nil
}
