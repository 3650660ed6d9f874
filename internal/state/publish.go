package state

import (
	"cmp"
	"errors"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// publication makes an upload a version of its name, in one commit that the lease manager fences.
type publication struct {
	*upload
	leases *lease.Manager
	claim  lease.Claim
	// deletes is set if the upload is empty, and the version records a deletion.
	deletes bool
	// restoredFrom is the version that the upload is a copy of, if any.
	restoredFrom uint64
	// began is when the write arrived, and newestAtStart the newest version that its first read then found.
	began         time.Time
	newestAtStart uint64

	// number is the version that holds the write. commit sets it, and sets added if this blob is surely that version.
	number uint64
	added  bool
}

// errPublished ends the fence's retries when an earlier attempt, whose answer was lost, turns out to have committed.
// Judged again, an accepted write could be refused because its lease has ended since.
var errPublished = errors.New("published")

func (p *publication) commit() error {
	var adds bool
	err := p.leases.Fence(p.ctx, p.name, p.claim, func(verdict lease.Verdict) (lease.StateChange, error) {
		txn, err := p.plan(verdict)
		change := lease.StateChange{Txn: txn, Deletes: p.deletes}
		adds = len(txn.Puts) > 0
		if adds {
			change.Version = p.number
		}
		return change, err
	})
	_, refused := errors.AsType[*lease.HeldError](err)
	switch {
	case errors.Is(err, errPublished):
		return nil
	case err == nil, refused:
		p.added = adds
	default:
		p.number = 0
	}
	return err
}

// plan returns the commit that adds the version, or an empty one if there is nothing to add.
// The fence calls it again after a conflict, and after a commit of unknown outcome.
func (p *publication) plan(verdict lease.Verdict) (backend.Txn, error) {
	var nothing backend.Txn
	items, err := p.repo.get(p.ctx, append(usageKeys(), manifestKey(p.name), p.tombstoneKey())...)
	if err != nil {
		return nothing, err
	}
	shards, manifestItem, tombstoneItem := items[:usageShards], items[usageShards], items[usageShards+1]
	m, err := decode[manifest](manifestItem)
	if err != nil {
		return nothing, err
	}

	own, published := m.find(func(e entry) bool { return e.ID == p.ID })
	if published {
		p.number = own.Number
		if own.Refused {
			const reason = "the name was held by someone else"
			return nothing, &lease.HeldError{Name: p.name, Holders: []lease.Lease{}, Reason: reason}
		}
		return nothing, errPublished
	}

	version := p.version(verdict, m.newest()+1)
	// A retry of the latest write adds nothing. Nor does a stalled attempt whose own retry has overtaken it, since
	// that would undo the writes that followed the retry.
	same, repeated := m.find(func(e entry) bool { return e.Number >= p.newestAtStart && p.isSameWrite(e, version) })
	// If the attempt stalled before its first read, only the time can show that, and it may be another daemon's time.
	_, overtaken := m.find(func(e entry) bool { return e.At > p.began.UnixMicro() && p.isSameWrite(e, version) })
	switch {
	case p.deletes && (verdict.Refusal != "" || m.Current == 0):
		return nothing, nil
	case repeated:
		p.number = same.Number
		return nothing, nil
	case overtaken, p.collected(tombstoneItem):
		return nothing, errStalled
	}
	p.number = version.Number
	return p.addVersion(version, m, manifestItem, shards)
}

// isSameWrite reports whether e has this upload's content, written under the same lease and with the same verdict.
func (p *publication) isSameWrite(e entry, version lease.Version) bool {
	refused := version.Refused != ""
	if p.deletes || e.Refused != refused {
		return false
	}
	return e.Fingerprint == fingerprint(p.keys.byID[e.Key], p.sha256, version.LeaseID)
}

// addVersion returns the commit that lists the upload in the manifest, and prunes older versions to make room.
func (p *publication) addVersion(
	version lease.Version, m manifest, manifestItem backend.Item, shards []backend.Item,
) (backend.Txn, error) {
	before := m.bytes()
	added, meta := p.describe(version)
	m.Entries = append(m.Entries, added)
	if p.deletes {
		m.Current = 0
	} else if !added.Refused {
		m.Current = added.Number
	}
	policy, _ := p.leases.Policy(p.name) // the fence has checked the name
	dropped, err := p.repo.makeRoom(&m, policy.KeepVersions.Value, before, shards)
	if err != nil {
		return backend.Txn{}, err
	}
	txn, err := replaceManifest(manifestItem, m, shards[shardOf(p.name)], m.bytes()-before)
	p.publish(&txn, meta)
	for _, e := range dropped {
		txn.Puts = append(txn.Puts, e.putTombstone(p.name))
	}
	return txn, err
}

func (p *publication) version(verdict lease.Verdict, number uint64) lease.Version {
	version := lease.Version{
		Number:       number,
		WrittenAt:    time.Now().UTC(),
		Size:         p.size,
		Refused:      verdict.Refusal,
		Deleted:      p.deletes,
		Identity:     p.claim.Identity,
		Module:       p.claim.Module,
		RestoredFrom: p.restoredFrom,
	}
	author := verdict.Author
	if author != nil {
		version.Who, version.LeaseID, version.Token = author.Who, author.ID, author.Token
		version.Identity = cmp.Or(author.Identity, p.claim.Identity)
	}
	return version
}
