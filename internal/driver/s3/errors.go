package s3

import (
	"errors"
	"fmt"
	"net/http"

	"github.com/aws/smithy-go"

	"github.com/lockd/lockd/internal/awsclient"
	"github.com/lockd/lockd/internal/cell"
)

// shortError says in a few words what the service answered, in place of the SDK's many, and marks a refusal.
func shortError(err error) error {
	answer, answered := errors.AsType[smithy.APIError](err)
	if !answered || awsclient.Status(err) == 0 {
		return err
	}
	words := fmt.Sprintf("%d %s: %s", awsclient.Status(err), answer.ErrorCode(), answer.ErrorMessage())
	region := bucketRegion(err)
	switch {
	case awsclient.Refused(err):
		return fmt.Errorf("%w (%s)", cell.ErrRefused, words)
	case region != "":
		return fmt.Errorf("the bucket is in the region %s", region)
	}
	return errors.New(words)
}

// explain is for the calls that the marker does not make, and so does not name.
func explain(doing, address string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, address, shortError(err))
}

// bucketRegion returns the region to which S3 has redirected a call, or "".
func bucketRegion(err error) string {
	if awsclient.Status(err) != http.StatusMovedPermanently {
		return ""
	}
	return awsclient.Response(err).Header.Get("X-Amz-Bucket-Region")
}
