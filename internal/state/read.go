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
	"hash"
	"io"
)

// Content is a version that can be read.
type Content struct {
	metadata
	repo  *Repository
	entry entry
	// key is nil if it is not encrypted.
	key key
}

// Find returns a version of the name's state, the current one if number is zero, or [ErrNone].
func (s *Store) Find(ctx context.Context, name string, number uint64) (Content, error) {
	m, err := s.readManifestIfWritable(ctx, name)
	if err != nil {
		return Content{}, err
	}
	e, ok := m.find(func(e entry) bool { return e.Number == cmp.Or(number, m.Current) })
	switch {
	case number == 0 && m.Current == 0:
		return Content{}, fmt.Errorf("%w: %s has none", ErrNone, name)
	case number == 0 && e.Stored == 0:
		return Content{}, fmt.Errorf("%w: the current version of %s, %d, has no content", ErrDamaged, name, m.Current)
	case !ok || e.Stored == 0:
		return Content{}, fmt.Errorf("%w: %s keeps no content for version %d", ErrNone, name, number)
	}
	return s.content(ctx, name, e)
}

func (r *Repository) content(ctx context.Context, name string, e entry) (Content, error) {
	keys := r.keys.Load()
	if e.Key != "" && keys.byID[e.Key] == nil {
		return Content{}, keys.missingKeyError(fmt.Sprintf("version %d of %s", e.Number, name), e.Key)
	}
	meta, err := r.readMetadata(ctx, name, e)
	if err != nil {
		return Content{}, err
	}
	if meta.Size <= 0 {
		return Content{}, meta.damaged(errLength)
	}
	return Content{metadata: meta, repo: r, entry: e, key: keys.byID[e.Key]}, nil
}

// heldBack is the tail of a version that is sent only once the whole has been verified. So a failed read never
// looks complete, and a small version fails before anything is sent.
const heldBack = 256 << 10

// Send writes the content to w. If it fails, it has written fewer than Size bytes.
func (c Content) Send(ctx context.Context, w io.Writer) error {
	unpin := c.repo.pin(ctx, c.entry.ID)
	defer unpin()
	plain := c.open(ctx)
	_, err := io.CopyN(w, plain, max(0, c.Size-heldBack))
	if err != nil {
		return err
	}
	tail := bytes.NewBuffer(make([]byte, 0, min(c.Size, heldBack)+bytes.MinRead))
	_, err = tail.ReadFrom(plain)
	if err != nil {
		return err
	}
	_, err = tail.WriteTo(w)
	return err
}

var (
	errChecksum = errors.New("its checksum does not match")
	errLength   = errors.New("its length does not match")
)

// open returns a reader that ends cleanly only if the content is what was written. The caller pins the blob.
func (c Content) open(ctx context.Context) io.Reader {
	return &contentReader{Content: c, stored: c.repo.openBlob(ctx, c.entry.blob, c.metadata), digest: sha256.New()}
}

type contentReader struct {
	Content
	stored *joinReader
	plain  *gzip.Reader
	digest hash.Hash
	read   int64
	err    error
}

func (r *contentReader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	n, r.err = r.unpack(p)
	switch {
	case !isFailure(r.err):
		return n, r.err
	case isFailure(r.stored.err):
		r.err = r.stored.err // it may be the store that failed, which is no sign of damage
	default:
		r.err = r.damaged(r.err)
	}
	return 0, r.err
}

// isFailure is false for io.EOF itself, but true for an error that wraps it, as that of a broken connection does.
func isFailure(err error) bool {
	return err != nil && err != io.EOF //nolint:errorlint // see above
}

// unpack decrypts, decompresses and verifies. Encrypted content has no hash, since its cipher authenticates it.
func (r *contentReader) unpack(p []byte) (n int, err error) {
	if r.plain == nil {
		compressed := io.Reader(r.stored)
		if r.key != nil {
			compressed = r.key.cipherFor(r.Name, r.Salt).decrypt(compressed, r.entry.Stored)
		}
		r.plain, err = gzip.NewReader(compressed)
		if err != nil {
			return 0, fmt.Errorf("its start is unreadable: %s", err.Error())
		}
	}
	n, err = r.plain.Read(p)
	r.read += int64(n)
	if r.key == nil {
		r.digest.Write(p[:n])
	}
	ended := err == io.EOF //nolint:errorlint // a broken connection wraps EOF too
	switch {
	case r.read > r.Size, ended && r.read < r.Size:
		return 0, errLength
	case ended && r.key == nil && hex.EncodeToString(r.digest.Sum(nil)) != r.SHA256:
		return 0, errChecksum
	}
	return n, err
}
