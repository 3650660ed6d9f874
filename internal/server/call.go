package server

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/lockd/lockd/internal/auth"
)

const (
	// bodyTimeout is how long a caller has to send a JSON body, and answerTimeout how long it has to read a response.
	bodyTimeout   = 10 * time.Second
	answerTimeout = 30 * time.Second

	secretHeader    = "Lease-Secret"
	minSecretLength = 16
	maxSecretLength = 256
)

// call is one request, with its response and all that the server has worked out about it.
type call struct {
	*http.Request
	w http.ResponseWriter
	// storage and rules are those in force when the request came. rules is nil with no access control.
	*storage
	rules       *auth.Rules
	throttles   *throttles
	connections *connections

	// name is the lock's name in the path, if the route has one.
	name  string
	query url.Values
	// lockInfo reads the body of Terraform's LOCK or UNLOCK, once. It is nil on other routes.
	lockInfo func() (lockInfo, error)

	// need is what the route asks of its caller. It is set once the call is authorised.
	need need
	// proof is what the caller's token has proved, and caller has the roles that follow from its credential.
	proof  auth.Proof
	caller auth.Caller
	// admittedBy is the lease's secret that authorised the call, if one did.
	admittedBy string
	// triedSecret is set if a secret was looked up.
	triedSecret bool

	// pool is the one in which the call has a slot. It is the zero value if there is none.
	pool pool
	// uploading is set while the caller may be busy sending a large body.
	uploading bool
}

// setReadTimeout stops a client that sends slowly from holding a connection open.
// Like the two methods below it ignores the error, since only a test's recorder has no deadlines.
func (c *call) setReadTimeout(timeout time.Duration) {
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Now().Add(timeout))
}

// clearReadTimeout lets a call whose body has been read take as long as it needs.
func (c *call) clearReadTimeout() {
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Time{})
}

// setWriteTimeout stops a client that reads slowly from holding a connection open.
func (c *call) setWriteTimeout(timeout time.Duration) {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(timeout))
}

// optionalSecret returns the lease's secret from its header, or "" if there is none.
func (c *call) optionalSecret() (string, error) {
	secret := c.Header.Get(secretHeader)
	if secret != "" && (len(secret) < minSecretLength || len(secret) > maxSecretLength) {
		return "", invalid("the secret in %s has %d characters; it must have %d to %d",
			secretHeader, len(secret), minSecretLength, maxSecretLength)
	}
	return secret, nil
}

func (c *call) requiredSecret() (string, error) {
	if c.Header.Get(secretHeader) == "" {
		return "", invalid("the header %s is missing", secretHeader)
	}
	return c.optionalSecret()
}

// answer sends value with status 200, unless err is set, which it returns.
func answer[T any](c *call, value T, err error) error {
	if err != nil {
		return err
	}
	return sendJSON(c, http.StatusOK, value)
}

// sendJSON always returns nil, so that a handler can end with it: a caller that has hung up cannot be told of an error.
func sendJSON[T any](c *call, status int, value T) error {
	if c.w.Header().Get("Content-Type") == "" {
		c.w.Header().Set("Content-Type", "application/json")
	}
	c.setWriteTimeout(answerTimeout)
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(value)
	return nil
}

// sendText always returns nil, as [sendJSON] does.
func (c *call) sendText(line string) error {
	c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(c.w, line+"\n")
	return nil
}
