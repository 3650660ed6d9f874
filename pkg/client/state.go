package client

import (
	"context"
	"crypto/md5"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/pkg/lease"
)

// transferTime is for calls that move state. The daemon ends one that makes no progress much sooner.
const transferTime = 24 * time.Hour

// States lists the names that start with prefix and have versions of a state.
func (c *Client) States(ctx context.Context, prefix string, page lease.Page) (lease.States, error) {
	list := call{method: http.MethodGet, path: "/v1/states"}.paged(page)
	list.query.Set("prefix", prefix)
	return fetch[lease.States](ctx, c, list)
}

// Versions lists the newest limit versions of a name's state, or all that are kept if limit is zero.
func (c *Client) Versions(ctx context.Context, name string, limit int) (lease.Versions, error) {
	return fetch[lease.Versions](ctx, c, on(http.MethodGet, "versions", name).paged(lease.Page{Limit: limit}))
}

// ReadState copies a version of a name's state to w: the current one if version is zero.
// If it fails, w may have been given a part.
func (c *Client) ReadState(ctx context.Context, name string, version uint64, w io.Writer) error {
	read := on(http.MethodGet, "state", name)
	read.query, read.blocks = url.Values{"version": {strconv.FormatUint(version, 10)}}, time.Hour
	return c.download(ctx, read, w, "state")
}

func (c *Client) download(ctx context.Context, request call, w io.Writer, what string) error {
	return c.repeat(ctx, request, func(r *http.Response) error {
		if _, err := io.Copy(w, r.Body); err != nil {
			return fmt.Errorf("the %s broke off: %w", what, err)
		}
		return nil
	})
}

// WriteState adds a version to the state of the lease's name, and returns its number.
// If the lease has been lost, the error is a [*lease.HeldError], and the content is kept as a refused version.
func (l *Lease) WriteState(ctx context.Context, content *io.SectionReader) (uint64, error) {
	body, sum := &upload{content: content}, md5.New()
	if _, err := io.Copy(sum, body.fromStart()); err != nil {
		return 0, err
	}
	body.md5 = base64.StdEncoding.EncodeToString(sum.Sum(nil))
	write := on(http.MethodPost, "state", l.Name)
	write.path, write.upload = terraformPath(write), body
	return l.addVersion(ctx, write)
}

func terraformPath(onState call) string { return "/tf" + strings.TrimPrefix(onState.path, "/v1/state") }

// DeleteState leaves the lease's name with no state. Its versions are kept.
func (l *Lease) DeleteState(ctx context.Context) error {
	remove := on(http.MethodDelete, "state", l.Name)
	remove.path, remove.secret = terraformPath(remove), l.Secret
	return l.client.repeat(ctx, remove, func(*http.Response) error { return nil })
}

// PurgeOptions says which versions [Client.Purge] removes. The zero value means all that are older than the current.
type PurgeOptions struct {
	// Version, unless it is zero, is the only one to remove.
	Version uint64
	// Keep is otherwise how many of the old versions stay, the newest first.
	Keep uint
	// Refused also removes the refused versions that came after the last accepted write.
	Refused bool
}

// Purged counts the versions that were removed, and the bytes that they took in the store.
type Purged struct {
	Versions int   `json:"versions"`
	Bytes    int64 `json:"bytes"`
}

// Purge removes versions of a name's state for good, but never the current one. It needs the role admin.
func (c *Client) Purge(ctx context.Context, name string, options PurgeOptions) (Purged, error) {
	purge := on(http.MethodPost, "purge", name)
	purge.blocks = transferTime
	purge.query = url.Values{
		"keep":    {strconv.FormatUint(uint64(options.Keep), 10)},
		"refused": {strconv.FormatBool(options.Refused)},
	}
	if options.Version != 0 {
		purge.query = url.Values{"version": {strconv.FormatUint(options.Version, 10)}}
	}
	return fetch[Purged](ctx, c, purge)
}

// RestoreState is [Lease.WriteState] with the content of an earlier version. It needs the role admin.
func (l *Lease) RestoreState(ctx context.Context, version uint64) (uint64, error) {
	restore := on(http.MethodPost, "restore", l.Name)
	restore.query = url.Values{"version": {strconv.FormatUint(version, 10)}}
	return l.addVersion(ctx, restore)
}

func (l *Lease) addVersion(ctx context.Context, write call) (number uint64, err error) {
	write.secret, write.blocks = l.Secret, time.Hour
	err = l.client.repeat(ctx, write, func(r *http.Response) error {
		if number, err = strconv.ParseUint(r.Header.Get("State-Version"), 10, 64); err != nil {
			return fmt.Errorf("the server at %s does not answer like lockd", r.Request.URL.Host)
		}
		return nil
	})
	return number, err
}

// Rekey has the daemon store a name's versions as it would a new one: under its first key, and in its bucket.
// It returns how many were not stored so yet. It needs the role admin.
func (c *Client) Rekey(ctx context.Context, name string) (int, error) {
	rekey := on(http.MethodPost, "rekey", name)
	rekey.blocks = transferTime
	answer, err := fetch[struct {
		Rekeyed int `json:"rekeyed"`
	}](ctx, c, rekey)
	return answer.Rekeyed, err
}

// BackupOptions configures [Client.Backup]. The zero value works.
type BackupOptions struct {
	// SkipDamaged leaves out the content of damaged versions, which otherwise fail the backup.
	SkipDamaged bool
}

// Backup copies a backup of the whole store to w. If it fails, w may have been given a part.
// It needs the role admin on every name, as does [Client.Restore].
func (c *Client) Backup(ctx context.Context, w io.Writer, options BackupOptions) error {
	backup := call{method: http.MethodGet, path: "/v1/backup", blocks: transferTime}
	if options.SkipDamaged {
		backup.query = url.Values{"damaged": {"skip"}}
	}
	return c.download(ctx, backup, w, "backup")
}

// Restore fills the daemon's store, which must be empty, from a backup. If it is interrupted, the store serves
// nothing until it has been called again.
func (c *Client) Restore(ctx context.Context, backup *io.SectionReader) error {
	// A repeat of one that succeeded would be refused, as if it had not.
	restore := call{method: http.MethodPut, path: "/v1/backup", upload: &upload{content: backup}, blocks: transferTime, unrepeatable: true}
	return c.repeat(ctx, restore, func(*http.Response) error { return nil })
}

// upload is a body that may be too large for memory.
type upload struct {
	content *io.SectionReader
	md5     string
}

func (u *upload) fromStart() io.Reader { return io.NewSectionReader(u.content, 0, u.content.Size()) }

func (u *upload) attach(r *http.Request) {
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(u.fromStart()), nil }
	if r.ContentLength = u.content.Size(); r.ContentLength > 0 {
		r.Body = io.NopCloser(u.fromStart())
	}
	// A refusal then comes before the body is sent.
	r.Header.Set("Expect", "100-continue")
	if u.md5 != "" {
		r.Header.Set("Content-MD5", u.md5)
	}
}
