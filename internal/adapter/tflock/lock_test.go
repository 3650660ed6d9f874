package tflock

import (
	"encoding/json"
	"reflect"
	"testing"

	"github.com/lockd/lockd/internal/tfconfig"
)

func lockOf(t *testing.T, workspace, settings string) *Lock {
	t.Helper()
	config := json.RawMessage(`{"bucket": "b", "key": "net/state", "use_lockfile": true, ` + settings + `}`)
	l, err := New(tfconfig.ParseTerraform([]string{"terraform", "plan"}), tfconfig.State{Config: config, Workspace: workspace})
	if err != nil {
		t.Fatal(err)
	}
	return l
}

func TestNameFollowsTheWorkspace(t *testing.T) {
	for _, c := range []struct{ workspace, prefix, want string }{
		{"default", `"spaces"`, "s3/b/net/state"},
		{"blue", `null`, "s3/b/env:/blue/net/state"},
		{"blue", `""`, "s3/b/blue/net/state"},
		{"blue", `"a/b"`, "s3/b/a/b/blue/net/state"},
	} {
		if got := lockOf(t, c.workspace, `"workspace_key_prefix": `+c.prefix).Name(); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestCustomerKeyIsUsedOnlyWhereTerraformUsesIt(t *testing.T) {
	const key = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	t.Setenv("AWS_SSE_CUSTOMER_KEY", key)
	in := lockOf(t, "default", `"encrypt": true`).Backend.put("k", nil, map[string]string{"a b": "c&d"})
	if *in.SSECustomerKey != key || *in.SSECustomerKeyMD5 != "cLyPS3KoaSFGi/joRB3OUQ==" || in.ServerSideEncryption != "" || *in.Tagging != "a+b=c%26d" {
		t.Errorf("with encrypt: got %+v", in)
	}
	if in := lockOf(t, "default", `"skip_s3_checksum": true`).Backend.put("k", nil, nil); in.SSECustomerKey != nil || in.ChecksumSHA256 != nil {
		t.Errorf("without: got %+v", in)
	}
}

func TestSettingsSurviveTheWayToAnotherProcess(t *testing.T) {
	sent := lockOf(t, "blue", `"role_arn": "old", "assume_role_with_web_identity": {"role_arn": "new"}, "endpoints": {"s3": "e"}`)
	var received Lock
	if encoded, err := json.Marshal(sent); err != nil || json.Unmarshal(encoded, &received) != nil {
		t.Fatal("the lock does not travel as JSON")
	}
	if sent.known = unknown; !reflect.DeepEqual(&received, sent) || received.Backend.RoleARN != "old" {
		t.Errorf("got %+v, want %+v", received, sent)
	}
}
