package state

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

func (s *Store) head(ctx context.Context, name string) (head, error) {
	if err := lease.CheckName(name); err != nil {
		return head{}, err
	}
	items, err := s.get(ctx, headKey(name))
	if err != nil {
		return head{}, err
	}
	return decode[head](items[0])
}

// Versions lists what is kept of a name's state: all of it, or the newest limit versions if limit is not zero.
func (s *Store) Versions(ctx context.Context, name string, limit int) (lease.Versions, error) {
	h, err := s.head(ctx, name)
	if err != nil {
		return lease.Versions{}, err
	}
	slices.Reverse(h.Entries)
	if limit > 0 {
		h.Entries = h.Entries[:min(limit, len(h.Entries))]
	}
	versions, err := s.describe(ctx, name, h.Entries)
	return lease.Versions{Current: h.Current, Versions: versions}, err
}

func (s *Store) describe(ctx context.Context, name string, entries []entry) ([]lease.Version, error) {
	versions := []lease.Version{}
	for batch := range slices.Chunk(entries, backend.MaxOperations) {
		var keys []string
		for _, e := range batch {
			keys = append(keys, infoKey(e.Blob))
		}
		items, err := s.get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for i, item := range items {
			found, err := decode[info](item)
			if err != nil || found.Name != name || found.Number != batch[i].Number {
				return nil, cmp.Or(err, fmt.Errorf("%w: the description of version %d is missing", ErrDamaged, batch[i].Number))
			}
			versions = append(versions, found.Version)
		}
	}
	return versions, nil
}

// Content is a version that can be read.
type Content struct {
	lease.Version
	store *Store
	entry entry
}

// Find returns a version of the name's state, the current one if number is zero, or [ErrNone].
func (s *Store) Find(ctx context.Context, name string, number uint64) (Content, error) {
	h, err := s.head(ctx, name)
	if err != nil {
		return Content{}, err
	}
	e, ok := h.find(func(e entry) bool { return e.Number == cmp.Or(number, h.Current) })
	switch {
	case number == 0 && h.Current == 0:
		return Content{}, fmt.Errorf("%w: %s has none", ErrNone, name)
	case number == 0 && !ok:
		return Content{}, fmt.Errorf("%w: the current version, %d, is not listed", ErrDamaged, h.Current)
	case !ok || e.Stored == 0:
		return Content{}, fmt.Errorf("%w: %s keeps no content for version %d", ErrNone, name, number)
	}
	versions, err := s.describe(ctx, name, []entry{e})
	if err != nil {
		return Content{}, err
	}
	return Content{versions[0], s, e}, nil
}

// heldBack is the tail of a version that is sent only once the whole has been verified. A failed read so never
// looks complete, and the failure of a small one comes before anything is sent.
const heldBack = 256 << 10

// Send writes the content to w. If it fails, it has written fewer than Size bytes.
func (c Content) Send(ctx context.Context, w io.Writer) error {
	defer c.store.pin(ctx, c.entry.Blob)()
	chunks := &chunkReader{ctx: ctx, content: c}
	damaged := func(err error) error {
		return cmp.Or(chunks.err, fmt.Errorf("%w: version %d: %w", ErrDamaged, c.Number, err))
	}
	plain, err := gzip.NewReader(chunks)
	if err != nil {
		return damaged(err)
	}
	digest := sha256.New()
	buffer := make([]byte, min(c.Size, heldBack))
	for left := c.Size; ; {
		// The first piece is the odd one, so the last is whole.
		piece := buffer[:cmp.Or(left%int64(len(buffer)), int64(len(buffer)))]
		if _, err := io.ReadFull(plain, piece); err != nil {
			return damaged(err)
		}
		digest.Write(piece)
		if left -= int64(len(piece)); left == 0 && hex.EncodeToString(digest.Sum(nil)) != c.SHA256 {
			return damaged(errChecksum)
		}
		if _, err := w.Write(piece); err != nil || left == 0 {
			return err
		}
	}
}

var errChecksum = errors.New("its checksum does not match")

// chunkReader reads a blob's compressed bytes, one chunk at a time.
type chunkReader struct {
	ctx     context.Context
	content Content
	next    int
	chunk   bytes.Reader
	// err is set if the store failed, which is no sign of damage.
	err error
}

func (r *chunkReader) Read(p []byte) (int, error) {
	for r.chunk.Len() == 0 {
		if r.next == chunksIn(r.content.entry.Stored) {
			return 0, io.EOF
		}
		var items []backend.Item
		if items, r.err = r.content.store.get(r.ctx, chunkKey(r.content.entry.Blob, r.next)); r.err != nil {
			return 0, r.err
		}
		if !items[0].Exists() {
			return 0, fmt.Errorf("chunk %d is missing", r.next)
		}
		r.chunk.Reset(items[0].Value)
		r.next++
	}
	return r.chunk.Read(p)
}
