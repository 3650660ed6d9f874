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
func (v *Vault) Backup(ctx context.Context, w io.Writer, skipDamaged bool) error {
	kept, _, err := v.storage(ctx)
	if err != nil {
		return err
	}
	used, _, err := v.Usage(ctx)
	if err = errors.Join(err, v.hasBucketFor(kept)); err != nil {
		return err
	}
	freezes, err := lease.ExportFreezes(ctx, v.backend)
	if err != nil {
		return err
	}
	file, err := backup.NewWriter(w, backup.Header{Key: kept.Key, Bytes: used, Freezes: freezes})
	if err != nil {
		return err
	}
	err = v.eachName(ctx, func(a lease.Archive, h head, lost error) error {
		if lost != nil && skipDamaged {
			// A current version with no content reads as an error, where no version would read as an empty state.
			unreadable := backup.Version{Version: lease.Version{Number: 1}}
			return file.Name(backup.Name{Archive: a, Current: 1, Versions: []backup.Version{unreadable}})
		}
		err := lost
		if err == nil {
			err = v.backUpName(ctx, file, backup.Name{Archive: a, Current: h.Current}, h.Entries, skipDamaged)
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

func (v *Vault) backUpName(ctx context.Context, file *backup.Writer, name backup.Name, entries []entry, skipDamaged bool) error {
	// Later writes may prune these versions, but their blobs stay.
	defer v.pin(ctx, groupOf(name.Name))()
	infos, err := v.describe(ctx, name.Name, entries)
	if skipDamaged {
		infos, err = v.dropDamaged(ctx, name.Name, entries)
	}
	if err != nil {
		return err
	}
	for i, about := range infos {
		name.Versions = append(name.Versions, backup.Version{Version: about.Version, Stored: entries[i].Stored, Salt: about.Salt})
	}
	err = file.Name(name)
	for i, version := range name.Versions {
		if err == nil && version.Stored > 0 {
			err = file.Content(version, v.storedBytes(ctx, entries[i].blob, infos[i]))
		}
	}
	return err
}

// dropDamaged describes the entries, and leaves those that do not read to their end with no content.
func (v *Vault) dropDamaged(ctx context.Context, name string, entries []entry) (infos []info, err error) {
	for i, e := range entries {
		about, err := v.describeOrSketch(ctx, name, e)
		if err == nil {
			_, err = io.Copy(io.Discard, v.storedBytes(ctx, e.blob, about))
		}
		if errors.Is(err, ErrDamaged) {
			entries[i].Stored = 0
		} else if err != nil {
			return nil, err
		}
		infos = append(infos, about)
	}
	return infos, nil
}
