package azurerm

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

func TestWhichNeighboursAreRuledOut(t *testing.T) {
	state := location{Account: "account", Container: "states", Key: "app"}
	azure := func(account, key string) string {
		return `{"backend": {"type": "azurerm", "config": {"storage_account_name": "` + account +
			`", "container_name": "states", "key": "` + key + `"}}}`
	}
	for _, c := range []struct {
		name, command, variable, backend string
		initialisedSince, want           bool
	}{
		{name: "the same state", command: "apply", backend: azure("account", "app")},
		{name: "the same account in capitals", command: "apply", backend: azure("Account", "app")},
		{name: "a key that spells a workspace", command: "apply", backend: azure("account", "appenv:blue")},
		{name: "another key", command: "apply -auto-approve", backend: azure("account", "db"), want: true},
		{name: "another account", command: "plan", backend: azure("other", "app"), want: true},
		{name: "another backend", command: "apply", backend: `{"backend": {"type": "s3"}}`, want: true},
		{name: "local state", command: "apply", want: true},
		{name: "another workspace", command: "apply", variable: "TF_WORKSPACE=red",
			backend: azure("account", "app"), want: true},
		{name: "a new workspace", command: "workspace new blue", variable: "TF_WORKSPACE=red",
			backend: azure("account", "app")},
		{name: "init", command: "init -migrate-state", backend: azure("account", "db")},
		{name: "a plan that cannot be read", command: "apply saved", backend: azure("account", "db")},
		{name: "a plan in a variable", command: "apply", variable: "TF_CLI_ARGS_apply=saved",
			backend: azure("account", "db")},
		{name: "another data folder", command: "apply", variable: "TF_DATA_DIR=x", backend: azure("account", "db")},
		{name: "initialised since", command: "apply", backend: azure("account", "db"), initialisedSince: true},
		{name: "a torn file", command: "apply", backend: "{"},
	} {
		dir := t.TempDir()
		must(t, os.Mkdir(filepath.Join(dir, ".terraform"), 0o700))
		if c.backend != "" {
			must(t, os.WriteFile(filepath.Join(dir, ".terraform", "terraform.tfstate"), []byte(c.backend), 0o600))
		}
		locked := time.Now().Add(time.Minute)
		if c.initialisedSince {
			locked = time.Now().Add(-time.Minute)
		}
		argv := strings.Fields("terraform " + c.command)
		other := otherTerraform{argv: argv, environment: []string{c.variable}, dir: dir}
		got := other.isElsewhere(state, "blue", locked)
		if got != c.want {
			t.Errorf("%s: ruled out is %t, want %t", c.name, got, c.want)
		}
	}
}

func TestStartOfAProcess(t *testing.T) {
	before := time.Now()
	sleeper := exec.CommandContext(t.Context(), "sleep", "600")
	must(t, sleeper.Start())
	t.Cleanup(func() { _ = sleeper.Wait() }) // it is killed
	after := time.Now()
	other, err := procfs.NewProc(sleeper.Process.Pid)
	if err != nil {
		t.Skipf("this test needs /proc: %v", err)
	}
	if !startedAfter(other, before.Add(-time.Minute)) || startedAfter(other, after) {
		t.Error("the process is not found to have started when it did")
	}
}
