package state

import (
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// upload is a blob being written. It has a tombstone until it is published, so a daemon that dies leaks nothing.
type upload struct {
	blob
	repo *Repository
	ctx  context.Context
	name string
	// notCollected holds while the tombstone is as this upload last wrote it: the collector has not begun on the blob.
	notCollected backend.Condition
	crc          uint32

	// These are set by fill.
	keys   *Keys
	salt   string
	size   int64
	sha256 string
}

var errStalled = errors.New("the upload stalled, and was discarded; send it again")

func (r *Repository) newUpload(ctx context.Context, name string) *upload {
	b := blob{ID: rand.Text()[:20], S3: r.bucket != nil}
	return &upload{
		blob:         b,
		repo:         r,
		ctx:          ctx,
		name:         name,
		notCollected: backend.Condition{Key: b.tombstoneKey()},
		keys:         &Keys{},
	}
}

// Queued is a body that must wait in a queue before memory is spent on it. The write begins before the wait, so that
// it notices a retry that overtakes it meanwhile.
type Queued interface {
	io.Reader
	WaitForMemory() error
}

// TransferBytes is about the most memory that one upload takes: a compressor, and two chunks. A download takes less.
func (r *Repository) TransferBytes() int {
	const compressorBytes = 1536 << 10
	return compressorBytes + 2*int(blob{S3: r.bucket != nil}.chunkSize())
}

// CheckSize returns [ErrTooLarge] if no state of that size can be stored.
func (r *Repository) CheckSize(size int64) error {
	if size > r.limits.Size {
		return fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, r.limits.Size>>20)
	}
	return nil
}

// fill compresses, encrypts and stores a state.
func (u *upload) fill(body io.Reader) (err error) {
	queued, mustWait := body.(Queued)
	if mustWait {
		err = queued.WaitForMemory()
	}
	if err != nil {
		return err
	}
	u.keys, err = u.repo.keysToWrite(u.ctx)
	if err != nil {
		return err
	}

	// Each stage writes to the one before it.
	stages := []io.WriteCloser{u.chunkWriter()}
	k := u.keys.byID[u.keys.activeID()]
	if k != nil {
		u.salt = rand.Text()
		stages = append(stages, k.cipherFor(u.name, u.salt).encryptTo(stages[0]))
	}
	compressor, err := gzip.NewWriterLevel(stages[len(stages)-1], gzip.BestSpeed)
	if err != nil {
		return err
	}
	stages = append(stages, compressor)

	err = u.copyBody(compressor, body)
	if err != nil {
		return err
	}
	for _, stage := range slices.Backward(stages) {
		err = stage.Close()
		if err != nil {
			return err
		}
	}
	return nil
}

// copyBody also records the body's size and hash, and refuses one that is empty or too large.
func (u *upload) copyBody(to io.Writer, body io.Reader) (err error) {
	digest := sha256.New()
	u.size, err = io.Copy(io.MultiWriter(digest, to), io.LimitReader(body, u.repo.limits.Size+1))
	if err != nil {
		return err
	}
	if u.size == 0 {
		const reason = "the state is empty, which Terraform would read as no state; use DELETE for that"
		return &lease.InvalidError{Reason: reason}
	}
	u.sha256 = hex.EncodeToString(digest.Sum(nil))
	return u.repo.CheckSize(u.size)
}

// chunkWriter stores what is written to it as the blob's chunks. Close stores the last one.
func (u *upload) chunkWriter() io.WriteCloser {
	return &splitWriter{
		size: int(u.chunkSize()),
		emit: func(chunk []byte, _ bool) error { return u.storeChunk(chunk) },
	}
}

func (u *upload) storeChunk(chunk []byte) error {
	key := u.chunkKey(u.chunks())
	u.Stored += int64(len(chunk))
	limit := u.repo.limits.Stored
	if u.Stored > limit {
		return fmt.Errorf("%w: the limit on this store is %d MiB after compression", ErrTooLarge, limit>>20)
	}
	u.crc = crc32.Update(u.crc, crc32.IEEETable, chunk)
	if !u.S3 {
		return u.updateTombstone(backend.Put{Key: key, Value: chunk})
	}
	folder, err := u.repo.folder(u.ctx)
	if err != nil {
		return err
	}
	// The tombstone counts an object before it exists, so that a crash cannot leave one that nothing would collect.
	err = u.updateTombstone()
	if err != nil {
		return err
	}
	return u.repo.bucket.put(u.ctx, folder+key, chunk)
}

// updateTombstone records the blob's size so far, in one commit with the given chunks.
func (u *upload) updateTombstone(chunks ...backend.Put) error {
	revision, err := u.repo.backend.Commit(u.ctx, backend.Txn{
		If:   []backend.Condition{u.notCollected},
		Puts: append(chunks, u.putTombstone(u.name)),
		Bulk: len(chunks) > 0,
	})
	if errors.Is(err, backend.ErrConflict) {
		return errStalled
	}
	if errors.Is(err, backend.ErrFull) {
		return fmt.Errorf("%w; %s", err, howToPurge)
	}
	u.notCollected.Revision = revision
	return err
}

// collected reports, from a fresh read of the tombstone, whether the collector has begun on the blob.
func (u *upload) collected(tombstoneItem backend.Item) bool {
	return tombstoneItem.Revision != u.notCollected.Revision
}

// describe returns the entry and the metadata that make a filled upload that version.
func (u *upload) describe(version lease.Version) (entry, metadata) {
	version.Key = u.keys.activeID()
	version.SHA256 = u.sha256
	if version.Key != "" {
		version.SHA256 = "" // whoever can read the store could test guesses at the content with it
	}
	e := u.entryFor(version)
	e.Fingerprint = fingerprint(u.keys.byID[version.Key], u.sha256, version.LeaseID)
	return e, metadata{Version: version, Name: u.name, Salt: u.salt, CRC: u.crc}
}

func (u *upload) entryFor(v lease.Version) entry {
	return entry{Number: v.Number, blob: u.blob, Refused: v.Refused != "", Key: v.Key, At: v.WrittenAt.UnixMicro()}
}

// publish makes txn also store the blob's metadata and delete its tombstone, unless the collector came first.
func (u *upload) publish(txn *backend.Txn, meta metadata) {
	txn.If = append(txn.If, u.notCollected)
	txn.Puts = append(txn.Puts, put(u.metadataKey(), meta))
	txn.Deletes = append(txn.Deletes, u.tombstoneKey())
}
