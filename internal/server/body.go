package server

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"reflect"
	"strings"

	"github.com/lockd/lockd/pkg/lease"
)

const (
	maxJSONBytes  = 64 << 10
	byteOrderMark = "\ufeff"
)

// readJSON reads a body that may be absent, and refuses unknown fields.
func readJSON[T any](c *call) (T, error) {
	return decodeBody[T](c, true)
}

// readLenientJSON is [readJSON] for Terraform's bodies, which lockd does not define and which may gain fields.
func readLenientJSON[T any](c *call) (T, error) {
	return decodeBody[T](c, false)
}

func decodeBody[T any](c *call, strict bool) (value T, err error) {
	data, err := c.readSmallBody()
	if err != nil || len(data) == 0 {
		return value, err
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	if strict {
		decoder.DisallowUnknownFields()
	}
	err = decoder.Decode(&value)
	if err != nil {
		return value, explainJSONError(err)
	}
	if decoder.InputOffset() < int64(len(data)) {
		return value, invalid("the body has more after its JSON object")
	}
	return value, nil
}

// readSmallBody returns the body without its byte order mark and the space around it.
func (c *call) readSmallBody() ([]byte, error) {
	if c.ContentLength == 0 {
		return nil, nil
	}
	// The connection may be evicted while the body is on its way. Renewals and releases are in no pool, so nothing
	// else limits how many of them stall here.
	wasPinned := c.connections.setPinned(c, false)
	data, err := io.ReadAll(http.MaxBytesReader(c.w, c.Body, maxJSONBytes))
	c.connections.setPinned(c, wasPinned)

	_, tooLarge := errors.AsType[*http.MaxBytesError](err)
	if tooLarge {
		return nil, statusError{http.StatusRequestEntityTooLarge, "the body is too large: the limit is 64 KiB"}
	}
	if err != nil {
		return nil, invalid("the body was cut off: %v", err)
	}
	c.clearReadTimeout()
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte(byteOrderMark))), nil
}

// explainJSONError rewords the decoder's error for a caller who knows nothing of Go's types.
func explainJSONError(err error) error {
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
