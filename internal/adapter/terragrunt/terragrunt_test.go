package terragrunt

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTheLinkTakesThePlaceOfTheFlag(t *testing.T) {
	got := Parse(strings.Fields("terragrunt --tf-path a run -tf-path=b -- plan --tf-path c")).Through("link")
	if want := "terragrunt --tf-path link run -tf-path=link -- plan --tf-path c"; strings.Join(got, " ") != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestTerraformBinaryIsFollowedOnlyIfAllUnitsAgree(t *testing.T) {
	t.Setenv("PATH", "") // so Terragrunt's own choice is terraform
	t.Setenv(PathVariable, "")
	const (
		tofu     = `terraform_binary = "tofu"`
		includes = `include "root" { path = find_in_parent_folders("root.hcl") }`
	)
	type files map[string]string
	for story, c := range map[string]struct {
		files files
		want  string
	}{
		"nowhere":             {files{"live/a/terragrunt.hcl": "# " + tofu, "live/a/.terragrunt-cache/x/terragrunt.hcl": tofu}, "terraform"},
		"above":               {files{"root.hcl": "\ufeff" + tofu + "\r\n", "live/a/terragrunt.hcl": includes, "live/b/terragrunt.hcl": tofu}, "tofu"},
		"in the old layout":   {files{"live/terragrunt.hcl": tofu, "live/a/terragrunt.hcl": "include {\n path = find_in_parent_folders()\n}"}, "tofu"},
		"the same as without": {files{"root.hcl": `terraform_binary = "terraform"`, "live/a/terragrunt.hcl": ""}, "terraform"},
		"not for all":         {files{"root.hcl": tofu, "live/a/terragrunt.hcl": includes, "live/b/terragrunt.hcl": "{"}, "b/terragrunt.hcl does not seem to include"},
		"two":                 {files{"live/a/terragrunt.hcl": tofu, "live/b/terragrunt.hcl": `terraform_binary = "tf"`}, `but "tf" in`},
		"computed":            {files{"live/terragrunt.hcl": "\nterraform_binary = local.tf"}, "terragrunt.hcl:2 is an expression"},
	} {
		dir := t.TempDir()
		for name, content := range c.files {
			path := filepath.Join(dir, name)
			if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(content), 0o600) != nil {
				t.Fatalf("cannot write %s", path)
			}
		}
		got, err := Parse([]string{"terragrunt", "--working-dir", dir + "/live", "plan"}).Terraform(t.Context())
		if got != c.want && (err == nil || !strings.Contains(c.want, " ") || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s: got %q, %v; want %q", story, got, err, c.want)
		}
	}
}
