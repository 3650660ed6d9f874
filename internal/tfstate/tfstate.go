// Package tfstate finds the resources that a Terraform or OpenTofu state lists. It gives out addresses and nothing
// else of a state, in its errors too.
package tfstate

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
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

// Read holds one resource in memory at a time. An error is a [*FormatError], or r's own.
func Read(r io.Reader) (Resources, error) {
	source := bufio.NewReader(r)
	start, _ := source.Peek(3) // the decoder meets the same error
	if bytes.HasPrefix(start, []byte("\ufeff")) || bytes.HasPrefix(start, []byte("\xff\xfe")) || bytes.HasPrefix(start, []byte("\xfe\xff")) {
		return nil, &FormatError{"it starts with a byte order mark, which Terraform cannot read; save it as plain UTF-8"}
	}
	found := Resources{}
	err := found.read(json.NewDecoder(source))
	_, badSyntax := errors.AsType[*json.SyntaxError](err)
	_, badType := errors.AsType[*json.UnmarshalTypeError](err)
	if badSyntax || badType || err == io.EOF || err == io.ErrUnexpectedEOF { //nolint:errorlint // a wrapped one is r's own
		err = errNotState
	}
	return found, err
}

func (found Resources) read(d *json.Decoder) error {
	if err := expect(d, '{'); err != nil {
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
	if err := expect(d, '}'); err != nil {
		return err
	}
	switch _, err := d.Token(); {
	case err != io.EOF:
		return cmp.Or[error](err, errNotState)
	case format == 0:
		return errNotState
	case format != stateFormat:
		return &FormatError{fmt.Sprintf("it is a state of format %d, and lockd reads only format %d, of Terraform 0.12 and later", format, stateFormat)}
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
	if token, err := d.Token(); err != nil || token == nil {
		return err
	} else if token != json.Delim('[') {
		return errNotState
	}
	for d.More() {
		var r resource
		if err := d.Decode(&r); err != nil {
			return err
		}
		for _, i := range r.Instances {
			if address := r.address(i); r.Mode == "managed" {
				found[address] = append(found[address], sha256.Sum256(i.Attributes.ID))
			}
		}
	}
	return expect(d, ']')
}

func (r resource) address(i instance) string {
	address := r.Type + "." + r.Name
	if r.Module != "" {
		address = r.Module + "." + address
	}
	var key string
	switch {
	case i.IndexKey == nil || string(i.IndexKey) == "null":
		return address
	case json.Unmarshal(i.IndexKey, &key) == nil:
		return fmt.Sprintf("%s[%s]", address, quote(key))
	}
	return fmt.Sprintf("%s[%s]", address, i.IndexKey)
}

// quote writes a string as HCL does.
func quote(s string) string {
	var quoted strings.Builder
	for _, r := range strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\r", `\r`, "\t", `\t`, "${", "$${", "%{", "%%{").Replace(s) {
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

// Difference compares a version with the current state. Each list holds addresses, in order.
type Difference struct {
	// Missing is listed only by the version.
	Missing []string `json:"missing"`
	// Different is listed by both, and the version has an object there whose id the current state does not.
	Different []string `json:"different"`
	// Extra is listed only by the current state.
	Extra []string `json:"extra"`
}

// Compare says how version differs from current.
func Compare(version, current Resources) Difference {
	d := Difference{Missing: []string{}, Different: []string{}, Extra: []string{}}
	for _, address := range slices.Sorted(maps.Keys(version)) {
		unknown := func(o object) bool { return !slices.Contains(current[address], o) }
		if current[address] == nil {
			d.Missing = append(d.Missing, address)
		} else if slices.ContainsFunc(version[address], unknown) {
			d.Different = append(d.Different, address)
		}
	}
	for _, address := range slices.Sorted(maps.Keys(current)) {
		if version[address] == nil {
			d.Extra = append(d.Extra, address)
		}
	}
	return d
}
