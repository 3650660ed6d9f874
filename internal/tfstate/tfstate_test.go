package tfstate

import (
	"errors"
	"io"
	"os"
	"reflect"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

func mustRead(t *testing.T, resources string) Resources {
	t.Helper()
	state := `{"resources": ` + resources + `, "outputs": {"a": {"value": "hunter2"}}, "version": 4}`
	found, err := Read(strings.NewReader("\r\n" + state + "\r\n"))
	if err != nil {
		t.Fatal(err)
	}
	return found
}

func TestCompareGivesAddressesAsTerraformTakesThem(t *testing.T) {
	version := mustRead(t, `[
		{"mode": "managed", "type": "t", "name": "same", "instances": [{"attributes": {"id": "1", "tag": "old"}}]},
		{"mode": "managed", "type": "t", "name": "twice", "instances": [{"attributes": {"id": "1"}}]},
		{"mode": "managed", "type": "t", "name": "deposed",
			"instances": [{"attributes": {"id": "1"}}, {"deposed": "ab", "attributes": {"id": "2"}}]},
		{"mode": "managed", "type": "t", "name": "counted", "instances": [{"index_key": 0}, {"index_key": 1}]},
		{"mode": "managed", "module": "module.m[\"x\"]", "type": "t", "name": "each",
			"instances": [{"index_key": "é\"\n${a}"}]},
		{"mode": "managed", "type": "t", "name": "none", "instances": []},
		{"mode": "data", "type": "t", "name": "read", "instances": [{}]}]`)
	current := mustRead(t, `[
		{"mode": "managed", "type": "t", "name": "same", "instances": [{"attributes": {"id": "1", "tag": "new"}}]},
		{"mode": "managed", "type": "t", "name": "twice", "instances": [{"attributes": {"id": "2"}}]},
		{"mode": "managed", "type": "t", "name": "deposed",
			"instances": [{"attributes": {"id": "1"}}]},
		{"mode": "managed", "type": "t", "name": "counted", "instances": [{"index_key": 0}, {"index_key": "1"}]}]`)
	want := Difference{
		Missing:   []string{`module.m["x"].t.each["é\"\n$${a}"]`, "t.counted[1]"},
		Different: []string{"t.deposed", "t.twice"},
		Extra:     []string{`t.counted["1"]`},
	}
	got := Compare(version, current)
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	got = Compare(mustRead(t, "null"), nil)
	if len(got.Missing)+len(got.Different)+len(got.Extra) > 0 {
		t.Errorf("no resources differ from no state: %q", got)
	}
}

func TestWhatIsNoStateIsRefusedWithoutQuotingIt(t *testing.T) {
	for content, want := range map[string]string{
		"": "not the JSON", "hunter2": "not the JSON",
		`["hunter2"]`:                                 "not the JSON",
		`{"hunter2": 1}`:                              "not the JSON",
		`{"version": "hunter2"}`:                      "not the JSON",
		`{"version": 4, "resources": [{"mode"`:        "not the JSON",
		`{"version": 4`:                               "not the JSON",
		`{"version": 4} {}`:                           "not the JSON",
		`{"version": 4, "resources": {"hunter2": 1}}`: "not the JSON",
		`{"version": 3, "modules": []}`:               "format 3",
		`{"serial": 1, "encrypted_data": "hunter2"}`:  "OpenTofu has encrypted",
		"\ufeff{}":                                    "byte order mark", "\xff\xfe{\x00": "byte order mark",
	} {
		_, err := Read(strings.NewReader(content))
		_, ok := errors.AsType[*FormatError](err)
		if !ok || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want %q", content, err, want)
		}
	}
}

func TestReadThatBreaksOffIsNeverAShorterState(t *testing.T) {
	const whole = `{"version": 4, "resources": [{"mode": "managed", "instances": [{}]}]}`
	for i := range len(whole) + 1 {
		_, err := Read(io.MultiReader(strings.NewReader(whole[:i]), iotest.ErrReader(os.ErrClosed)))
		if !errors.Is(err, os.ErrClosed) {
			t.Errorf("after %d bytes: got %v", i, err)
		}
	}
}

func TestHCLReadsAQuotedKeyBack(t *testing.T) {
	for _, key := range []string{"", `a\"b`, "${a} %{b} $ % {", "\r\n\t\a\u202e\U000e0001é"} {
		expression, faults := hclsyntax.ParseExpression([]byte(quote(key)), "", hcl.InitialPos)
		value, _ := expression.Value(nil)
		if faults.HasErrors() || value.AsString() != key {
			t.Errorf("%q is quoted as %s: %v", key, quote(key), faults)
		}
	}
}
