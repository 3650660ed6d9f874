package state

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
)

// gracePeriod is how long the collector leaves a new tombstone alone. A transfer that takes longer needs a pin.
const gracePeriod = time.Minute

// tombstone tells the garbage collector of a blob that no manifest lists.
type tombstone struct {
	blob
	// Group is the same for all blobs of a name, so that one pin can protect them all.
	Group string `json:"group"`
	// After is when the grace period ends.
	After time.Time `json:"after,omitzero"`
}

func groupOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// putTombstone returns the put that has the blob collected once the grace period is over.
func (b blob) putTombstone(name string) backend.Put {
	return put(b.tombstoneKey(), tombstone{blob: b, Group: groupOf(name), After: time.Now().Add(gracePeriod)})
}

// decodeTombstone refuses one that does not describe the blob in its key: collecting it could delete a live blob.
func decodeTombstone(item backend.Item) (tombstone, error) {
	t, err := decode[tombstone](item)
	if err == nil && (t.tombstoneKey() != item.Key || t.Stored > LocalLimits.Stored+objectBytes) {
		return t, fmt.Errorf("%w: key %q does not describe its blob", ErrDamaged, item.Key)
	}
	return t, err
}

// pin protects a blob or a group from the collector until unpin is called.
// It first writes after a quarter of the grace period, so a quick transfer costs no commit.
func (r *Repository) pin(ctx context.Context, id string) (unpin func()) {
	ctx, cancel := context.WithCancel(ctx)
	go every(ctx, gracePeriod/4, func() {
		_, err := r.backend.Commit(ctx, backend.Txn{Puts: []backend.Put{{Key: pinPrefix + id, TTL: gracePeriod}}})
		if !errors.Is(err, errors.ErrUnsupported) { // a read-only store has no collector
			r.warn(ctx, "cannot protect state that is in transfer", err)
		}
	})
	return cancel
}

// Collect deletes the chunks of failed writes and pruned versions, until ctx ends.
func (r *Repository) Collect(ctx context.Context) {
	every(ctx, gracePeriod/2, func() {
		err := r.collectDue(ctx)
		r.warn(ctx, "cannot collect unused state", err)
	})
}

// collectDue collects every blob whose grace period is over. It goes on past a failure, and returns the first.
func (r *Repository) collectDue(ctx context.Context) error {
	var first error
	for item, err := range r.items(ctx, tombstonePrefix) {
		if err != nil {
			return err
		}
		t, err := decodeTombstone(item)
		if err == nil && time.Now().After(t.After) {
			err = r.collect(ctx, item, t)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", item.Key, err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return first
}

// discard collects a blob without waiting for its grace period. It is safe after a commit of unknown outcome:
// if the blob became a version after all, its tombstone is gone.
func (r *Repository) discard(ctx context.Context, tombstoneKey string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	items, err := r.get(ctx, tombstoneKey)
	if err != nil || !items[0].Exists() {
		return // the next collection gets whatever is left
	}
	t, err := decodeTombstone(items[0])
	if err == nil {
		err = r.collect(ctx, items[0], t)
	}
	r.warn(ctx, "cannot discard unused state yet", err)
}

// collect deletes a blob, unless it is pinned. It first rewrites the tombstone. An upload adds to its blob and
// publishes it only while the tombstone is unchanged, so only one of the two can win, and no version loses a chunk.
func (r *Repository) collect(ctx context.Context, item backend.Item, t tombstone) error {
	t.After = time.Time{}
	_, err := r.backend.Commit(ctx, backend.Txn{
		If:   []backend.Condition{item.Unchanged(), {Key: pinPrefix + t.ID}, {Key: pinPrefix + t.Group}},
		Puts: []backend.Put{put(item.Key, t)},
	})
	if errors.Is(err, backend.ErrConflict) {
		return nil
	}
	if err != nil {
		return err
	}
	return r.deleteBlob(ctx, t.blob)
}

// deleteBlob deletes the tombstone last, so that the next collection finishes the job if this one is interrupted.
func (r *Repository) deleteBlob(ctx context.Context, b blob) error {
	keys := []string{b.metadataKey()}
	for n := range b.chunks() {
		if !b.S3 {
			keys = append(keys, b.chunkKey(n))
			continue
		}
		err := r.deleteObject(ctx, b.chunkKey(n))
		if err != nil {
			return err
		}
	}
	keys = append(keys, b.tombstoneKey())
	for batch := range slices.Chunk(keys, backend.MaxOperations) {
		_, err := r.backend.Commit(ctx, backend.Txn{Deletes: batch})
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Repository) deleteObject(ctx context.Context, key string) error {
	folder, err := r.folder(ctx)
	if err != nil {
		return err
	}
	return r.bucket.delete(ctx, folder+key)
}

func (r *Repository) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		r.log.Warn(message, "error", err)
	}
}

func every(ctx context.Context, interval time.Duration, work func()) {
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			work()
		case <-ctx.Done():
			return
		}
	}
}
