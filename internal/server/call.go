package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/lockd/lockd/internal/auth"
	"github.com/lockd/lockd/pkg/lease"
)

const (
	maxJSONBytes = 64 << 10
	// bodyTimeout is for a JSON body to arrive, and answerTimeout for an answer to be taken.
	bodyTimeout   = 10 * time.Second
	answerTimeout = 30 * time.Second

	secretHeader         = "Lease-Secret"
	minSecret, maxSecret = 16, 256
)

// call is one request with what has been learnt of it.
type call struct {
	*http.Request
	*core
	w           http.ResponseWriter
	name        string
	query       url.Values
	lanes       *lanes
	connections *connections

	// rules is nil with no access control.
	rules  *auth.Rules
	need   need
	proof  auth.Proof
	caller auth.Caller
	// admittedBy is the secret that admitted the call, if one did. triedSecret is set if one was looked up.
	admittedBy  string
	triedSecret bool
	// seats belongs to the pool that the call is in.
	seats chan struct{}
	// uploading is set while the caller may be busy sending a large body.
	uploading bool
	// lockInfo reads the body of Terraform's LOCK or UNLOCK, once.
	lockInfo func() (lockInfo, error)
}

// hurryReader gives the caller a limited time to take what is written next.
func (c *call) hurryReader() {
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(answerTimeout)) // only a test's recorder cannot
}

// secret returns the caller's secret, which may be empty only if it is optional.
func (c *call) secret(optional bool) (string, error) {
	secret := c.Header.Get(secretHeader)
	switch {
	case secret == "" && optional:
	case secret == "":
		return "", invalid("the header %s is missing", secretHeader)
	case len(secret) < minSecret || len(secret) > maxSecret:
		return "", invalid("the secret in %s has %d characters; it must have %d to %d", secretHeader, len(secret), minSecret, maxSecret)
	}
	return secret, nil
}

func (c *call) duration(key string) (d lease.Duration, err error) {
	if c.query.Has(key) {
		if err := d.UnmarshalText([]byte(c.query.Get(key))); err != nil {
			return 0, invalid("%s: %v", key, err)
		}
	}
	return d, nil
}

func (c *call) number(key string) (uint64, error) {
	if !c.query.Has(key) {
		return 0, nil
	}
	n, err := strconv.ParseUint(c.query.Get(key), 10, 63)
	if err != nil {
		return 0, invalid("%s is %.40q; it must be a whole number", key, c.query.Get(key))
	}
	return n, nil
}

// page returns one whose Limit is set.
func (c *call) page() (page lease.Page, err error) {
	limit, err := c.number("limit")
	if page = (lease.Page{After: c.query.Get("after"), Limit: int(limit)}); err == nil {
		page.Limit, err = page.Size()
	}
	return page, err
}

// ends returns both ends of the call's connection, if it comes straight from this machine.
func (c *call) ends() (caller, daemon netip.AddrPort, err error) {
	caller, err = netip.ParseAddrPort(c.RemoteAddr)
	local, ok := c.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	if err != nil || !ok || !caller.Addr().IsLoopback() || c.Header.Get("Forwarded") != "" || c.Header.Get("X-Forwarded-For") != "" {
		return caller, daemon, errors.New("the caller is on another machine, or behind a proxy")
	}
	return caller, netip.AddrPortFrom(local.AddrPort().Addr().Unmap(), local.AddrPort().Port()), nil
}

// readJSON reads an optional body. Only Terraform's, which lockd does not define, may have unknown fields.
func readJSON[T any](c *call, strict bool) (value T, err error) {
	if c.ContentLength == 0 {
		return value, nil
	}
	// Renewals and releases are in no pool, so nothing else bounds those that stall here.
	keepAgain := c.connections.letGo(c)
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, maxJSONBytes))
	keepAgain()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return value, refusal{http.StatusRequestEntityTooLarge, "the body is too large: the limit is 64 KiB"}
	} else if err != nil {
		return value, invalid("the body was cut off: %v", err)
	}
	_ = http.NewResponseController(c.w).SetReadDeadline(time.Time{}) // only a test's recorder cannot
	if data = bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\ufeff"))); len(data) == 0 {
		return value, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if strict {
		decoder.DisallowUnknownFields()
	}
	if err := decoder.Decode(&value); err != nil {
		return value, explainJSON(err)
	}
	if decoder.InputOffset() < int64(len(data)) {
		return value, invalid("the body has more after its JSON object")
	}
	return value, nil
}

func explainJSON(err error) error {
	wrong, ok := errors.AsType[*json.UnmarshalTypeError](err)
	if !ok {
		return invalid("the JSON body is not valid: %.200s", strings.TrimPrefix(err.Error(), "json: "))
	}
	field := wrong.Field[strings.LastIndex(wrong.Field, ".")+1:]
	switch {
	case field == "":
		return invalid("the body must be a JSON object, not a JSON %.20s", wrong.Value)
	case wrong.Type == reflect.TypeFor[lease.Duration]():
		return invalid(`%s must be a duration in a string, such as "90s"`, field)
	}
	return invalid("%s must be of type %s, not a JSON %.20s", field, wrong.Type.Kind(), wrong.Value)
}

func sendJSON[T any](c *call, status int, value T) error {
	if c.w.Header().Get("Content-Type") == "" {
		c.w.Header().Set("Content-Type", "application/json")
	}
	c.hurryReader()
	c.w.WriteHeader(status)
	_ = json.NewEncoder(c.w).Encode(value) // a caller that has hung up cannot be told
	return nil
}

// answer sends the result of a call to the manager.
func answer[T any](c *call, value T, err error) error {
	if err != nil {
		return err
	}
	return sendJSON(c, http.StatusOK, value)
}

func (c *call) sendText(text string) error {
	c.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	_, _ = io.WriteString(c.w, text+"\n") // as in sendJSON
	return nil
}
