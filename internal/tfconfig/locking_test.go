package tfconfig

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestLocking(t *testing.T) {
	for want, lines := range map[Locking][]string{
		Stateless: {
			"terraform",
			"terraform -version",
			"terraform -help apply",
			"terraform apply --help",
			"tofu fmt",
			"tofu init -backend=false",
			"tofu force-unlock x",
		},
		Unlocked: {
			"terraform output",
			"terraform init -upgrade",
			"terraform console",
			"tofu state list",
			"tofu workspace select a",
			"tofu not-yet-invented",
		},
		OwnLock: {
			"tofu console",
			"terraform init -migrate-state",
			"terraform workspace new a",
			"terraform state mv -state-out other a b",
		},
		Replaceable: {
			"terraform -chdir=a plan",
			"terraform apply -var -h",
			"tofu state rm a",
			"tofu workspace delete a",
			"tofu untaint a",
		},
	} {
		for _, line := range lines {
			got := ParseTerraform(strings.Fields(line)).Locking()
			if got != want {
				t.Errorf("%s: got %d, want %d", line, got, want)
			}
		}
	}
}

func TestLockIsTurnedOffBeforeOperandsAndAfterVariables(t *testing.T) {
	t.Setenv("TF_CLI_ARGS", "-lock=true -var 'a=b c'")
	t.Setenv("TF_CLI_ARGS_state_mv", "-dry-run")
	t.Setenv("TF_CLI_ARGS_apply", "saved")
	for line, want := range map[string]string{
		"tf -chdir=a plan":                      "tf -chdir=a plan -lock=false",
		"tf plan --lock -lock=true -lock=false": "tf plan -lock=false",
		"tf plan -out -lock -lock-timeout 5m":   "tf plan -lock=false -out -lock -lock-timeout 5m",
		"tf state mv -lock=true -- -lock b":     "tf state mv -lock=false -- -lock b",
		"tf apply":                              "",
	} {
		got, err := ParseTerraform(strings.Fields(line)).WithoutLock()
		if strings.Join(got, " ") != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v; want %q", line, got, err, want)
		}
	}
}

func TestDamagedPlansAreRefused(t *testing.T) {
	const backend = "\x6a\x1c\x0a\x02s3\x12\x0d\x0a\x0b\x81\xa3key\xa5state\x1a\x07default"
	read := func(plan string) (State, error) {
		path := filepath.Join(t.TempDir(), "saved")
		file, err := os.Create(path)
		if err != nil {
			t.Fatal(err)
		}
		archive := zip.NewWriter(file)
		entry, _ := archive.Create("tfplan")
		_, err = entry.Write([]byte(plan))
		if err != nil || archive.Close() != nil || file.Close() != nil {
			t.Fatal("cannot write the plan")
		}
		return ParseTerraform([]string{"tf", "apply", "-var", "a=b", path}).State()
	}
	s, err := read("\x08\x03" + backend)
	if err != nil || s.Type != "s3" || string(s.Config) != `{"key":"state"}` {
		t.Fatalf("got %+v, %v", s, err)
	}
	for length := range len(backend) {
		s, err := read(backend[:length])
		if err == nil {
			t.Errorf("cut to %d bytes: got %+v", length, s)
		}
	}
}
