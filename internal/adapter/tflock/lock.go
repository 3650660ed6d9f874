// Package tflock holds the lock of Terraform's s3 backend in Terraform's place, as a marker that names a lease.
//
// Plain Terraform takes the marker for a lock like any other. The next holder of the lease takes it for what a dead
// run has left, and replaces it. Until there is such a holder, it stays.
package tflock

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/internal/adapter"
	"github.com/lockd/lockd/internal/adapter/bucket"
	"github.com/lockd/lockd/internal/describe"
	"github.com/lockd/lockd/internal/driver"
	"github.com/lockd/lockd/internal/tfconfig"
)

const (
	maxLockSize = 64 << 10
	// rounds bounds how often a call starts again because the object changed under it, or an answer was lost.
	rounds = 4
)

// Lock is the .tflock object of one state.
type Lock struct {
	Backend  Backend
	StateKey string
	// ID tells this run's marker from all others, even those under the same lease.
	ID string
	// HandBack is set if Terraform must take the lock itself, so that Take only makes way for it.
	HandBack bool
	// CreateState is set if a missing state would make Terraform take the lock in spite of -lock=false.
	CreateState bool

	client *s3.Client
	known  whereabouts
}

// whereabouts is what this process knows of the run's marker.
type whereabouts int

const (
	unknown whereabouts = iota
	absent
	present
	// doubtful is after a write that failed, and may have taken effect.
	doubtful
)

// New returns the lock of a command's state on an s3 backend, or says why lockd cannot hold it.
func New(command tfconfig.Command, state tfconfig.State) (*Lock, error) {
	l := &Lock{
		ID: "lockd-" + strings.ToLower(rand.Text()), HandBack: command.Locking() != tfconfig.Replaceable,
		CreateState: state.Workspace != tfconfig.DefaultWorkspace && command.CreatesWorkspace(), known: absent,
	}
	b := &l.Backend
	b.Dir = command.Dir
	switch err := json.Unmarshal(state.Config, b); {
	case err != nil:
		return nil, fmt.Errorf("the s3 backend in %s cannot be read: %w", state.Source, err)
	case b.DynamoDBTable != "":
		return nil, errors.New("the s3 backend locks with DynamoDB, which lockd cannot hold in Terraform's place; " +
			"set use_lockfile = true, remove dynamodb_table once everyone has that, and run init again")
	case !b.UseLockfile:
		return nil, errors.New("the s3 backend has no lock, so nothing would keep plain Terraform out; set use_lockfile = true, and run init again")
	case b.Bucket == "" || b.Key == "":
		return nil, fmt.Errorf("the s3 backend in %s has no bucket or no key; run init again", state.Source)
	}
	if l.StateKey = b.Key; state.Workspace != tfconfig.DefaultWorkspace {
		prefix := "env:"
		if b.WorkspacePrefix != nil {
			prefix = *b.WorkspacePrefix
		}
		l.StateKey = path.Join(prefix, state.Workspace, b.Key)
	}
	return l, nil
}

// Name is s3/BUCKET/KEY.
func (l *Lock) Name() string { return driver.Name("s3/" + l.Backend.Bucket + "/" + l.StateKey) }

func (l *Lock) key() string     { return l.StateKey + ".tflock" }
func (l *Lock) address() string { return "s3://" + l.Backend.Bucket + "/" + l.key() }

func (l *Lock) connect(ctx context.Context) (err error) {
	if l.client == nil {
		l.client, err = l.Backend.Client(ctx)
	}
	return err
}

// Take writes the marker.
func (l *Lock) Take(ctx context.Context, h adapter.Holder) error {
	store, err := h.Client.StoreID(ctx)
	if err = errors.Join(err, l.connect(ctx)); err != nil {
		return err
	}
	if err := l.write(ctx, h, mark{markerFormat, store, h.Name, h.ID, h.Token}); err != nil {
		return err
	}
	switch {
	case l.HandBack:
		return l.remove(ctx, h)
	case l.CreateState:
		return l.createState(ctx)
	}
	return nil
}

// write believes a PUT that succeeded, and otherwise only what it then reads: one that failed may have taken effect.
func (l *Lock) write(ctx context.Context, h adapter.Holder, own mark) error {
	var stale *object
	var failure error
	for range rounds {
		in := l.Backend.put(l.key(), l.marker(h, own), l.Backend.LockTags)
		if stale == nil {
			in.IfNoneMatch = new("*")
		} else {
			in.IfMatch = stale.etag
		}
		_, putErr := l.client.PutObject(ctx, in)
		var found *object
		if putErr != nil {
			found, failure = l.read(ctx)
		}
		if putErr == nil || (found != nil && found.ID == l.ID) {
			if l.known = present; stale != nil {
				h.Say("replaced the lock that %s left in S3 %s ago, as its lease has ended", stale.Who, describe.Span(time.Since(stale.Created)))
			}
			return nil
		}
		status := bucket.Status(putErr)
		raced := status == http.StatusPreconditionFailed || status == http.StatusConflict || (status == http.StatusNotFound && stale != nil)
		if refused := status/100 == 4; !refused || (raced && failure != nil) {
			l.known = doubtful
		}
		if !raced {
			return fmt.Errorf("writing %s: %w", l.address(), putErr)
		}
		if stale = found; found != nil {
			if err := l.judge(ctx, h, own, found.lockInfo); err != nil {
				return err
			}
		}
	}
	if failure != nil {
		return failure
	}
	return adapter.Busy{Lock: "changing", Message: l.address() + " keeps changing hands"}
}

// object is a lock as it was read.
type object struct {
	lockInfo
	etag *string
	// serverTime is a time that S3's clock had reached by readAt.
	serverTime, readAt time.Time
}

// read returns nil if there is no lock.
func (l *Lock) read(ctx context.Context) (*object, error) {
	in := &s3.GetObjectInput{Bucket: &l.Backend.Bucket, Key: new(l.key())}
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = l.Backend.customerKey()
	out, err := l.client.GetObject(ctx, in)
	if bucket.Status(err) == http.StatusNotFound {
		return nil, nil
	}
	var body []byte
	if err == nil {
		defer out.Body.Close()
		body, err = io.ReadAll(io.LimitReader(out.Body, maxLockSize))
	}
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", l.address(), err)
	}
	found := &object{etag: out.ETag, readAt: time.Now()}
	if json.Unmarshal(body, &found.lockInfo) != nil {
		found.lockInfo = lockInfo{}
	}
	var dated bool
	if found.serverTime, dated = awsmiddleware.GetServerTime(out.ResultMetadata); !dated {
		found.serverTime = found.readAt
	}
	return found, nil
}

// createState makes a new workspace's state an empty object, which Terraform lists as a workspace and reads as no state.
func (l *Lock) createState(ctx context.Context) error {
	head := &s3.HeadObjectInput{Bucket: &l.Backend.Bucket, Key: &l.StateKey}
	head.SSECustomerAlgorithm, head.SSECustomerKey, head.SSECustomerKeyMD5 = l.Backend.customerKey()
	_, err := l.client.HeadObject(ctx, head)
	if bucket.Status(err) == http.StatusNotFound {
		in := l.Backend.put(l.StateKey, nil, l.Backend.StateTags)
		in.IfNoneMatch = new("*")
		_, err = l.client.PutObject(ctx, in)
	}
	if err != nil && bucket.Status(err) != http.StatusPreconditionFailed {
		return fmt.Errorf("making sure that the workspace's state s3://%s/%s exists: %w", l.Backend.Bucket, l.StateKey, err)
	}
	return nil
}

// Follow has nothing to do.
func (*Lock) Follow(context.Context, adapter.Holder, int) {}
