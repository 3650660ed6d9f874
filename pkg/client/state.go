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
	return fetch[lease.States](ctx, c, listCall("/v1/states", prefix, page))
}

// Versions lists the newest limit versions of a name's state, or all that are kept if limit is zero.
func (c *Client) Versions(ctx context.Context, name string, limit int) (lease.Versions, error) {
	return fetch[lease.Versions](ctx, c, callOn(http.MethodGet, "versions", name).paged(lease.Page{Limit: limit}))
}

// ReadState copies a version of a name's state to w: the current one if version is zero.
// If it fails, w may have been given a part.
func (c *Client) ReadState(ctx context.Context, name string, version uint64, w io.Writer) error {
	read := callOn(http.MethodGet, "state", name)
	read.query = versionQuery(version)
	read.extraTime = time.Hour
	return c.download(ctx, read, w, "state")
}

func versionQuery(version uint64) url.Values {
	return url.Values{"version": {strconv.FormatUint(version, 10)}}
}

// download copies the body of a response to w. what names it in an error.
func (c *Client) download(ctx context.Context, request call, w io.Writer, what string) error {
	return c.do(ctx, request, func(r *http.Response) error {
		_, err := io.Copy(w, r.Body)
		if err != nil {
			return fmt.Errorf("the %s broke off: %w", what, err)
		}
		return nil
	})
}

// WriteState adds a version to the state of the lease's name, and returns its number.
// If the lease has been lost, the error is a [*lease.HeldError], and the content is kept as a refused version.
func (l *Lease) WriteState(ctx context.Context, content *io.SectionReader) (uint64, error) {
	body := &upload{content: content}
	sum := md5.New()
	_, err := io.Copy(sum, body.fromStart())
	if err != nil {
		return 0, err
	}
	body.md5 = base64.StdEncoding.EncodeToString(sum.Sum(nil))
	write := l.terraformCall(http.MethodPost)
	write.upload = body
	return l.addVersion(ctx, write)
}

// terraformCall returns a call to /tf/NAME, where state is written and deleted.
func (l *Lease) terraformCall(method string) call {
	c := l.call(method, "state")
	c.path = "/tf" + strings.TrimPrefix(c.path, "/v1/state")
	return c
}

// DeleteState leaves the lease's name with no state. Its versions are kept.
func (l *Lease) DeleteState(ctx context.Context) error {
	return l.client.do(ctx, l.terraformCall(http.MethodDelete), ignoreBody)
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
	purge := callOn(http.MethodPost, "purge", name)
	purge.extraTime = transferTime
	purge.query = url.Values{
		"keep":    {strconv.FormatUint(uint64(options.Keep), 10)},
		"refused": {strconv.FormatBool(options.Refused)},
	}
	if options.Version != 0 {
		purge.query = versionQuery(options.Version)
	}
	return fetch[Purged](ctx, c, purge)
}

// RestoreState is [Lease.WriteState] with the content of an earlier version. It needs the role admin.
func (l *Lease) RestoreState(ctx context.Context, version uint64) (uint64, error) {
	restore := l.call(http.MethodPost, "restore")
	restore.query = versionQuery(version)
	return l.addVersion(ctx, restore)
}

func (l *Lease) addVersion(ctx context.Context, write call) (number uint64, err error) {
	write.extraTime = time.Hour
	err = l.client.do(ctx, write, func(r *http.Response) error {
		number, err = strconv.ParseUint(r.Header.Get("State-Version"), 10, 64)
		if err != nil {
			return fmt.Errorf("the server at %s does not answer like lockd", r.Request.URL.Host)
		}
		return nil
	})
	return number, err
}

// Rekey has the daemon store a name's versions as it would a new one: under its first key, and in its bucket.
// It returns how many were not stored so yet. It needs the role admin.
func (c *Client) Rekey(ctx context.Context, name string) (int, error) {
	rekey := callOn(http.MethodPost, "rekey", name)
	rekey.extraTime = transferTime
	answer, err := fetch[struct {
		Rekeyed int `json:"rekeyed"`
	}](ctx, c, rekey)
	return answer.Rekeyed, err
}
