package s3

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
)

const (
	// signatureLife is how long after its date S3 accepts an ordinary request.
	signatureLife = 15 * time.Minute
	// longestValidity is that of a presigned request. It is no longer than the wait for an answer, so a request
	// that was given up on can no longer take effect.
	longestValidity = 10 * time.Second
)

var errLate = errors.New("the time in which that was safe has passed")

// Delete implements [cell.Cell]. It must not hit a successor's lock, though this process may be paused at any point
// and some servers ignore or refuse If-Match on a DELETE. So it has S3 keep the time: each request is signed to be
// valid only until then.
func (f *File) Delete(ctx context.Context, found cell.Record, until time.Time) error {
	client, err := f.Bucket.Clients.S3(ctx)
	if err != nil {
		return err
	}
	validity := min(until.Sub(found.Now), longestValidity).Truncate(time.Second)
	send := func(etag *string) error {
		in := &awss3.DeleteObjectInput{Bucket: &f.Bucket.Name, Key: &f.Key, IfMatch: etag}
		if found.Now.IsZero() {
			_, err := client.DeleteObject(ctx, in, once)
			return err
		}
		return deleteWithin(ctx, client, in, found.Now, validity)
	}
	err = f.ifMatch(ctx, found.Version, send)
	status := awsclient.Status(err)
	if status == http.StatusNotImplemented || status == http.StatusBadRequest {
		err = send(nil)
	}
	switch {
	case isMissing(err):
		return nil
	case isChanged(err):
		return cell.ErrChanged
	}
	return shortError(err)
}

func once(o *awss3.Options) { o.Retryer = aws.NopRetryer{} }

// deleteWithin sends a request that S3 refuses once validity has passed since from, by its own clock.
func deleteWithin(
	ctx context.Context, client *awss3.Client, in *awss3.DeleteObjectInput, from time.Time, validity time.Duration,
) error {
	if validity <= 0 {
		return errLate
	}
	err := deletePresigned(ctx, client, in, from, validity)
	if awsclient.Status(err) != http.StatusForbidden {
		return err
	}
	until := from.Add(validity)
	answered, _ := http.ParseTime(awsclient.Response(err).Header.Get("Date")) // zero if the server does not say
	if !answered.Before(until) {
		return errLate
	}
	// A bucket's policy may refuse presigned requests. An ordinary one has the same limit if it is dated back.
	backdating := awss3.New(client.Options(), once, func(o *awss3.Options) {
		o.HTTPSignerV4 = signedAt(until.Add(-signatureLife))
		o.AuthSchemes = nil // they hold the old signer
	})
	_, err = backdating.DeleteObject(ctx, in)
	return err
}

func deletePresigned(
	ctx context.Context, client *awss3.Client, in *awss3.DeleteObjectInput, from time.Time, validity time.Duration,
) error {
	signed, err := awss3.NewPresignClient(client).PresignDeleteObject(ctx, in, func(o *awss3.PresignOptions) {
		o.Expires, o.Presigner = validity, signedAt(from)
	})
	if err != nil {
		return err
	}
	request, err := http.NewRequestWithContext(ctx, signed.Method, signed.URL, nil)
	if err != nil {
		return errors.New("the S3 endpoint is not a URL")
	}
	request.Header = signed.SignedHeader
	response, err := client.Options().HTTPClient.Do(request)
	if err != nil {
		return errors.Unwrap(err) // without the URL, which is a credential
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusMultipleChoices {
		return nil
	}
	answer := &smithyhttp.Response{Response: response}
	return &smithyhttp.ResponseError{Response: answer, Err: errors.New(response.Status)}
}

// signedAt dates a signature by S3's clock, so that this machine's may be wrong.
type signedAt time.Time

func newSigner() *v4.Signer {
	return v4.NewSigner(func(o *v4.SignerOptions) { o.DisableURIPathEscaping = true })
}

func (t signedAt) PresignHTTP(
	ctx context.Context, credentials aws.Credentials, r *http.Request, payloadHash, service, region string,
	_ time.Time, options ...func(*v4.SignerOptions),
) (string, http.Header, error) {
	return newSigner().PresignHTTP(ctx, credentials, r, payloadHash, service, region, time.Time(t), options...)
}

func (t signedAt) SignHTTP(
	ctx context.Context, credentials aws.Credentials, r *http.Request, payloadHash, service, region string,
	_ time.Time, options ...func(*v4.SignerOptions),
) error {
	return newSigner().SignHTTP(ctx, credentials, r, payloadHash, service, region, time.Time(t), options...)
}
