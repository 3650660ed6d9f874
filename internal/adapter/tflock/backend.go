package tflock

import (
	"bytes"
	"cmp"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"net/url"
	"os"

	"github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/internal/adapter/bucket"
)

// Backend is the settings of an s3 backend.
type Backend struct {
	bucket.Access
	Bucket          string  `json:"bucket"`
	Key             string  `json:"key"`
	WorkspacePrefix *string `json:"workspace_key_prefix"`
	UseLockfile     bool    `json:"use_lockfile"`
	DynamoDBTable   string  `json:"dynamodb_table"`

	ACL          string            `json:"acl"`
	Encrypt      bool              `json:"encrypt"`
	KMSKey       string            `json:"kms_key_id"`
	CustomerKey  string            `json:"sse_customer_key"`
	SkipChecksum bool              `json:"skip_s3_checksum"`
	LockTags     map[string]string `json:"lock_tags"`
	StateTags    map[string]string `json:"state_tags"`
}

// put describes a write as the backend would make it, since a bucket's policy may refuse any other.
func (b *Backend) put(key string, body []byte, tags map[string]string) *s3.PutObjectInput {
	in := &s3.PutObjectInput{
		Bucket: &b.Bucket, Key: &key, Body: bytes.NewReader(body), ContentType: new("application/json"), ACL: types.ObjectCannedACL(b.ACL),
	}
	if !b.SkipChecksum {
		sum := sha256.Sum256(body)
		in.ChecksumSHA256 = new(base64.StdEncoding.EncodeToString(sum[:]))
	}
	in.SSECustomerAlgorithm, in.SSECustomerKey, in.SSECustomerKeyMD5 = b.customerKey()
	switch {
	case b.Encrypt && b.KMSKey != "":
		in.ServerSideEncryption, in.SSEKMSKeyId = types.ServerSideEncryptionAwsKms, &b.KMSKey
	case b.Encrypt && in.SSECustomerKey == nil:
		in.ServerSideEncryption = types.ServerSideEncryptionAes256
	}
	if len(tags) > 0 {
		query := url.Values{}
		for name, value := range tags {
			query.Set(name, value)
		}
		in.Tagging = new(query.Encode())
	}
	return in
}

// customerKey returns the headers for an object under the user's own key, or nils.
func (b *Backend) customerKey() (algorithm, key, digest *string) {
	text := cmp.Or(b.CustomerKey, os.Getenv("AWS_SSE_CUSTOMER_KEY"))
	if !b.Encrypt || b.KMSKey != "" || text == "" {
		return nil, nil, nil
	}
	raw, _ := base64.StdEncoding.DecodeString(text) // S3 refuses a key that is not base64
	sum := md5.Sum(raw)
	return new("AES256"), &text, new(base64.StdEncoding.EncodeToString(sum[:]))
}
