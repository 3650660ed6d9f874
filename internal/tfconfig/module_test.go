package tfconfig

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFiles(t *testing.T, files map[string]string) (dir string) {
	t.Helper()
	dir = filepath.Join(t.TempDir(), "checkout")
	for name, content := range files {
		path := filepath.Join(dir, name)
		mkdirErr := os.MkdirAll(filepath.Dir(path), 0o700)
		writeErr := os.WriteFile(path, []byte(content), 0o600)
		if mkdirErr != nil || writeErr != nil {
			t.Fatalf("cannot write %s", path)
		}
	}
	return dir
}

func TestModuleIsNamedAlikeInEveryCheckout(t *testing.T) {
	dir := writeFiles(t, map[string]string{".git": "gitdir: elsewhere", "live/net/.terragrunt-cache/x/y/main.tf": ""})
	for folder, want := range map[string]string{
		dir: "checkout", dir + "/live/net": "live/net", dir + "/live/net/.terragrunt-cache/x/y": "live/net",
		writeFiles(t, map[string]string{"live/net/main.tf": ""}) + "/live/net": "net",
	} {
		got := Command{Dir: folder}.Module()
		if got != want || ModuleOfUser(UserOfModule(got+":é/ ")) != want+":é/ " {
			t.Errorf("%s: got %q, want %q", folder, got, want)
		}
	}
}

func TestModulesOfTwoRepositoriesDiffer(t *testing.T) {
	moduleIn := func(origin string) string {
		config := "[core]\n\tbare = false\n[remote \"origin\"]\n\turl = " + origin + "\r\n"
		checkout := writeFiles(t, map[string]string{".git/config": config, "terraform/main.tf": ""})
		return Command{Dir: checkout + "/terraform"}.Module()
	}
	for _, origin := range []string{
		"https://ci:secret@example.com/acme/net.git", "git@example.com:acme/net", "https://example.com/net/",
	} {
		got := moduleIn(origin)
		other := moduleIn("git@example.com:app.git")
		if got != "net//terraform" || SameModule(got, other) || !SameModule(got, "terraform") {
			t.Errorf("%s: got %q, which must differ from another repository's and match a checkout with no origin",
				origin, got)
		}
	}
}

func TestDeclaredAddressesCoverTheirInstances(t *testing.T) {
	declared, err := Command{Dir: writeFiles(t, map[string]string{
		"a.tf":      "\ufeffresource \"aws_vpc\" \"main\" {}\r\nmodule db {}\r\ndata \"aws_vpc\" \"other\" {}\r\n",
		"b.tf.json": `{"resource": {"aws_eip": {"nat": {}}}}`,
		"c.tofu":    "moved {\n from = module.old[\"a\"].x.y\n to = x.y\n}\nremoved {\n from = aws_eip.gone\n}\n",
	})}.DeclaredAddresses()
	if err != nil {
		t.Fatal(err)
	}
	for address, want := range map[string]bool{
		"aws_vpc.main": true, `aws_vpc.main["a.b"]`: true, "module.db[0].aws_db.this": true, "aws_eip.nat": true,
		"module.old.x.y": true, "aws_eip.gone": true,
		"aws_vpc.other": false, "aws_vpc.main2": false, "module.net.aws_vpc.main": false,
	} {
		if declared.Contains(address) != want {
			t.Errorf("%s: want covered: %v", address, want)
		}
	}
}

func TestDeclaredStateTakesInitsArguments(t *testing.T) {
	dir := writeFiles(t, map[string]string{
		"main.tf":  "terraform {\n backend \"s3\" {\n key = \"a\"\n endpoints = { s3 = \"E\" }\n }\n}\n",
		"prod.hcl": "bucket = \"B\"\r\n",
	})
	arguments := "init -backend-config=prod.hcl -backend-config key=b -backend-config=use_lockfile=true"
	argv := append([]string{"terraform", "-chdir=" + dir}, strings.Fields(arguments)...)
	state, err := ParseTerraform(argv).DeclaredState()
	const want = `{"bucket":"B","endpoints":{"s3":"E"},"key":"b","use_lockfile":true}`
	if err != nil || state.Type != "s3" || string(state.Config) != want {
		t.Errorf("got %s %s, %v; want %s", state.Type, state.Config, err, want)
	}
}
