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
	"io"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// chunkBytes is part of the stored format: a blob's size says how many chunks it has.
const chunkBytes = 256 << 10

func chunksIn(stored int64) int { return int((stored + chunkBytes - 1) / chunkBytes) }

// upload is a blob being written. Until it is published it is marked as garbage, so a daemon that dies leaks nothing.
type upload struct {
	store *Store
	ctx   context.Context
	blob  string
	// marked is the condition that no collector has begun on the blob.
	marked backend.Condition
	chunk  []byte
	stored int64
	size   int64
	sha256 string
}

func (s *Store) newUpload(ctx context.Context) *upload {
	blob := rand.Text()[:20]
	return &upload{store: s, ctx: ctx, blob: blob, marked: backend.Condition{Key: garbagePrefix + blob}}
}

func (u *upload) fill(body io.Reader) error {
	digest := sha256.New()
	compressor, err := gzip.NewWriterLevel(u, gzip.BestSpeed)
	if err != nil {
		return err
	}
	u.size, err = io.Copy(io.MultiWriter(digest, compressor), io.LimitReader(body, u.store.limits.Size+1))
	if err = cmp.Or(err, u.store.CheckSize(u.size)); err != nil {
		return err
	}
	if u.size == 0 {
		return &lease.InvalidError{Reason: "the state is empty, which Terraform would read as no state; use DELETE for that"}
	}
	u.sha256 = hex.EncodeToString(digest.Sum(nil))
	if err := compressor.Close(); err != nil || len(u.chunk) == 0 {
		return err
	}
	return u.flush()
}

// CheckSize returns [ErrTooLarge] if no state of that size can be stored.
func (s *Store) CheckSize(size int64) error {
	if size > s.limits.Size {
		return fmt.Errorf("%w: the limit is %d MiB", ErrTooLarge, s.limits.Size>>20)
	}
	return nil
}

// Write takes compressed bytes.
func (u *upload) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), chunkBytes-len(u.chunk))
		if u.chunk, rest = append(u.chunk, rest[:n]...), rest[n:]; len(u.chunk) == chunkBytes {
			if err := u.flush(); err != nil {
				return 0, err
			}
		}
	}
	return len(p), nil
}

func (u *upload) flush() error {
	number := chunksIn(u.stored)
	if u.stored += int64(len(u.chunk)); u.stored > u.store.limits.Stored {
		return fmt.Errorf("%w: the limit on this store is %d MiB after compression", ErrTooLarge, u.store.limits.Stored>>20)
	}
	revision, err := u.store.commit(u.ctx, backend.Txn{If: []backend.Condition{u.marked}, Puts: []backend.Put{
		{Key: chunkKey(u.blob, number), Value: u.chunk},
		put(u.marked.Key, garbage{Stored: u.stored, After: time.Now().Add(garbageGrace)}),
	}})
	if errors.Is(err, backend.ErrConflict) {
		return errStalled
	}
	u.marked.Revision, u.chunk = revision, nil
	return err
}

var errStalled = errors.New("the upload stalled, and was discarded; send it again")
