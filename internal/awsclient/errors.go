package awsclient

import (
	"errors"
	"slices"

	"github.com/aws/smithy-go"
	smithyhttp "github.com/aws/smithy-go/transport/http"
)

// refusals are the codes with which S3 and DynamoDB turn credentials away. A bare 403 may be a proxy's.
var refusals = []string{
	"AccessDenied", "AllAccessDisabled", "AccountProblem", "InvalidAccessKeyId", "SignatureDoesNotMatch",
	"ExpiredToken", "InvalidToken", "InvalidTokenId", "TokenRefreshRequired",
	"AccessDeniedException", "ExpiredTokenException", "UnrecognizedClientException",
}

// Response returns the answer with which a service failed a call, or nil. An answer of whoever issues the
// credentials is not the service's.
func Response(err error) *smithyhttp.Response {
	call, isCall := errors.AsType[*smithy.OperationError](err)
	if isCall {
		_, failedOnTheWay := errors.AsType[*smithy.OperationError](call.Err)
		if failedOnTheWay {
			return nil
		}
	}
	failure, answered := errors.AsType[*smithyhttp.ResponseError](err)
	if !answered || failure.Response == nil || failure.Response.Response == nil {
		return nil
	}
	return failure.Response
}

// Status returns the HTTP status of the [Response], or 0.
func Status(err error) int {
	response := Response(err)
	if response == nil {
		return 0
	}
	return response.StatusCode
}

// Code returns the name that a service gave to its failure, such as NoSuchKey, or "".
func Code(err error) string {
	failure, named := errors.AsType[smithy.APIError](err)
	if !named || Response(err) == nil {
		return ""
	}
	return failure.ErrorCode()
}

// Refused reports whether the service answered that the credentials are not good for the call.
func Refused(err error) bool { return slices.Contains(refusals, Code(err)) }
