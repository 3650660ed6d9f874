package s3

import (
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/driver"
)

func requestFor(workspace, settings string) driver.Request {
	return driver.Request{Config: []byte(`{"bucket": "b", "key": "net/state", ` + settings + `}`), Workspace: workspace}
}

func TestNameFollowsTheWorkspace(t *testing.T) {
	for _, c := range []struct{ workspace, prefix, want string }{
		{"default", `"spaces"`, "s3/b/net/state"},
		{"blue", `null`, "s3/b/env:/blue/net/state"},
		{"blue", `""`, "s3/b/blue/net/state"},
		{"blue", `"a/b"`, "s3/b/a/b/blue/net/state"},
	} {
		for _, locking := range []string{`"use_lockfile": true`, `"dynamodb_table": "t"`} {
			target, err := Open(requestFor(c.workspace, locking+`, "workspace_key_prefix": `+c.prefix))
			if err != nil || target.Name != c.want {
				t.Errorf("%+v with %s: got %s and %v", c, locking, target.Name, err)
			}
		}
	}
}

func TestOpenNamesWhatItCannotHonour(t *testing.T) {
	for settings, want := range map[string]string{
		`"use_lockfile": null, "dynamodb_table": ""`:                      "has no lock",
		`"use_lockfile": "yes"`:                                           "use_lockfile",
		`"use_lockfile": true, "key": ""`:                                 "no key",
		`"use_lockfile": true, "encrypt": true, "sse_customer_key": "%%"`: "sse_customer_key",
	} {
		_, err := Open(requestFor("default", settings))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %q", settings, err, want)
		}
	}
}

func TestTheFileIsTakenBeforeTheItem(t *testing.T) {
	cells, err := Cells(requestFor("default", `"use_lockfile": true, "dynamodb_table": "t"`))
	if err != nil || len(cells) != 2 {
		t.Fatalf("got %d cells and %v", len(cells), err)
	}
	got := cells[0].Describe().Address + " " + cells[1].Describe().Address
	if got != "s3://b/net/state.tflock dynamodb://t/b/net/state" {
		t.Errorf("got %s", got)
	}
}

func TestCustomerKeyIsUsedOnlyWhereTerraformUsesIt(t *testing.T) {
	const key = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="
	t.Setenv("AWS_SSE_CUSTOMER_KEY", key)
	bucketWith := func(settings string) Bucket {
		s, err := find(requestFor("default", `"use_lockfile": true, `+settings))
		if err != nil {
			t.Fatal(err)
		}
		return s.bucket
	}
	in := bucketWith(`"encrypt": true, "lock_tags": {"a b": "c&d"}`).putInput("k", nil)
	hasKey := *in.SSECustomerKey == key && *in.SSECustomerKeyMD5 == "cLyPS3KoaSFGi/joRB3OUQ=="
	if !hasKey || in.ServerSideEncryption != "" || *in.Tagging != "a+b=c%26d" {
		t.Errorf("with encrypt: got %+v", in)
	}
	in = bucketWith(`"skip_s3_checksum": true`).putInput("k", nil)
	if in.SSECustomerKey != nil || in.ChecksumSHA256 != nil {
		t.Errorf("without: got %+v", in)
	}
}

func TestServerIsEmptyForAmazonAlone(t *testing.T) {
	t.Setenv("AWS_ENDPOINT_URL_S3", "")
	t.Setenv("AWS_S3_ENDPOINT", "")
	t.Setenv("AWS_ENDPOINT_URL", "http://general.test")
	for endpoint, want := range map[string]string{
		"": "http://general.test", "minio.test/": "https://minio.test", "s3.eu-west-1.amazonaws.com": "",
	} {
		target, err := Open(requestFor("default", `"use_lockfile": true, "endpoint": "`+endpoint+`"`))
		if err != nil || target.Server != want {
			t.Errorf("%q: got %q and %v, want %q", endpoint, target.Server, err, want)
		}
	}
}
