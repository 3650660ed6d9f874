package state

import (
	"context"
	"io"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// Write stores body as the name's next version, and returns its number. Nothing changes unless body reads
// to its end without an error. If the fence refuses the write, the error is a [*lease.HeldError] and the
// number is that of the refused version, which is kept.
func (s *Store) Write(ctx context.Context, name string, claim lease.Claim, body io.Reader) (uint64, error) {
	return s.write(ctx, name, claim, body, 0)
}

// RestoreVersion is a [Store.Write] of the content of an earlier version, which may be a refused one.
func (s *Store) RestoreVersion(ctx context.Context, name string, claim lease.Claim, number uint64) (uint64, error) {
	content, err := s.Find(ctx, name, number)
	if err != nil {
		return 0, err
	}
	unpin := s.pin(ctx, content.entry.ID)
	defer unpin()
	return s.write(ctx, name, claim, content.open(ctx), content.Number)
}

func (s *Store) write(
	ctx context.Context, name string, claim lease.Claim, body io.Reader, restoredFrom uint64,
) (uint64, error) {
	began := time.Now()
	m, _, err := s.readManifest(ctx, name)
	if err != nil {
		return 0, err
	}
	u := s.newUpload(ctx, name)
	unpin := s.pin(ctx, u.ID)
	defer unpin()
	p := &publication{
		upload:        u,
		leases:        s.leases,
		claim:         claim,
		restoredFrom:  restoredFrom,
		began:         began,
		newestAtStart: m.newest(),
	}
	err = u.fill(body)
	if err == nil {
		err = p.commit()
	}
	if !p.added {
		s.discard(ctx, u.tombstoneKey())
	}
	return p.number, err
}

// Delete leaves the name with no state, if the fence allows. It keeps the versions.
func (s *Store) Delete(ctx context.Context, name string, claim lease.Claim) error {
	_, err := s.readManifestIfWritable(ctx, name)
	if err != nil {
		return err
	}
	p := &publication{upload: s.newUpload(ctx, name), leases: s.leases, claim: claim, deletes: true}
	return p.commit()
}
