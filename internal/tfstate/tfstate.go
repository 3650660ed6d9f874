// Package tfstate finds the resources that a Terraform or OpenTofu state lists. It gives out addresses and nothing
// else of a state, in its errors too.
package tfstate

import (
	"bufio"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"unicode"
)

// stateFormat has been Terraform's since 0.12, and is OpenTofu's.
const stateFormat = 4

// Resources holds the managed resource instances of one state, by address.
type Resources map[string][]object

// object is the hash of a real object's id. An address has several while old ones wait to be destroyed.
type object [sha256.Size]byte

type resource struct {
	Module, Mode, Type, Name string
	Instances                []instance
}

type instance struct {
	IndexKey   json.RawMessage `json:"index_key"`
	Attributes struct {
		ID json.RawMessage `json:"id"`
	}
}

// FormatError reports content that is no state which this package can read.
type FormatError struct{ reason string }

func (e *FormatError) Error() string { return e.reason }

var errNotState = &FormatError{"it is not the JSON of a Terraform state"}

// Read lists the resources of a state. It holds one resource in memory at a time.
// An error is a [*FormatError], or r's own.
func Read(r io.Reader) (Resources, error) {
	source := bufio.NewReader(r)
	start, _ := source.Peek(3) // the decoder meets the same error
	if hasByteOrderMark(string(start)) {
		return nil, &FormatError{"it starts with a byte order mark, which Terraform cannot read; " +
			"save it as plain UTF-8"}
	}
	found := Resources{}
	err := found.read(json.NewDecoder(source))
	_, badSyntax := errors.AsType[*json.SyntaxError](err)
	_, badType := errors.AsType[*json.UnmarshalTypeError](err)
	cutShort := err == io.EOF || err == io.ErrUnexpectedEOF //nolint:errorlint // a wrapped one is r's own
	if badSyntax || badType || cutShort {
		err = errNotState
	}
	return found, err
}

func hasByteOrderMark(s string) bool {
	return strings.HasPrefix(s, "\ufeff") || strings.HasPrefix(s, "\xff\xfe") || strings.HasPrefix(s, "\xfe\xff")
}

func (found Resources) read(d *json.Decoder) error {
	err := expect(d, '{')
	if err != nil {
		return err
	}
	var format int
	for d.More() {
		key, err := d.Token()
		switch {
		case err != nil:
		case key == "version":
			err = d.Decode(&format)
		case key == "resources":
			err = found.readList(d)
		case key == "encrypted_data":
			err = &FormatError{"OpenTofu has encrypted it, so only OpenTofu can list its resources"}
		default:
			err = d.Decode(&json.RawMessage{})
		}
		if err != nil {
			return err
		}
	}
	err = expect(d, '}')
	if err != nil {
		return err
	}
	_, err = d.Token()
	switch {
	case err != io.EOF: //nolint:errorlint // a wrapped one is the reader's own
		return cmp.Or[error](err, errNotState)
	case format == 0:
		return errNotState
	case format != stateFormat:
		return &FormatError{fmt.Sprintf("it is a state of format %d, and lockd reads only format %d, "+
			"of Terraform 0.12 and later", format, stateFormat)}
	}
	return nil
}

func expect(d *json.Decoder, want json.Delim) error {
	token, err := d.Token()
	if err == nil && token != want {
		return errNotState
	}
	return err
}

func (found Resources) readList(d *json.Decoder) error {
	token, err := d.Token()
	if err != nil || token == nil {
		return err
	}
	if token != json.Delim('[') {
		return errNotState
	}
	for d.More() {
		var r resource
		err := d.Decode(&r)
		if err != nil {
			return err
		}
		if r.Mode != "managed" {
			continue
		}
		for _, i := range r.Instances {
			address := r.address(i)
			found[address] = append(found[address], sha256.Sum256(i.Attributes.ID))
		}
	}
	return expect(d, ']')
}

func (r resource) address(i instance) string {
	address := r.Type + "." + r.Name
	if r.Module != "" {
		address = r.Module + "." + address
	}
	if i.IndexKey == nil || string(i.IndexKey) == "null" {
		return address
	}
	var key string
	err := json.Unmarshal(i.IndexKey, &key)
	if err != nil { // it is a number, from count
		return fmt.Sprintf("%s[%s]", address, i.IndexKey)
	}
	return fmt.Sprintf("%s[%s]", address, quote(key))
}

// quote writes a string as HCL does.
func quote(s string) string {
	var quoted strings.Builder
	escaper := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "${", "$${", "%{", "%%{")
	for _, r := range escaper.Replace(s) {
		switch {
		case unicode.IsPrint(r):
			quoted.WriteRune(r)
		case r <= 0xffff:
			fmt.Fprintf(&quoted, `\u%04x`, r)
		default:
			fmt.Fprintf(&quoted, `\U%08x`, r)
		}
	}
	return `"` + quoted.String() + `"`
}
