package state

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// Write stores body as the name's next version, and returns its number. Nothing changes unless body reads
// to its end without an error. If the fence refuses the write, the error is a [*lease.HeldError] and the
// number is that of the refused version, which is kept.
func (s *Store) Write(ctx context.Context, name string, claim lease.Claim, body io.Reader) (uint64, error) {
	began := time.Now()
	h, err := s.head(ctx, name)
	if err != nil {
		return 0, err
	}
	u := s.newUpload(ctx)
	defer s.pin(ctx, u.blob)()
	p := &publication{upload: u, name: name, began: began, newestAtStart: h.next() - 1}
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
	return (&publication{upload: s.newUpload(ctx), name: name, deletes: true}).run(claim)
}

// publication makes an upload a version.
type publication struct {
	*upload
	name     string
	deletes  bool
	identity string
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
	p.identity = claim.Identity
	err := p.store.leases.Fence(p.ctx, p.name, claim, func(v lease.Verdict) (lease.StateChange, error) {
		txn, err := p.plan(v)
		adds = len(txn.Puts) > 0
		return lease.StateChange{Txn: txn, Deletes: p.deletes}, err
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
	items, err := p.store.get(p.ctx, append(usageKeys(), headKey(p.name), p.marked.Key)...)
	if err != nil {
		return txn, err
	}
	shards, headItem, mark := items[:usageShards], items[usageShards], items[usageShards+1]
	h, err := decode[head](headItem)
	if err != nil {
		return txn, err
	}
	version := p.version(v, h.next())
	added := entry{
		Number: version.Number, Blob: p.blob, Stored: p.stored, Refused: v.Refusal != "",
		Write: writeOf(version), At: version.WrittenAt.UnixMicro(),
	}
	if done, ok := h.find(func(e entry) bool { return e.Blob == p.blob }); ok {
		if p.number = done.Number; done.Refused {
			return txn, &lease.HeldError{Name: p.name, Holders: []lease.Lease{}, Reason: "the name was held by someone else"}
		}
		return txn, errPublished
	}
	// A repeat adds nothing. Nor does a stalled attempt that its own repeat has overtaken: it would undo later writes.
	alike := func(e entry) bool { return !p.deletes && e.Write == added.Write && e.Refused == added.Refused }
	same, repeats := h.find(func(e entry) bool { return alike(e) && e.Number >= p.newestAtStart })
	// If it stalled before its first read, only a clock can tell, and that may be another daemon's.
	_, overtaken := h.find(func(e entry) bool { return alike(e) && e.At > p.began.UnixMicro() })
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
	dropped, err := p.store.makeRoom(&h, before, shards)
	if err != nil {
		return txn, err
	}
	shard := shards[shardOf(p.name)]
	used, err := decode[usage](shard)
	txn = backend.Txn{
		If: []backend.Condition{headItem.Unchanged(), shard.Unchanged(), p.marked},
		Puts: []backend.Put{
			put(headItem.Key, h), put(infoKey(p.blob), info{version, p.name}), put(shard.Key, used+usage(h.bytes()-before)),
		},
		Deletes: []string{p.marked.Key},
	}
	for _, e := range dropped {
		txn.Puts = append(txn.Puts, put(garbagePrefix+e.Blob, garbage{Stored: e.Stored, After: time.Now().Add(garbageGrace)}))
	}
	return txn, err
}

func (p *publication) version(v lease.Verdict, number uint64) lease.Version {
	version := lease.Version{
		Number: number, WrittenAt: time.Now().UTC(), Size: p.size, SHA256: p.sha256, Refused: v.Refusal, Deleted: p.deletes,
		Identity: p.identity,
	}
	if v.Author != nil {
		version.Who, version.LeaseID, version.Token = v.Author.Who, v.Author.ID, v.Author.Token
		version.Identity = cmp.Or(v.Author.Identity, p.identity)
	}
	return version
}

// makeRoom prunes a name that took before bytes until this write. In a store at its limit the name pays for
// the write with its own old versions, and is refused only if it would still grow.
func (s *Store) makeRoom(h *head, before int64, shards []backend.Item) (dropped []entry, err error) {
	total, err := sumUsage(shards)
	if err != nil || s.limits.Total == 0 {
		return h.prune(s.limits.Name), err
	}
	share := before + max(0, s.limits.Total-total)
	if dropped = h.prune(min(s.limits.Name, share)); h.bytes() > share {
		return nil, fmt.Errorf("%w: state takes %d of the %d MiB allowed; raise the daemon's --state-quota",
			backend.ErrFull, total>>20, s.limits.Total>>20)
	}
	return dropped, nil
}
