package state

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/lockd/lockd/internal/backup"
	"github.com/lockd/lockd/pkg/lease"
)

// Backup writes every name to w, each as of one moment. Versions go as they are stored, so it needs no key.
// A damaged one fails it, unless skipDamaged is set.
func (r *Repository) Backup(ctx context.Context, w io.Writer, skipDamaged bool) error {
	required, _, err := r.readSettings(ctx)
	if err != nil {
		return err
	}
	used, _, err := r.Usage(ctx)
	err = errors.Join(err, r.checkHasBucket(required))
	if err != nil {
		return err
	}
	freezes, err := lease.ExportFreezes(ctx, r.backend)
	if err != nil {
		return err
	}
	file, err := backup.NewWriter(w, backup.Header{Key: required.Key, Bytes: used, Freezes: freezes})
	if err != nil {
		return err
	}
	err = r.eachName(ctx, func(a lease.Archive, m manifest, manifestErr error) error {
		if manifestErr != nil && skipDamaged {
			// Once restored, a current version with no content reads as an error. With no version at all,
			// Terraform would start from an empty state.
			unreadable := backup.Version{Version: lease.Version{Number: 1}}
			return file.Name(backup.Name{Archive: a, Current: 1, Versions: []backup.Version{unreadable}})
		}
		err := manifestErr
		if err == nil {
			err = r.backUpName(ctx, file, a, m, skipDamaged)
		}
		if errors.Is(err, ErrDamaged) {
			return fmt.Errorf("%w; to back up all the rest, add --skip-damaged", err)
		}
		return err
	})
	if err != nil {
		file.Fail(err)
		return err
	}
	return file.Close()
}

func (r *Repository) backUpName(
	ctx context.Context, file *backup.Writer, a lease.Archive, m manifest, skipDamaged bool,
) error {
	// Later writes may prune these versions, and the pin keeps their blobs.
	unpin := r.pin(ctx, groupOf(a.Name))
	defer unpin()
	read := r.readAllMetadata
	if skipDamaged {
		read = r.readMetadataAndEmptyDamaged
	}
	all, err := read(ctx, a.Name, m.Entries)
	if err != nil {
		return err
	}
	name := backup.Name{Archive: a, Current: m.Current}
	for i, meta := range all {
		version := backup.Version{Version: meta.Version, Stored: m.Entries[i].Stored, Salt: meta.Salt}
		name.Versions = append(name.Versions, version)
	}
	err = file.Name(name)
	if err != nil {
		return err
	}
	for i, version := range name.Versions {
		if version.Stored <= 0 {
			continue
		}
		err = file.Content(version, r.openBlob(ctx, m.Entries[i].blob, all[i]))
		if err != nil {
			return err
		}
	}
	return nil
}

// readMetadataAndEmptyDamaged reads each entry's metadata and blob. It sets Stored to zero in the entries that are
// damaged, so that the backup lists them with no content.
func (r *Repository) readMetadataAndEmptyDamaged(
	ctx context.Context, name string, entries []entry,
) ([]metadata, error) {
	var all []metadata
	for i, e := range entries {
		meta, err := r.readMetadataOrPartial(ctx, name, e)
		if err == nil {
			_, err = io.Copy(io.Discard, r.openBlob(ctx, e.blob, meta))
		}
		if errors.Is(err, ErrDamaged) {
			entries[i].Stored = 0
		} else if err != nil {
			return nil, err
		}
		all = append(all, meta)
	}
	return all, nil
}
