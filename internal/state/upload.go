package state

import (
	"cmp"
	"compress/gzip"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// upload is a blob being written. Until it is published it is marked as garbage, so a daemon that dies leaks nothing.
type upload struct {
	blob
	vault *Vault
	ctx   context.Context
	name  string
	// marked is the condition that no collector has begun on the blob.
	marked backend.Condition
	crc    uint32

	// These are set by fill.
	keys   *Keys
	salt   string
	size   int64
	sha256 string
}

func (v *Vault) newUpload(ctx context.Context, name string) *upload {
	b := blob{ID: rand.Text()[:20], S3: v.bucket != nil}
	return &upload{blob: b, vault: v, ctx: ctx, name: name, marked: backend.Condition{Key: b.markKey()}, keys: &Keys{}}
}

// Queued is a body that waits for its turn before memory is spent on it. The wait is part of the write, so that
// a repeat which overtakes it meanwhile is noticed.
type Queued interface {
	io.Reader
	AwaitTurn() error
}

// TransferBytes is about the most memory that one upload takes: a compressor, and two chunks. A download takes less.
func (v *Vault) TransferBytes() int {
	const compressorBytes = 1536 << 10
	return compressorBytes + 2*int(blob{S3: v.bucket != nil}.chunkSize())
}

// fill compresses, encrypts and stores a state.
func (u *upload) fill(body io.Reader) (err error) {
	queued, mustWait := body.(Queued)
	if mustWait {
		err = queued.AwaitTurn()
	}
	if err != nil {
		return err
	}
	if u.keys, err = u.vault.keysToWrite(u.ctx); err != nil {
		return err
	}
	// Each stage writes to the one before it.
	stages := []io.WriteCloser{u.chunker()}
	if k := u.keys.byID[u.keys.writing()]; k != nil {
		u.salt = rand.Text()
		stages = append(stages, k.segments(u.name, u.salt).encryptTo(stages[0]))
	}
	compressor, err := gzip.NewWriterLevel(stages[len(stages)-1], gzip.BestSpeed)
	if err != nil {
		return err
	}
	stages = append(stages, compressor)
	digest := sha256.New()
	u.size, err = io.Copy(io.MultiWriter(digest, compressor), io.LimitReader(body, u.vault.limits.Size+1))
	if err = cmp.Or(err, u.vault.CheckSize(u.size)); err == nil && u.size == 0 {
		err = &lease.InvalidError{Reason: "the state is empty, which Terraform would read as no state; use DELETE for that"}
	}
	u.sha256 = hex.EncodeToString(digest.Sum(nil))
	for i := len(stages) - 1; i >= 0 && err == nil; i-- {
		err = stages[i].Close()
	}
	return err
}

// CheckSize returns [ErrTooLarge] if no state of that size can be stored.
func (v *Vault) CheckSize(size int64) error {
	if size > v.limits.Size {
		return fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, v.limits.Size>>20)
	}
	return nil
}

// chunker takes the bytes that are to be stored.
func (u *upload) chunker() io.WriteCloser {
	return &cutter{size: int(u.chunkSize()), pass: func(chunk []byte, _ bool) error { return u.add(chunk) }}
}

func (u *upload) add(chunk []byte) (err error) {
	key := u.chunkKey(u.chunks())
	if u.Stored += int64(len(chunk)); u.Stored > u.vault.limits.Stored {
		return fmt.Errorf("%w: the limit on this store is %d MiB after compression", ErrTooLarge, u.vault.limits.Stored>>20)
	}
	u.crc = crc32.Update(u.crc, crc32.IEEETable, chunk)
	if !u.S3 {
		return u.markWith(backend.Put{Key: key, Value: chunk})
	}
	folder, err := u.vault.folder(u.ctx)
	if err != nil {
		return err
	}
	// The mark counts an object before it exists, so that none is ever unknown to the store.
	if err := u.markWith(); err != nil {
		return err
	}
	return u.vault.bucket.put(u.ctx, folder+key, chunk)
}

func (u *upload) markWith(puts ...backend.Put) error {
	txn := backend.Txn{If: []backend.Condition{u.marked}, Puts: append(puts, u.mark(u.name)), Bulk: len(puts) > 0}
	revision, err := u.vault.backend.Commit(u.ctx, txn)
	if errors.Is(err, backend.ErrConflict) {
		return errStalled
	}
	if errors.Is(err, backend.ErrFull) {
		return fmt.Errorf("%w; %s", err, howToPurge)
	}
	u.marked.Revision = revision
	return err
}

var errStalled = errors.New("the upload stalled, and was discarded; send it again")

// entry returns what lists and what describes a filled upload as that version.
func (u *upload) entry(version lease.Version) (entry, info) {
	if version.Key, version.SHA256 = u.keys.writing(), ""; version.Key == "" {
		version.SHA256 = u.sha256
	}
	e := u.listedAs(version)
	e.Write = writeOf(u.keys.byID[version.Key], u.sha256, version.LeaseID)
	return e, info{version, u.name, u.salt, u.crc}
}

func (u *upload) listedAs(v lease.Version) entry {
	return entry{Number: v.Number, blob: u.blob, Refused: v.Refused != "", Key: v.Key, At: v.WrittenAt.UnixMicro()}
}

// publish adds to txn what makes the blob no longer garbage.
func (u *upload) publish(txn *backend.Txn, about info) {
	txn.If = append(txn.If, u.marked)
	txn.Puts = append(txn.Puts, put(u.infoKey(), about))
	txn.Deletes = append(txn.Deletes, u.marked.Key)
}
