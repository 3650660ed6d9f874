package azurerm

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/driver/internal/rest"
)

const metadataPrefix = "x-ms-meta-"

// leaseState is the blob's X-Ms-Lease-State. A blob that is neither leased nor breaking can be leased.
type leaseState string

const (
	leased   leaseState = "leased"
	breaking leaseState = "breaking"
	// An expired lease can be renewed until the blob is written or leased again.
	expired leaseState = "expired"
)

// errOtherLease means that the blob's lease, or its having none, is not what the call took it to be.
var errOtherLease = errors.New("the blob's lease is another")

// blob is a state's blob. A call that takes properties returns [cell.ErrChanged] if the blob was written since they
// were read. Taking or ending a lease is no write.
type blob interface {
	read(context.Context) (properties, error)
	// write replaces the metadata. leaseID is empty for a blob that is not locked.
	write(ctx context.Context, p properties, leaseID string) error
	// shorten makes the lease with that ID finite, or takes one if there is none.
	shorten(ctx context.Context, p properties, leaseID string, ttl time.Duration) error
	renew(ctx context.Context, p properties, leaseID string) error
	release(ctx context.Context, leaseID string) error
}

// properties is a blob as one read found it.
type properties struct {
	// etag is empty if there is no blob.
	etag     string
	state    leaseState
	finite   bool
	metadata metadata
	// modified and now are by Azure's clock, in whole seconds.
	modified, now time.Time
}

func (p properties) locked() bool { return p.state == leased || p.state == breaking }

type stateBlob struct {
	container *Container
	name      string
}

func (b *stateBlob) read(ctx context.Context) (properties, error) {
	reply, err := b.container.do(ctx, request{method: http.MethodHead, blob: b.name, encrypted: true})
	p := properties{metadata: metadata{}, now: reply.Now}
	if blobIsMissing(reply) {
		return p, nil
	}
	if err != nil {
		return p, err
	}
	p.etag = reply.Header.Get("Etag")
	p.state = leaseState(reply.Header.Get("X-Ms-Lease-State"))
	p.finite = reply.Header.Get("X-Ms-Lease-Duration") == "fixed"
	p.modified, err = http.ParseTime(reply.Header.Get("Last-Modified"))
	if err != nil || p.now.IsZero() || p.etag == "" {
		return p, errors.New("the answer of Azure lacks the blob's version or time")
	}
	for header, values := range reply.Header {
		key, isMetadata := strings.CutPrefix(strings.ToLower(header), metadataPrefix)
		if isMetadata {
			p.metadata[key] = values[0]
		}
	}
	return p, nil
}

func (b *stateBlob) write(ctx context.Context, p properties, leaseID string) error {
	header := http.Header{"If-Match": {p.etag}}
	if leaseID != "" {
		header.Set("X-Ms-Lease-Id", leaseID)
	}
	for key, value := range p.metadata {
		header.Set(metadataPrefix+key, value)
	}
	return b.put(ctx, request{query: "comp=metadata", header: header, encrypted: true})
}

func (b *stateBlob) shorten(ctx context.Context, p properties, leaseID string, ttl time.Duration) error {
	return b.lease(ctx, http.Header{
		"X-Ms-Lease-Action": {"acquire"}, "X-Ms-Proposed-Lease-Id": {leaseID}, "If-Match": {p.etag},
		"X-Ms-Lease-Duration": {strconv.Itoa(int(ttl.Seconds()))},
	})
}

func (b *stateBlob) renew(ctx context.Context, p properties, leaseID string) error {
	return b.lease(ctx, http.Header{"X-Ms-Lease-Action": {"renew"}, "X-Ms-Lease-Id": {leaseID}, "If-Match": {p.etag}})
}

func (b *stateBlob) release(ctx context.Context, leaseID string) error {
	return b.lease(ctx, http.Header{"X-Ms-Lease-Action": {"release"}, "X-Ms-Lease-Id": {leaseID}})
}

func (b *stateBlob) lease(ctx context.Context, header http.Header) error {
	return b.put(ctx, request{query: "comp=lease", header: header})
}

func (b *stateBlob) put(ctx context.Context, r request) error {
	r.method, r.blob = http.MethodPut, b.name
	reply, err := b.container.do(ctx, r)
	switch {
	case conditionFailed(reply), blobIsMissing(reply):
		return cell.ErrChanged
	case leaseDiffers(reply):
		return errOtherLease
	}
	return err
}

func leaseDiffers(reply rest.Reply) bool {
	conflict := reply.Status == http.StatusConflict || reply.Status == http.StatusPreconditionFailed
	return conflict && strings.HasPrefix(errorCode(reply), "Lease")
}
