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
	"slices"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

func (s *Store) head(ctx context.Context, name string) (head, storage, error) {
	if err := lease.CheckName(name); err != nil {
		return head{}, storage{}, err
	}
	// In a store that is half restored, a name with no head may well have a state.
	if err := s.leases.Ready(ctx); err != nil {
		return head{}, storage{}, err
	}
	items, err := s.get(ctx, headKey(name), storageKey)
	if err != nil {
		return head{}, storage{}, err
	}
	h, headErr := decode[head](items[0])
	kept, err := decode[storage](items[1])
	return h, kept, cmp.Or(headErr, err)
}

// usableHead fails on a daemon that could not write, so that Terraform stops before it has changed anything.
func (s *Store) usableHead(ctx context.Context, name string) (head, error) {
	h, kept, err := s.head(ctx, name)
	return h, cmp.Or(err, s.suits(kept, s.keys.Load()))
}

// Versions lists what is kept of a name's state: all of it, or the newest limit versions if limit is not zero.
func (s *Store) Versions(ctx context.Context, name string, limit int) (lease.Versions, error) {
	h, _, err := s.head(ctx, name)
	if err != nil {
		return lease.Versions{}, err
	}
	slices.Reverse(h.Entries)
	if limit > 0 {
		h.Entries = h.Entries[:min(limit, len(h.Entries))]
	}
	infos, err := s.describe(ctx, name, h.Entries)
	kept := lease.Versions{Current: h.Current, Versions: []lease.Version{}}
	for _, about := range infos {
		kept.Versions = append(kept.Versions, about.Version)
	}
	return kept, err
}

func (v *Vault) describe(ctx context.Context, name string, entries []entry) (infos []info, err error) {
	for batch := range slices.Chunk(entries, backend.MaxOperations) {
		var keys []string
		for _, e := range batch {
			keys = append(keys, e.infoKey())
		}
		items, err := v.get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for i, item := range items {
			found, err := decode[info](item)
			if err != nil || found.Name != name || found.Number != batch[i].Number {
				return nil, cmp.Or(err, batch[i].sketch(name).damaged(errors.New("its description is missing")))
			}
			infos = append(infos, found)
		}
	}
	return infos, nil
}

// Content is a version that can be read.
type Content struct {
	info
	vault *Vault
	entry entry
	// key is nil if it is not encrypted.
	key key
}

// Find returns a version of the name's state, the current one if number is zero, or [ErrNone].
func (s *Store) Find(ctx context.Context, name string, number uint64) (Content, error) {
	h, err := s.usableHead(ctx, name)
	if err != nil {
		return Content{}, err
	}
	e, ok := h.find(func(e entry) bool { return e.Number == cmp.Or(number, h.Current) })
	switch {
	case number == 0 && h.Current == 0:
		return Content{}, fmt.Errorf("%w: %s has none", ErrNone, name)
	case number == 0 && e.Stored == 0:
		return Content{}, fmt.Errorf("%w: the current version of %s, %d, has no content", ErrDamaged, name, h.Current)
	case !ok || e.Stored == 0:
		return Content{}, fmt.Errorf("%w: %s keeps no content for version %d", ErrNone, name, number)
	}
	return s.content(ctx, name, e)
}

func (v *Vault) content(ctx context.Context, name string, e entry) (Content, error) {
	keys := v.keys.Load()
	if e.Key != "" && keys.byID[e.Key] == nil {
		return Content{}, keys.lacking(fmt.Sprintf("version %d of %s", e.Number, name), e.Key)
	}
	infos, err := v.describe(ctx, name, []entry{e})
	if err != nil {
		return Content{}, err
	}
	if infos[0].Size <= 0 {
		return Content{}, infos[0].damaged(errLength)
	}
	return Content{infos[0], v, e, keys.byID[e.Key]}, nil
}

// heldBack is the tail of a version that is sent only once the whole has been verified. A failed read so never
// looks complete, and the failure of a small one comes before anything is sent.
const heldBack = 256 << 10

// Send writes the content to w. If it fails, it has written fewer than Size bytes.
func (c Content) Send(ctx context.Context, w io.Writer) error {
	defer c.vault.pin(ctx, c.entry.ID)()
	plain := c.open(ctx)
	if _, err := io.CopyN(w, plain, max(0, c.Size-heldBack)); err != nil {
		return err
	}
	tail := bytes.NewBuffer(make([]byte, 0, min(c.Size, heldBack)+bytes.MinRead))
	if _, err := tail.ReadFrom(plain); err != nil {
		return err
	}
	_, err := tail.WriteTo(w)
	return err
}

var (
	errChecksum = errors.New("its checksum does not match")
	errLength   = errors.New("its length does not match")
)

// open returns a reader that ends cleanly only if the content is what was written. The caller pins the blob.
func (c Content) open(ctx context.Context) io.Reader {
	return &contentReader{Content: c, stored: c.vault.storedBytes(ctx, c.entry.blob, c.info), digest: sha256.New()}
}

type contentReader struct {
	Content
	stored *joiner
	plain  *gzip.Reader
	digest hash.Hash
	read   int64
	err    error
}

func (r *contentReader) Read(p []byte) (n int, err error) {
	if r.err != nil {
		return 0, r.err
	}
	switch n, r.err = r.unpack(p); {
	case r.err == nil || r.err == io.EOF: //nolint:errorlint // only EOF itself is a clean end
		return n, r.err
	case r.stored.err != nil && r.stored.err != io.EOF: //nolint:errorlint // a broken connection wraps EOF too
		r.err = r.stored.err // it may be the store that failed, which is no sign of damage
	default:
		r.err = r.damaged(r.err)
	}
	return 0, r.err
}

func (r *contentReader) unpack(p []byte) (n int, err error) {
	if r.plain == nil {
		compressed := io.Reader(r.stored)
		if r.key != nil {
			compressed = r.key.segments(r.Name, r.Salt).decrypt(compressed, r.entry.Stored)
		}
		if r.plain, err = gzip.NewReader(compressed); err != nil {
			return 0, fmt.Errorf("its start is unreadable: %s", err.Error())
		}
	}
	n, err = r.plain.Read(p)
	if r.read += int64(n); r.key == nil {
		r.digest.Write(p[:n])
	}
	switch ended := err == io.EOF; { //nolint:errorlint // as above
	case r.read > r.Size, ended && r.read < r.Size:
		return 0, errLength
	case ended && r.key == nil && hex.EncodeToString(r.digest.Sum(nil)) != r.SHA256:
		return 0, errChecksum
	}
	return n, err
}
