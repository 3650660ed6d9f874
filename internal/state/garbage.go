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

const (
	garbagePrefix = "garbage/" // BLOB: the blob is not, or no longer, a version
	pinPrefix     = "pinned/"  // BLOB or GROUP: a pulse kept by someone who is slow to read or write it

	// garbageGrace is how long a blob is left alone without a pin.
	garbageGrace = time.Minute
)

type garbage struct {
	blob
	// Group is the same for all blobs of a name, so that one pin can keep them all.
	Group string    `json:"group"`
	After time.Time `json:"after,omitzero"`
}

func groupOf(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:8])
}

// mark makes a blob garbage, once the grace is over.
func (b blob) mark(name string) backend.Put {
	return put(b.markKey(), garbage{b, groupOf(name), time.Now().Add(garbageGrace)})
}

// pin keeps a blob or a group from being collected until done is called. Work that ends well within the grace writes nothing.
func (v *Vault) pin(ctx context.Context, id string) (done func()) {
	ctx, cancel := context.WithCancel(ctx)
	go every(ctx, garbageGrace/4, func() {
		_, err := v.backend.Commit(ctx, backend.Txn{Puts: []backend.Put{{Key: pinPrefix + id, TTL: garbageGrace}}})
		if !errors.Is(err, errors.ErrUnsupported) { // nothing collects in a store that is only being read
			v.warn(ctx, "cannot protect state that is in transfer", err)
		}
	})
	return cancel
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

func (v *Vault) warn(ctx context.Context, message string, err error) {
	if err != nil && ctx.Err() == nil {
		v.log.Warn(message, "error", err)
	}
}

// Collect deletes the chunks of failed writes and pruned versions, until ctx ends.
func (v *Vault) Collect(ctx context.Context) {
	every(ctx, garbageGrace/2, func() { v.warn(ctx, "cannot collect unused state", v.collectDue(ctx)) })
}

// collectDue goes on past a blob that it cannot collect, and returns the first such failure.
func (v *Vault) collectDue(ctx context.Context) error {
	var first error
	for mark, err := range v.items(ctx, garbagePrefix) {
		if err != nil {
			return err
		}
		g, err := decodeMark(mark)
		if err == nil && time.Now().After(g.After) {
			err = v.collect(ctx, mark, g)
		}
		if err != nil && first == nil {
			first = fmt.Errorf("%s: %w", mark.Key, err)
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	return first
}

// decodeMark refuses a mark that does not describe its own blob, by which another's chunks could be deleted.
func decodeMark(mark backend.Item) (garbage, error) {
	g, err := decode[garbage](mark)
	if err == nil && (g.markKey() != mark.Key || g.Stored > LocalLimits.Stored+objectBytes) {
		return g, fmt.Errorf("%w: key %q does not describe its blob", ErrDamaged, mark.Key)
	}
	return g, err
}

// discard collects a blob at once, without its grace. If an upload became a version after all, its mark is gone.
func (v *Vault) discard(ctx context.Context, markKey string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	marks, err := v.get(ctx, markKey)
	if err != nil || !marks[0].Exists() {
		return // the next collection gets whatever is left
	}
	g, err := decodeMark(marks[0])
	if err == nil {
		err = v.collect(ctx, marks[0], g)
	}
	v.warn(ctx, "cannot discard unused state yet", err)
}

// collect first rewrites the mark. An upload adds to its blob and publishes it only while the mark is unchanged,
// so one of the two wins, and no version ever loses a chunk.
func (v *Vault) collect(ctx context.Context, mark backend.Item, g garbage) error {
	g.After = time.Time{}
	_, err := v.backend.Commit(ctx, backend.Txn{
		If:   []backend.Condition{mark.Unchanged(), {Key: pinPrefix + g.ID}, {Key: pinPrefix + g.Group}},
		Puts: []backend.Put{put(mark.Key, g)},
	})
	if errors.Is(err, backend.ErrConflict) {
		return nil
	}
	keys := []string{g.infoKey()}
	for n := 0; n < g.chunks() && err == nil; n++ {
		if g.S3 {
			err = v.deleteObject(ctx, g.chunkKey(n))
		} else {
			keys = append(keys, g.chunkKey(n))
		}
	}
	for batch := range slices.Chunk(append(keys, mark.Key), backend.MaxOperations) {
		if err == nil {
			_, err = v.backend.Commit(ctx, backend.Txn{Deletes: batch})
		}
	}
	return err
}

func (v *Vault) deleteObject(ctx context.Context, key string) error {
	folder, err := v.folder(ctx)
	if err != nil {
		return err
	}
	return v.bucket.delete(ctx, folder+key)
}
