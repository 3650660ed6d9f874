package state

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// Write stores body as the name's next version, and returns its number. Nothing changes unless body reads
// to its end without an error. If the fence refuses the write, the error is a [*lease.HeldError] and the
// number is that of the refused version, which is kept.
func (s *Store) Write(ctx context.Context, name string, claim lease.Claim, body io.Reader) (uint64, error) {
	return s.write(ctx, name, claim, body, 0)
}

// Revive is a [Store.Write] of what an earlier version holds, be it a refused one.
func (s *Store) Revive(ctx context.Context, name string, claim lease.Claim, number uint64) (uint64, error) {
	content, err := s.Find(ctx, name, number)
	if err != nil {
		return 0, err
	}
	defer s.pin(ctx, content.entry.ID)()
	return s.write(ctx, name, claim, content.open(ctx), content.Number)
}

func (s *Store) write(ctx context.Context, name string, claim lease.Claim, body io.Reader, source uint64) (uint64, error) {
	began := time.Now()
	h, _, err := s.head(ctx, name)
	if err != nil {
		return 0, err
	}
	u := s.newUpload(ctx, name)
	defer s.pin(ctx, u.ID)()
	p := &publication{upload: u, leases: s.leases, source: source, began: began, newestAtStart: h.next() - 1}
	if err = u.fill(body); err == nil {
		err = p.run(claim)
	}
	if !p.added {
		s.discard(ctx, u.marked.Key)
	}
	return p.number, err
}

// Delete leaves the name with no state, if the fence allows. It keeps the versions.
func (s *Store) Delete(ctx context.Context, name string, claim lease.Claim) error {
	if _, err := s.usableHead(ctx, name); err != nil {
		return err
	}
	return (&publication{upload: s.newUpload(ctx, name), leases: s.leases, deletes: true}).run(claim)
}

// publication makes an upload a version.
type publication struct {
	*upload
	leases  *lease.Manager
	deletes bool
	// source is the version that the upload is a copy of, if any.
	source   uint64
	identity string
	module   string
	// began is when the write arrived, and newestAtStart the newest version that its first read then found.
	began         time.Time
	newestAtStart uint64

	number uint64
	// added is set if the blob is surely a version now.
	added bool
}

// errPublished stops the fence from judging a write anew that was accepted by a commit whose answer was lost.
var errPublished = errors.New("published")

func (p *publication) run(claim lease.Claim) error {
	var adds bool
	p.identity, p.module = claim.Identity, claim.Module
	err := p.leases.Fence(p.ctx, p.name, claim, func(v lease.Verdict) (lease.StateChange, error) {
		txn, err := p.plan(v)
		change := lease.StateChange{Txn: txn, Deletes: p.deletes}
		if adds = len(txn.Puts) > 0; adds {
			change.Version = p.number
		}
		return change, err
	})
	if errors.Is(err, errPublished) {
		return nil
	}
	if _, refused := errors.AsType[*lease.HeldError](err); err == nil || refused {
		p.added = adds
	} else {
		p.number = 0
	}
	return err
}

func (p *publication) plan(v lease.Verdict) (txn backend.Txn, err error) {
	items, err := p.vault.get(p.ctx, append(usageKeys(), headKey(p.name), p.marked.Key)...)
	if err != nil {
		return txn, err
	}
	shards, headItem, mark := items[:usageShards], items[usageShards], items[usageShards+1]
	h, err := decode[head](headItem)
	if err != nil {
		return txn, err
	}
	version := p.version(v, h.next())
	added, about := p.entry(version)
	if done, ok := h.find(func(e entry) bool { return e.ID == p.ID }); ok {
		if p.number = done.Number; done.Refused {
			return txn, &lease.HeldError{Name: p.name, Holders: []lease.Lease{}, Reason: "the name was held by someone else"}
		}
		return txn, errPublished
	}
	// A repeat adds nothing. Nor does a stalled attempt that its own repeat has overtaken: it would undo later writes.
	alike := func(e entry) bool {
		return !p.deletes && e.Refused == added.Refused && e.Write == writeOf(p.keys.byID[e.Key], p.sha256, version.LeaseID)
	}
	same, repeats := h.find(func(e entry) bool { return e.Number >= p.newestAtStart && alike(e) })
	// If it stalled before its first read, only a clock can tell, and that may be another daemon's.
	_, overtaken := h.find(func(e entry) bool { return e.At > p.began.UnixMicro() && alike(e) })
	switch {
	case p.deletes && (v.Refusal != "" || h.Current == 0):
		return txn, nil
	case repeats:
		p.number = same.Number
		return txn, nil
	case overtaken, mark.Revision != p.marked.Revision:
		return txn, errStalled
	}

	before := h.bytes()
	p.number, h.Entries = added.Number, append(h.Entries, added)
	if p.deletes {
		h.Current = 0
	} else if v.Refusal == "" {
		h.Current = p.number
	}
	policy, _ := p.leases.Policy(p.name) // the fence has checked the name
	dropped, err := p.vault.makeRoom(&h, policy.KeepVersions.Value, before, shards)
	if err != nil {
		return txn, err
	}
	txn, err = replaceHead(headItem, h, shards[shardOf(p.name)], h.bytes()-before)
	p.publish(&txn, about)
	for _, e := range dropped {
		txn.Puts = append(txn.Puts, e.mark(p.name))
	}
	return txn, err
}

func (p *publication) version(v lease.Verdict, number uint64) lease.Version {
	version := lease.Version{
		Number: number, WrittenAt: time.Now().UTC(), Size: p.size, Refused: v.Refusal, Deleted: p.deletes,
		Identity: p.identity, Module: p.module, RestoredFrom: p.source,
	}
	if v.Author != nil {
		version.Who, version.LeaseID, version.Token = v.Author.Who, v.Author.ID, v.Author.Token
		version.Identity = cmp.Or(v.Author.Identity, p.identity)
	}
	return version
}

// makeRoom prunes a name that took before bytes until this write. In a store near its limit the name pays for the
// write with its own old versions, and at the limit it is refused if it would still grow. A new name has none to
// pay with, and its first write comes after its apply, so old versions leave the last tenth free.
func (v *Vault) makeRoom(h *head, keep int, before int64, shards []backend.Item) (dropped []entry, err error) {
	total, err := sumUsage(shards)
	if err != nil || v.limits.Total == 0 {
		return h.prune(keep, budget{v.limits.Name, v.limits.Name}), err
	}
	shareOf := func(quota int64) int64 { return before + max(0, quota-total) }
	old, most := shareOf(v.limits.Total/10*9), shareOf(v.limits.Total)
	if dropped = h.prune(keep, budget{min(v.limits.Name, old), min(v.limits.Name, most)}); h.bytes() > most {
		return nil, v.overQuota(total)
	}
	return dropped, nil
}

// replaceHead writes h over the head that was read, and counts the bytes by which that grows the name.
func replaceHead(old backend.Item, h head, shard backend.Item, growth int64) (backend.Txn, error) {
	used, err := decode[usage](shard)
	return backend.Txn{
		If:   []backend.Condition{old.Unchanged(), shard.Unchanged()},
		Puts: []backend.Put{put(old.Key, h), put(shard.Key, used+usage(growth))},
	}, err
}
