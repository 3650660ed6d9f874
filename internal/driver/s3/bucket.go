package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"net/http"
	"net/url"

	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/internal/awsclient"
)

// Bucket is a bucket, and the way in which a tool writes to it. Its policy may refuse any other way.
type Bucket struct {
	Clients *awsclient.Clients
	Name    string

	ACL string
	// Encryption is "AES256", "aws:kms" or empty. KMSKey goes with the second.
	Encryption, KMSKey string
	// CustomerKey is the user's own key for SSE-C, or nil.
	CustomerKey  []byte
	SkipChecksum bool
	// Tags are those of a lock and its note.
	Tags map[string]string
}

func (b Bucket) address(key string) string { return "s3://" + b.Name + "/" + key }

// putInput describes a write with no condition.
func (b Bucket) putInput(key string, body []byte) *awss3.PutObjectInput {
	in := &awss3.PutObjectInput{
		Bucket: &b.Name, Key: &key, Body: bytes.NewReader(body), ContentType: new("application/json"),
		ACL: types.ObjectCannedACL(b.ACL), ServerSideEncryption: types.ServerSideEncryption(b.Encryption),
	}
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = b.customerKey()
	if b.KMSKey != "" {
		in.SSEKMSKeyId = &b.KMSKey
	}
	if !b.SkipChecksum {
		sum := sha256.Sum256(body)
		in.ChecksumSHA256 = new(base64.StdEncoding.EncodeToString(sum[:]))
	}
	if len(b.Tags) > 0 {
		tags := url.Values{}
		for name, value := range b.Tags {
			tags.Set(name, value)
		}
		in.Tagging = new(tags.Encode())
	}
	return in
}

func (b Bucket) put(ctx context.Context, in *awss3.PutObjectInput) (*awss3.PutObjectOutput, error) {
	client, err := b.Clients.S3(ctx)
	if err != nil {
		return nil, err
	}
	return client.PutObject(ctx, in)
}

func (b Bucket) get(ctx context.Context, key string) (*awss3.GetObjectOutput, error) {
	client, err := b.Clients.S3(ctx)
	if err != nil {
		return nil, err
	}
	in := &awss3.GetObjectInput{Bucket: &b.Name, Key: &key}
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = b.customerKey()
	return client.GetObject(ctx, in)
}

// customerKey returns the headers for an object under the user's own key, or nils.
func (b Bucket) customerKey() (algorithm, key, digest *string) {
	if b.CustomerKey == nil {
		return nil, nil, nil
	}
	sum := md5.Sum(b.CustomerKey)
	encode := base64.StdEncoding.EncodeToString
	return new("AES256"), new(encode(b.CustomerKey)), new(encode(sum[:]))
}

// isMissing reports whether S3 said that there is no such object, in a bucket that exists.
func isMissing(err error) bool {
	return awsclient.Status(err) == http.StatusNotFound && awsclient.Code(err) != "NoSuchBucket"
}
