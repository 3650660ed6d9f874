package tfconfig

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOperationIsTheSubcommandAndNeverAnArgument(t *testing.T) {
	for line, want := range map[string]string{
		"terraform -chdir=infra plan -out apply": "plan in infra",
		"/opt/bin/terraform1.5.7 apply plan":     "apply in .",
		"aws-vault exec prod -- tofu destroy":    "destroy in .",
		"terragrunt run --all apply":             "apply in .",
		"pulumi -s prod preview":                 "plan in .",
		"terraform workspace select plan":        "terraform in .",
		"./deploy.sh --password hunter2 plan":    "deploy.sh in .",
		"make -C infra/terraform plan apply":     "make in .",
		"terragrunt --working-dir plan apply":    "apply in .",
		"tofu --chdir=infra apply":               "apply in infra",
		"tofu -chdir plan apply":                 "apply in plan",
		"terraform-docs markdown plan":           "terraform-docs in .",
	} {
		c := Parse(strings.Fields(line))
		if c.Operation+" in "+c.Dir != want {
			t.Errorf("%s: got %s in %s, want %s", line, c.Operation, c.Dir, want)
		}
	}
}

func TestBackendIsFoundWhereverTerraformLooks(t *testing.T) {
	const (
		empty       = "terraform {\n backend \"http\" {}\n}"
		computed    = "terraform {\n backend \"http\" { address = var.url }\n}"
		initialised = `{"backend":{"type":"http","config":{"address":"A","password":null,"retry_max":3}}}`
	)
	type files map[string]string
	for story, c := range map[string]struct {
		files      files
		args, want string
	}{
		"no configuration": {files{}, "plan", "[]"},
		"another backend": {
			files{"a.tf": "terraform {\n backend \"consul\" { address = \"A\" }\n}"}, "plan", "[consul]",
		},
		"comments and data sources": {
			files{"a.tf": "# backend \"http\" {}\n" +
				"data \"terraform_remote_state\" \"a\" {\n backend = \"http\"\n config = { address = \"A\" }\n}"},
			"plan", "[]",
		},
		"saved on Windows": {
			files{"a.tf": "\ufeffterraform {\r\n\tbackend \"http\" {\r\n\r\n\t\taddress = \"A\"\r\n\t}\r\n}\r\n"},
			"plan", "[http] address=A",
		},
		"JSON": {
			files{"a.tf.json": `{"terraform":[{"backend":{"http":{"lock_address":"A"}}}]}`},
			"plan", "[http] lock_address=A",
		},
		"OpenTofu's own": {files{"a.tofu": computed, ".#a.tf": "backend {"}, "plan", "[http] address=?"},
		"initialised": {
			files{"a.tf": computed, ".terraform/terraform.tfstate": initialised}, "plan", "[http http] address=A",
		},
		"reconfigured": {
			files{"a.tf": empty, ".terraform/terraform.tfstate": initialised}, "init -reconfigure", "[http]",
		},
		"arguments": {
			files{"a.tf": empty},
			"init -backend-config address=A?x=1 -backend-config=retry_max=1", "[http] address=A?x=1",
		},
		"a file of settings": {
			files{"a.tf": empty, "prod.hcl": "password = \"P\"\r\n"},
			"init -backend-config=prod.hcl", "[http] password=P",
		},
	} {
		dir := t.TempDir()
		for name, content := range c.files {
			path := filepath.Join(dir, name)
			mkdirErr := os.MkdirAll(filepath.Dir(path), 0o700)
			writeErr := os.WriteFile(path, []byte(content), 0o600)
			if mkdirErr != nil || writeErr != nil {
				t.Fatalf("cannot write %s", path)
			}
		}
		b, err := Parse(append([]string{"terraform", "-chdir=" + dir}, strings.Fields(c.args)...)).Backend()
		got := fmt.Sprint(b.Types)
		for _, s := range b.Settings {
			got += " " + s.Key + "=" + s.Value
			if s.Computed {
				got += "?"
			}
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", story, got, err, c.want)
		}
	}
}

func TestAddressesSplitBackIntoTheirName(t *testing.T) {
	const daemon, name = "https://example.com/lockd", "a/tf/é ?#%2F"
	gotDaemon, gotName, ok := SplitAddress(Addresses(daemon, name)[0].Value + "?wait=5m")
	if !ok || gotDaemon != daemon || gotName != name {
		t.Errorf("got %q, %q", gotDaemon, gotName)
	}
}
