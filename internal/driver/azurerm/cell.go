package azurerm

import (
	"context"
	"net/http"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver/internal/rest"
)

// Cell returns the cell whose lock and note are those blobs, for a tool that takes no lease. name is that of its
// lease in lockd.
func (c *Container) Cell(name, lock, note string) cell.Cell {
	return &lockFile{container: c, name: name, lock: lock, note: note}
}

// lockFile is a cell whose version is the blob's ETag.
type lockFile struct {
	container        *Container
	name, lock, note string
}

func (f *lockFile) Describe() cell.Description {
	address := "azblob://" + f.container.address + "/" + f.lock
	return cell.Description{
		Name: f.name, Address: address, Path: address, ConditionalSwap: true, ConditionalDelete: true,
	}
}

func (f *lockFile) Read(ctx context.Context) (cell.Record, error) {
	reply, err := f.container.do(ctx, request{method: http.MethodGet, blob: f.lock})
	if blobIsMissing(reply) {
		return cell.Record{Now: reply.Now}, nil
	}
	if err != nil {
		return cell.Record{}, err
	}
	version := cell.Version(reply.Header.Get("Etag"))
	found := cell.Record{Version: version, Content: cell.Split(reply.Body), Now: reply.Now}
	found.Written, _ = http.ParseTime(reply.Header.Get("Last-Modified")) // zero stands for unknown
	return found, nil
}

func (f *lockFile) Swap(ctx context.Context, old cell.Version, content cell.Content) (cell.Receipt, error) {
	reply, err := f.put(ctx, f.lock, onlyAt(old), cell.Join(content))
	if conditionFailed(reply) || blobIsMissing(reply) {
		return cell.Receipt{}, cell.ErrChanged
	}
	return cell.Receipt{Version: cell.Version(reply.Header.Get("Etag")), Now: reply.Now}, err
}

func (f *lockFile) put(ctx context.Context, blob string, header http.Header, body []byte) (rest.Reply, error) {
	header.Set("X-Ms-Blob-Type", "BlockBlob")
	header.Set("Content-Type", "application/json")
	return f.container.do(ctx, request{method: http.MethodPut, blob: blob, header: header, body: body})
}

func (f *lockFile) Delete(ctx context.Context, found cell.Record, _ time.Time) error {
	reply, err := f.container.do(ctx, request{method: http.MethodDelete, blob: f.lock, header: onlyAt(found.Version)})
	switch {
	case blobIsMissing(reply):
		return nil
	case conditionFailed(reply):
		return cell.ErrChanged
	}
	return err
}

func onlyAt(version cell.Version) http.Header {
	if version == "" {
		return http.Header{"If-None-Match": {"*"}}
	}
	return http.Header{"If-Match": {string(version)}}
}

func conditionFailed(reply rest.Reply) bool {
	return errorCode(reply) == "ConditionNotMet" || errorCode(reply) == "BlobAlreadyExists"
}

func (f *lockFile) ReadNote(ctx context.Context) ([]byte, error) {
	return f.container.Read(ctx, f.note)
}

func (f *lockFile) WriteNote(ctx context.Context, note []byte) error {
	_, err := f.put(ctx, f.note, http.Header{}, note)
	return err
}

func (f *lockFile) DeleteNote(ctx context.Context) error { return f.container.Delete(ctx, f.note) }
