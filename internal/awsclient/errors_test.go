package awsclient

import (
	"net/http"
	"testing"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

func TestOnlyTheServiceItselfRefuses(t *testing.T) {
	answer := func(service, code string) error {
		response := &smithyhttp.Response{Response: &http.Response{StatusCode: http.StatusForbidden}}
		failure := &smithyhttp.ResponseError{Response: response, Err: &smithy.GenericAPIError{Code: code}}
		return &smithy.OperationError{ServiceID: service, Err: failure}
	}
	if !Refused(answer("S3", "ExpiredToken")) {
		t.Error("an expired token is no refusal")
	}
	if Refused(answer("S3", "Forbidden")) {
		t.Error("a 403 with no code of S3's is a refusal")
	}
	// The tool got its credentials later than lockd, and may still be able to write.
	ofSTS := &smithy.OperationError{ServiceID: "S3", Err: answer("STS", "AccessDenied")}
	if Refused(ofSTS) || Status(ofSTS) != 0 {
		t.Error("an answer of STS passes for one of S3")
	}
}
