package gcs

import (
	"cmp"
	"context"
	"errors"
	"net/url"
	"time"

	"github.com/lockd/lockd/internal/cell"
)

// maxReads bounds the reads of a lock that is replaced between the call for its time and the one for its content.
const maxReads = 5

// Cell returns the cell whose lock and note are those objects. name is that of its lease.
func (b *Bucket) Cell(name, lock, note string) cell.Cell {
	return &lockFile{bucket: b, name: name, lock: lock, note: note}
}

// lockFile is a cell whose version is the object's generation. It is renewed by uploads, since a patch needs a
// permission that Terraform does not.
type lockFile struct {
	bucket           *Bucket
	name, lock, note string
}

func (f *lockFile) Describe() cell.Description {
	address := "gs://" + f.bucket.name + "/" + f.lock
	return cell.Description{
		Name: f.name, Address: address, Path: address, ConditionalSwap: true, ConditionalDelete: true,
	}
}

func (f *lockFile) Read(ctx context.Context) (cell.Record, error) {
	for range maxReads {
		found, now, err := f.bucket.stat(ctx, f.lock)
		if err != nil || found.Generation == "" {
			return cell.Record{Now: now}, err
		}
		body, err := f.bucket.download(ctx, f.lock, url.Values{"generation": {found.Generation}})
		if err != nil {
			return cell.Record{}, err
		}
		if body != nil {
			return cell.Record{
				Version: cell.Version(found.Generation), Content: cell.Split(body), UnlockID: found.Generation,
				Written: found.TimeCreated.Truncate(cell.Resolution), Now: now,
			}, nil
		}
	}
	return cell.Record{}, errors.New("the lock changes faster than it can be read")
}

func (f *lockFile) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	query := url.Values{"ifGenerationMatch": {cmp.Or(string(old), absent)}}
	written, now, err := f.bucket.upload(ctx, f.lock, query, nil, cell.Join(content))
	return cell.Receipt{Version: cell.Version(written.Generation), Now: now}, err
}

func (f *lockFile) Delete(ctx context.Context, found cell.Record, _ time.Time) error {
	return f.bucket.delete(ctx, f.lock, url.Values{"ifGenerationMatch": {cmp.Or(string(found.Version), absent)}})
}

func (f *lockFile) ReadNote(ctx context.Context) ([]byte, error) { return f.bucket.Read(ctx, f.note) }

func (f *lockFile) WriteNote(ctx context.Context, note []byte) error {
	_, _, err := f.bucket.upload(ctx, f.note, url.Values{}, nil, note)
	return err
}

func (f *lockFile) DeleteNote(ctx context.Context) error { return f.bucket.Delete(ctx, f.note) }
