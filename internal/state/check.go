package state

import (
	"context"
	"errors"
	"io"

	"github.com/lockd/lockd/pkg/lease"
)

// Checked is what reading all of one name has shown.
type Checked struct {
	Name string `json:"name"`
	// Whole counts the versions that read to their end.
	Whole   int              `json:"whole"`
	Damaged []DamagedVersion `json:"damaged"`
}

// DamagedVersion is a version that does not read to its end.
type DamagedVersion struct {
	// Number is zero if the name's list of versions is lost.
	Number  uint64 `json:"version"`
	Current bool   `json:"current"`
	Cause   string `json:"cause"`
}

// Check reads every name's history and versions, and changes nothing. It needs no key: it checks the stored bytes.
func (r *Repository) Check(ctx context.Context, report func(Checked)) error {
	return r.eachName(ctx, func(a lease.Archive, m manifest, manifestErr error) error {
		result := Checked{Name: a.Name, Damaged: []DamagedVersion{}}
		if manifestErr != nil {
			result.Damaged = append(result.Damaged, DamagedVersion{Current: true, Cause: manifestErr.Error()})
		}
		unpin := r.pin(ctx, groupOf(a.Name))
		defer unpin()
		for _, e := range m.Entries {
			current := e.Number == m.Current
			err := r.checkVersion(ctx, a.Name, e, current)
			switch {
			case err == nil:
				result.Whole++
			case errors.Is(err, ErrDamaged):
				damaged := DamagedVersion{Number: e.Number, Current: current, Cause: err.Error()}
				result.Damaged = append(result.Damaged, damaged)
			default:
				return err
			}
		}
		report(result)
		return nil
	})
}

func (r *Repository) checkVersion(ctx context.Context, name string, e entry, current bool) error {
	meta, err := r.readMetadata(ctx, name, e)
	if err != nil {
		return err
	}
	if e.Stored == 0 && (current || !meta.Deleted) {
		return meta.damaged(errors.New("the backup that it came from had no content for it"))
	}
	_, err = io.Copy(io.Discard, r.openBlob(ctx, e.blob, meta))
	return err
}
