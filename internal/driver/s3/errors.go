package s3

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
)

// explain says in a few words what went wrong, in place of the SDK's many, and marks a refusal.
func explain(doing, address string, err error) error {
	if err == nil {
		return nil
	}
	answer, answered := errors.AsType[smithy.APIError](err)
	if !answered || awsclient.Status(err) == 0 {
		return fmt.Errorf("%s %s: %w", doing, address, err)
	}
	words := fmt.Sprintf("%d %s: %s", awsclient.Status(err), answer.ErrorCode(), answer.ErrorMessage())
	region := bucketRegion(err)
	switch {
	case awsclient.Refused(err):
		return fmt.Errorf("%s %s: %w (%s)", doing, address, cell.ErrRefused, words)
	case region != "":
		return fmt.Errorf("%s %s: the bucket is in the region %s", doing, address, region)
	}
	return fmt.Errorf("%s %s: %s", doing, address, words)
}

// bucketRegion returns the region to which S3 has redirected a call, or "".
func bucketRegion(err error) string {
	if awsclient.Status(err) != http.StatusMovedPermanently {
		return ""
	}
	return awsclient.Response(err).Header.Get("X-Amz-Bucket-Region")
}
