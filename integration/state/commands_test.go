package state_test

import (
	"encoding/base64"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/lockd/lockd/integration/internal/programs"
	"github.com/lockd/lockd/integration/internal/rig"
	"github.com/lockd/lockd/pkg/lease"
)

// The runbook of docs/guides/after-a-dead-apply.md, step by step.
func TestRecoveryAfterARefusedWrite(t *testing.T) {
	t.Parallel()
	d, dir, terraform := servers{}.place(t, "key").start(t), t.TempDir(), programs.Find(t, "terraform")
	rig.WriteFile(t, dir, "main.tf", `
terraform {
  backend "http" {}
}
variable "keys" {
  type    = set(string)
  default = []
}
resource "terraform_data" "both" { input = "hunter2" }
resource "terraform_data" "each" { for_each = var.keys }`)
	shell := func(script string, args ...string) *rig.Process {
		cmd := d.Command("sh", append([]string{"-ec", script, terraform, name}, args...)...)
		cmd.Dir = dir
		return rig.Start(t, cmd)
	}
	const keys = `-var=keys=["é \"$${x}"]`
	d.Lockd("hold", name, "--for", "1h", "--reason", "a freeze").Expect(0)
	shell(`eval "$(lockd env "$1")"; "$0" init; "$0" apply -auto-approve -lock=false "$2"`, keys).Expect(1, "409")
	d.Lockd("release", name).Expect(0)
	refused := strconv.FormatUint(d.Status(name).RefusedVersion, 10)
	d.Lockd("status", name).Expect(0, "was refused", "lockd state diff '"+name+"' "+refused)
	d.Lockd("state", "diff", name).Expect(0, "has no current state", "terraform_data.both")
	shell(`lockd run "$1" -- "$0" apply -auto-approve`).Expect(0, "lockd state diff '"+name+"' "+refused)

	const address = `terraform_data.each["é \"$${x}"]`
	diff := d.Lockd("state", "diff", name).
		Expect(0, "import what still exists: "+address+" With another id",
			"beside the current one: terraform_data.both")
	if d.Status(name).RefusedVersion != 0 || strings.Contains(diff, "hunter2") {
		t.Errorf("status still points to version %d, or the difference shows a value:\n%s",
			d.Status(name).RefusedVersion, diff)
	}
	shell(`lockd run "$1" -- "$0" import "$2" "$3" some-id`, keys, address).Expect(0)
	d.Lockd("state", "diff", name, refused, "--json").Expect(0, `"missing": []`)

	d.Lockd("run", name, "--", "lockd", "state", "restore", name, refused).Expect(0, "is now version")
	d.Lockd("state", "versions", name).Expect(0, "current; a copy of version "+refused, "refused: ")
	shell(`lockd run "$1" -- "$0" plan -detailed-exitcode "$2"`, keys).Expect(0)
}

func TestPutTakesTheLeaseOrJoinsIt(t *testing.T) {
	t.Parallel()
	d, dir := place{}.start(t), t.TempDir()
	file := rig.WriteFile(t, dir, "state", `{"version": 4}`)
	d.Lockd("state", "list").Expect(0, "there are no states")
	d.Lockd("state", "put", name, file, "--who", "me").Expect(0, "is now version 1")
	last := d.AwaitFree(name)
	if last.Who != "me" || last.Operation != "state put" || last.End != lease.EndReleased {
		t.Errorf("the lease was %+v", last)
	}
	script := `printf '\357\273\277{}' | lockd state put "$0" -; lockd state put other "$1"; lockd status "$0"`
	d.Lockd("run", name, "--", "sh", "-ec", script, name, file).
		Expect(0, "byte order mark", "is now version 2", "other is now version 1", "is held by")
	d.Lockd("state", "list", "--prefix", "prod/").Expect(0, name+" 2 ")

	d.Lockd("state", "put", name, rig.WriteFile(t, dir, "empty", "")).Expect(1, "is empty")
	d.Lockd("state", "put", name, dir).Expect(1, "is a directory")
	err := os.Truncate(filepath.Join(dir, "empty"), 512<<20+1)
	if err != nil {
		t.Fatal(err)
	}
	d.Lockd("state", "put", name, filepath.Join(dir, "empty")).Expect(1, "the limit is 512 MiB")
	d.Lockd("state", "restore", name, "9").Expect(1, "no content for version 9")
	d.Lockd("state", "diff", name).Expect(1, "no refused version")
	d.Lockd("hold", name, "--for", "1h", "--reason", "a freeze").Expect(0)
	d.Lockd("state", "put", name, file).Expect(1, "a freeze", "--wait")
	kept := rig.Must(d.Client.Versions(t.Context(), name, 0))(t)
	if len(kept.Versions) != 2 || d.State(name, 0) != "\ufeff{}" {
		t.Errorf("the versions are %+v", kept)
	}
}

func TestKeysAreRotatedWithNoRestart(t *testing.T) {
	t.Parallel()
	p, newKey := servers{}.place(t, "key"), base64.StdEncoding.EncodeToString([]byte(noise(2, 32)))
	d := p.start(t)
	post(d, name, "", "one").want(t, http.StatusOK, "")
	old := rig.Must(d.Client.Versions(t.Context(), name, 0))(t).Versions[0].Key
	reload := func(keys, logged string) {
		t.Helper()
		before := strings.Count(d.Output(), logged)
		rig.WriteFile(t, "", p.keyFile, keys)
		d.Signal(syscall.SIGHUP)
		rig.Eventually(t, logged, func() bool { return strings.Count(d.Output(), logged) > before })
	}
	reload(newKey, "the old keys stay in force")
	reload(newKey+"\r\n"+theKey+"\r\n", "state keys loaded")
	d.Lockd("state", "rekey", "--json").Expect(0, `"rekeyed": 1`)
	reload(newKey, "state keys loaded")
	if d.State(name, 1) != "one" || strings.Contains(d.Lockd("state", "list").Expect(0), old) ||
		strings.Contains(d.Output(), newKey) {
		t.Error("the state has changed or is under the old key, or a key was logged")
	}

	d.KillTree()
	rig.WriteFile(t, "", p.keyFile, theKey)
	p.launch(t, "").Expect(1, "--state-key-file has only "+old)
	place{store: p.store}.launch(t, "").Expect(1, "this daemon has no key")
}
