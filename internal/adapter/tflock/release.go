package tflock

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	signer "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"github.com/lockd/lockd/internal/adapter"
	"github.com/lockd/lockd/internal/adapter/bucket"
)

// longestValidity is shorter than the wait for an answer, so a request that was given up on can no longer take effect.
const longestValidity = 10 * time.Second

var (
	errLate = errors.New("the lease was about to expire")
	// errNoPresigning is S3's refusal of a presigned request that was in time, as a bucket's policy may demand.
	errNoPresigning = errors.New("S3 refused a presigned request")
)

// Release removes this run's marker, if it is still there.
func (l *Lock) Release(ctx context.Context, h adapter.Holder) error {
	if l.known == absent {
		return nil
	}
	err := l.connect(ctx)
	if err == nil {
		err = l.remove(ctx, h)
	}
	if err != nil {
		return fmt.Errorf("%s may be left, and then keeps plain Terraform out until the next lockd run: %w", l.address(), err)
	}
	return nil
}

// remove must not hit a successor's marker, though this process may be paused at any point and some servers ignore
// If-Match on a DELETE. So it has S3 keep the time: the request is signed to be valid only while the lease must last.
func (l *Lock) remove(ctx context.Context, h adapter.Holder) (err error) {
	presign := true
	for range rounds {
		var found *object
		if found, err = l.readPatiently(ctx); err != nil {
			return err
		}
		if found == nil || found.ID != l.ID {
			if l.known == present && (found == nil || found.Lockd.Format == 0) {
				h.Say("%s was removed during this run, so others were not kept out", l.address())
			}
			l.known = absent
			return nil
		}
		var until time.Time
		if until, err = h.LiveUntil(ctx); err != nil {
			return err
		}
		if err = l.deleteBefore(ctx, found, until, presign); err == nil {
			l.known = absent
			return nil
		}
		l.known = unknown
		presign = presign && !errors.Is(err, errNoPresigning)
	}
	return err
}

// readPatiently waits out an outage of S3, unless that has kept the run from starting.
func (l *Lock) readPatiently(ctx context.Context) (*object, error) {
	for {
		found, err := l.read(ctx)
		if err == nil || l.known == doubtful || bucket.Status(err)/100 == 4 {
			return found, err
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(time.Second):
		}
	}
}

func (l *Lock) deleteBefore(ctx context.Context, found *object, until time.Time, presign bool) error {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	in := &s3.DeleteObjectInput{Bucket: &l.Backend.Bucket, Key: new(l.key()), IfMatch: found.etag}
	if !presign {
		_, err := l.client.DeleteObject(ctx, in)
		return err
	}
	validity := min(until.Sub(found.readAt), longestValidity).Truncate(time.Second)
	if validity <= 0 {
		return errLate
	}
	signed, err := s3.NewPresignClient(l.client).PresignDeleteObject(ctx, in, func(o *s3.PresignOptions) {
		o.Expires, o.Presigner = validity, signedAt(found.serverTime)
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, signed.Method, signed.URL, nil)
	if err != nil {
		return errors.New("the S3 endpoint is not a URL")
	}
	request.Header = signed.SignedHeader
	response, err := l.client.Options().HTTPClient.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which is a credential
	}
	defer response.Body.Close()
	answered, _ := http.ParseTime(response.Header.Get("Date")) // a server that tells no time cannot say that it was late
	switch {
	case response.StatusCode < http.StatusMultipleChoices:
		return nil
	case response.StatusCode == http.StatusForbidden && answered.Before(found.serverTime.Add(validity)):
		return errNoPresigning
	}
	return fmt.Errorf("S3 answered %s", response.Status)
}

// signedAt dates a signature by S3's clock, so that this machine's may be wrong.
type signedAt time.Time

func (t signedAt) PresignHTTP(ctx context.Context, credentials aws.Credentials, r *http.Request, payloadHash, service, region string,
	_ time.Time, options ...func(*signer.SignerOptions),
) (string, http.Header, error) {
	forS3 := signer.NewSigner(func(o *signer.SignerOptions) { o.DisableURIPathEscaping = true })
	return forS3.PresignHTTP(ctx, credentials, r, payloadHash, service, region, time.Time(t), options...)
}
