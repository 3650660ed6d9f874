package state

import (
	"context"
	"fmt"
	"hash/crc32"
	"io"
)

// These sizes are part of the stored format: a blob's size says how many chunks it has.
const (
	chunkBytes  = 256 << 10
	objectBytes = 4 << 20
)

// blob is the bytes of one version as they are stored: compressed, perhaps encrypted, and cut into chunks.
type blob struct {
	ID     string `json:"blob"`
	Stored int64  `json:"stored"`
	// S3 is set if the chunks are objects in the bucket, and not keys of the store.
	S3 bool `json:"s3,omitempty"`
}

func (b blob) chunkSize() int64 {
	if b.S3 {
		return objectBytes
	}
	return chunkBytes
}

func (b blob) chunks() int { return int((b.Stored + b.chunkSize() - 1) / b.chunkSize()) }

func (b blob) infoKey() string       { return "blob/" + b.ID + "/info" }
func (b blob) markKey() string       { return garbagePrefix + b.ID }
func (b blob) chunkKey(n int) string { return fmt.Sprintf("blob/%s/%d", b.ID, n) }

// chunk returns nil for one that is missing.
func (v *Vault) chunk(ctx context.Context, b blob, n int) ([]byte, error) {
	if b.S3 {
		folder, err := v.folder(ctx)
		if err != nil {
			return nil, err
		}
		return v.bucket.get(ctx, folder+b.chunkKey(n))
	}
	items, err := v.get(ctx, b.chunkKey(n))
	if err != nil {
		return nil, err
	}
	return items[0].Value, nil
}

// storedBytes reads a version as it is stored, which needs no key. It ends cleanly only if the blob is whole.
func (v *Vault) storedBytes(ctx context.Context, b blob, about info) *joiner {
	var n int
	var sum uint32
	return &joiner{next: func() ([]byte, error) {
		if n == b.chunks() {
			return nil, io.EOF
		}
		chunk, err := v.chunk(ctx, b, n)
		if err != nil {
			return nil, err
		}
		if int64(len(chunk)) != min(b.chunkSize(), b.Stored-int64(n)*b.chunkSize()) {
			return nil, about.damaged(fmt.Errorf("chunk %d is missing, or has another length", n))
		}
		if n, sum = n+1, crc32.Update(sum, crc32.IEEETable, chunk); n == b.chunks() && sum != about.CRC {
			return nil, about.damaged(errChecksum)
		}
		return chunk, nil
	}}
}
