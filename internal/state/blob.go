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

// readChunk returns nil for a chunk that is missing.
func (r *Repository) readChunk(ctx context.Context, b blob, n int) ([]byte, error) {
	if b.S3 {
		folder, err := r.folder(ctx)
		if err != nil {
			return nil, err
		}
		return r.bucket.get(ctx, folder+b.chunkKey(n))
	}
	items, err := r.get(ctx, b.chunkKey(n))
	if err != nil {
		return nil, err
	}
	return items[0].Value, nil
}

// openBlob reads a blob as it is stored, which needs no key. It returns io.EOF only if the blob is intact.
func (r *Repository) openBlob(ctx context.Context, b blob, meta metadata) *joinReader {
	var n int
	var sum uint32
	return &joinReader{next: func() ([]byte, error) {
		if n == b.chunks() {
			return nil, io.EOF
		}
		chunk, err := r.readChunk(ctx, b, n)
		if err != nil {
			return nil, err
		}
		if int64(len(chunk)) != min(b.chunkSize(), b.Stored-int64(n)*b.chunkSize()) {
			return nil, meta.damaged(fmt.Errorf("chunk %d is missing, or has another length", n))
		}
		sum = crc32.Update(sum, crc32.IEEETable, chunk)
		n++
		if n == b.chunks() && sum != meta.CRC {
			return nil, meta.damaged(errChecksum)
		}
		return chunk, nil
	}}
}
