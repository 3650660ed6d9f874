package s3

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"

	"github.com/aws/aws-sdk-go-v2/aws"
	awss3 "github.com/aws/aws-sdk-go-v2/service/s3"
	"github.com/aws/aws-sdk-go-v2/service/s3/types"

	"github.com/lockd/lockd/internal/awsclient"
)

// listed reports whether the state is among the workspaces. It asks for the prefix that Terraform asks for, since a
// policy may allow only that. Where the listing is refused, Terraform takes every workspace for new, and locks it.
func (s state) listed(ctx context.Context) (bool, error) {
	client, err := s.bucket.Clients.S3(ctx)
	if err != nil {
		return false, err
	}
	prefix := s.backend.workspacePrefix()
	if prefix != "" {
		prefix += "/"
	}
	_, last := utf8.DecodeLastRuneInString(s.key)
	out, err := client.ListObjectsV2(ctx, &awss3.ListObjectsV2Input{
		Bucket: &s.bucket.Name, Prefix: &prefix, StartAfter: new(s.key[:len(s.key)-last]), MaxKeys: new(int32(10)),
	})
	if awsclient.Code(err) == "AccessDenied" {
		return false, fmt.Errorf("the credentials may not list %s, so the tool locks this workspace "+
			"whatever it is told; allow s3:ListBucket for that prefix", s.bucket.address(prefix))
	}
	if err != nil {
		return false, explain("listing", s.bucket.address(prefix), err)
	}
	return slices.ContainsFunc(out.Contents, func(o types.Object) bool { return aws.ToString(o.Key) == s.key }), nil
}

// create makes a missing state an empty object, which Terraform lists as a workspace and reads as no state.
// The caller holds the lock.
func (s state) create(ctx context.Context) error {
	client, err := s.bucket.Clients.S3(ctx)
	if err != nil {
		return err
	}
	head := &awss3.HeadObjectInput{Bucket: &s.bucket.Name, Key: &s.key}
	head.SSECustomerAlgorithm, head.SSECustomerKey, head.SSECustomerKeyMD5 = s.bucket.customerKey()
	_, err = client.HeadObject(ctx, head)
	if !isMissing(err) {
		return explain("looking for", s.bucket.address(s.key), err)
	}
	bucket := s.bucket
	bucket.Tags = s.backend.StateTags
	in := bucket.putInput(s.key, nil)
	in.IfNoneMatch = new("*")
	_, err = bucket.put(ctx, in)
	if awsclient.Status(err) == http.StatusPreconditionFailed {
		return nil
	}
	return explain("creating", s.bucket.address(s.key), err)
}
