package state

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lockd/lockd/pkg/backend"
	"github.com/lockd/lockd/pkg/lease"
)

// metadata describes a blob that is, or was, a version.
type metadata struct {
	lease.Version
	// Name stops the blob from being read as a version of another name.
	Name string `json:"name"`
	// Salt gives an encrypted blob a key of its own.
	Salt string `json:"salt,omitempty"`
	// CRC covers the stored bytes, so that a backup can find damage without the key.
	CRC uint32 `json:"crc,omitempty"`
}

func (m metadata) damaged(cause error) error {
	return fmt.Errorf("%w: version %d of %s: %w", ErrDamaged, m.Number, m.Name, cause)
}

// partialMetadata is as much of a version's metadata as its entry in the manifest repeats.
func (e entry) partialMetadata(name string) metadata {
	version := lease.Version{Number: e.Number, WrittenAt: time.UnixMicro(e.At).UTC(), Key: e.Key}
	if e.Refused {
		version.Refused = "the reason is lost"
	}
	return metadata{Version: version, Name: name}
}

// readAllMetadata returns the metadata of each entry, in order.
func (r *Repository) readAllMetadata(ctx context.Context, name string, entries []entry) ([]metadata, error) {
	var all []metadata
	for batch := range slices.Chunk(entries, backend.MaxOperations) {
		var keys []string
		for _, e := range batch {
			keys = append(keys, e.metadataKey())
		}
		items, err := r.get(ctx, keys...)
		if err != nil {
			return nil, err
		}
		for i, item := range items {
			meta, err := decode[metadata](item)
			if err != nil {
				return nil, err
			}
			if meta.Name != name || meta.Number != batch[i].Number {
				return nil, batch[i].partialMetadata(name).damaged(errors.New("its description is missing"))
			}
			all = append(all, meta)
		}
	}
	return all, nil
}

func (r *Repository) readMetadata(ctx context.Context, name string, e entry) (metadata, error) {
	all, err := r.readAllMetadata(ctx, name, []entry{e})
	if err != nil {
		return metadata{}, err
	}
	return all[0], nil
}

// readMetadataOrPartial falls back on the entry if the metadata is damaged, so that one damaged version does not stop
// a listing or a backup of all names.
func (r *Repository) readMetadataOrPartial(ctx context.Context, name string, e entry) (metadata, error) {
	meta, err := r.readMetadata(ctx, name, e)
	if errors.Is(err, ErrDamaged) {
		return e.partialMetadata(name), nil
	}
	return meta, err
}
