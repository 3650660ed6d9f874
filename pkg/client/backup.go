package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
)

// BackupOptions configures [Client.Backup]. The zero value works.
type BackupOptions struct {
	// SkipDamaged leaves out the content of damaged versions, which otherwise fail the backup.
	SkipDamaged bool
}

// Backup copies a backup of the whole store to w. If it fails, w may have been given a part.
// It needs the role admin on every name, as does [Client.Restore].
func (c *Client) Backup(ctx context.Context, w io.Writer, options BackupOptions) error {
	backup := call{method: http.MethodGet, path: "/v1/backup", extraTime: transferTime}
	if options.SkipDamaged {
		backup.query = url.Values{"damaged": {"skip"}}
	}
	return c.download(ctx, backup, w, "backup")
}

// Restore fills the daemon's store, which must be empty, from a backup. If it is interrupted, the store serves
// nothing until it has been called again.
func (c *Client) Restore(ctx context.Context, backup *io.SectionReader) error {
	restore := call{
		method:    http.MethodPut,
		path:      "/v1/backup",
		upload:    &upload{content: backup},
		extraTime: transferTime,
		// After a restore that succeeded, a retry would be refused, and the restore would seem to have failed.
		noRetry: true,
	}
	return c.do(ctx, restore, ignoreBody)
}
