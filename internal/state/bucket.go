package state

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/internal/awsclient"
)

// bucketTimeout bounds the transfer of one object, with the SDK's retries.
const bucketTimeout = time.Minute

// Bucket is a place in S3 for the chunks of state.
type Bucket struct {
	clients      *awsclient.Clients
	name, prefix string
}

// OpenBucket takes s3://BUCKET or s3://BUCKET/PREFIX. It finds the region, endpoint and credentials as the AWS tools
// do, and makes no request.
func OpenBucket(ctx context.Context, address string) (*Bucket, error) {
	scheme, rest, _ := strings.Cut(address, "://")
	name, prefix, _ := strings.Cut(rest, "/")
	badName := name == "" || strings.ContainsAny(name, ": ")
	if !strings.EqualFold(scheme, "s3") || badName || strings.ContainsAny(rest, "@?#") {
		return nil, errors.New("--state-s3 must be s3://BUCKET or s3://BUCKET/PREFIX; " +
			"the endpoint and credentials come from AWS_ENDPOINT_URL_S3 and the other AWS_… variables")
	}
	prefix = strings.Trim(prefix, "/")
	if prefix != "" {
		prefix += "/"
	}
	err := awsclient.CheckEnvironment(ctx)
	if errors.Is(err, awsclient.ErrNoRegion) {
		return nil, errors.New("--state-s3 needs the bucket's region in AWS_REGION, or a server in AWS_ENDPOINT_URL_S3")
	}
	if err != nil {
		return nil, err
	}
	return &Bucket{clients: awsclient.Standalone(""), name: name, prefix: prefix}, nil
}

func (b *Bucket) String() string { return strings.TrimSuffix("s3://"+b.name+"/"+b.prefix, "/") }

func (b *Bucket) wrapError(err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", b, err)
	}
	return nil
}

func (b *Bucket) put(ctx context.Context, key string, data []byte) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	client, err := b.clients.S3(ctx)
	if err != nil {
		return b.wrapError(err)
	}
	sum := md5.Sum(data)
	_, err = client.PutObject(ctx, &s3.PutObjectInput{
		Bucket:     &b.name,
		Key:        new(b.prefix + key),
		Body:       bytes.NewReader(data),
		ContentMD5: new(base64.StdEncoding.EncodeToString(sum[:])),
	})
	return b.wrapError(err)
}

// get returns nil for an object that is missing.
func (b *Bucket) get(ctx context.Context, key string) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	client, err := b.clients.S3(ctx)
	if err != nil {
		return nil, b.wrapError(err)
	}
	object, err := client.GetObject(ctx, &s3.GetObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
	_, missing := errors.AsType[*types.NoSuchKey](err)
	if missing {
		return nil, nil
	}
	if err != nil {
		return nil, b.wrapError(err)
	}
	defer object.Body.Close()
	expected := min(max(aws.ToInt64(object.ContentLength), 0), objectBytes)
	data := bytes.NewBuffer(make([]byte, 0, expected+bytes.MinRead))
	_, err = data.ReadFrom(io.LimitReader(object.Body, objectBytes+1))
	if err != nil {
		return nil, b.wrapError(err)
	}
	return data.Bytes(), nil
}

func (b *Bucket) delete(ctx context.Context, key string) error {
	ctx, cancel := context.WithTimeout(ctx, bucketTimeout)
	defer cancel()
	client, err := b.clients.S3(ctx)
	if err != nil {
		return b.wrapError(err)
	}
	_, err = client.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &b.name, Key: new(b.prefix + key)})
	_, missing := errors.AsType[*types.NoSuchKey](err)
	if missing {
		return nil
	}
	return b.wrapError(err)
}
