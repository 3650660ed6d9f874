package pulumi

import (
	"cmp"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/internal/cell"
	"github.com/lockd/lockd/internal/cell/celltest"
	"github.com/lockd/lockd/internal/driver"
)

func writeFile(t *testing.T, path, content string) {
	t.Helper()
	err := cmp.Or(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600))
	if err != nil {
		t.Fatal(err)
	}
}

// inProject moves to a folder with the project shop, whose backend is the folder "state".
func inProject(t *testing.T) (dir string) {
	dir, _ = filepath.EvalSymlinks(t.TempDir())
	t.Chdir(dir)
	t.Setenv("PULUMI_HOME", dir+"/home")
	t.Setenv("PULUMI_BACKEND_URL", "")
	t.Setenv("PULUMI_ACCESS_TOKEN", "")
	writeFile(t, "Pulumi.yaml", "name: shop\n")
	writeFile(t, "home/credentials.json", fmt.Sprintf(`{"current": "file://%s/state"}`, dir))
	writeFile(t, "state/.pulumi/meta.yaml", "version: 1\n")
	return dir
}

func TestStackIsFoundAsPulumiFindsIt(t *testing.T) {
	for line, want := range map[string]string{
		"up -s dev -C below":                                 "pulumi/file$DIR/state/shop/dev",
		"PULUMI_STACK=qa up":                                 "pulumi/file$DIR/state/shop/qa",
		"PULUMI_STACK=qa PULUMI_OPTION_STACK=prod up":        "pulumi/file$DIR/state/shop/prod",
		"up -s organization/other/eu":                        "pulumi/file$DIR/state/other/eu",
		"PULUMI_OPTION_CWD=app up -s organization/eu":        "pulumi/file$DIR/app/here/app/eu",
		"PULUMI_OPTION_CWD=app up -s eu --cwd json":          "pulumi/file$DIR/state/json/eu",
		"PULUMI_BACKEND_URL=s3://b/team?prefix=org/ up -s a": "pulumi/s3/b/org/team/shop/a",
		"PULUMI_BACKEND_URL=https://api.pulumi.com up":       "",
		"PULUMI_HOME=none PULUMI_ACCESS_TOKEN=x up":          "",
		"preview": "",

		"up":                       "error: no stack is selected",
		"PULUMI_HOME=none up -s a": "error: neither Pulumi.yaml nor a login",
		"PULUMI_BACKEND_URL=file://mistyped up -s a":      "error: the backend's folder",
		"PULUMI_BACKEND_URL=postgres://me:secret@db up":   `error: lockd looks after`,
		"PULUMI_BACKEND_URL=s3://me:secret@%/ up":         "error: the backend's URL is not like",
		"PULUMI_BACKEND_URL=s3://b?anonymous=true up -sa": `error: lockd cannot honour the option "anonymous"`,
		"up -s ..":                  "error: \"..\" is not a stack",
		"up -s organization/../dev": "error: \"organization/../dev\" is not a stack",
		"up -s acme/dev":            "error: \"acme/dev\" is not a stack",
	} {
		t.Run(line, func(t *testing.T) {
			want := strings.ReplaceAll(want, "$DIR", inProject(t))
			writeFile(t, "app/Pulumi.yml", "\ufeffname: app\r\nbackend:\r\n  url: file://./here\r\n")
			writeFile(t, "app/here/.keep", "")
			writeFile(t, "json/Pulumi.json", "\ufeff{\r\n\t\"name\": \"json\"\r\n}")
			target, err := Open(commandLine(t, line))
			got := fmt.Sprint("error: ", err)
			switch {
			case err == nil && target.Name != driver.Name(want) && target.Name+want != "":
				t.Errorf("got %q, want %q", target.Name, want)
			case err != nil && (want == "" || !strings.HasPrefix(got, want) || strings.Contains(got, "secret")):
				t.Errorf("got %q, want %q", got, want)
			}
		})
	}
}

func TestHomeIsTheUsersWhateverHOMESays(t *testing.T) {
	me, err := user.Current()
	if err != nil {
		t.Skip(err)
	}
	t.Setenv("PULUMI_HOME", "")
	t.Setenv("HOME", "/github/home")
	if home() != filepath.Join(me.HomeDir, ".pulumi") ||
		folderLocation("~/a", "/").root != filepath.Join(me.HomeDir, "a") {
		t.Errorf("got %s and %s, want both below %s", home(), folderLocation("~/a", "/").root, me.HomeDir)
	}
}

func TestS3Endpoints(t *testing.T) {
	for options, want := range map[string]string{
		"disableSSL=true":                       "",
		"endpoint=h:9000":                       "https://h:9000",
		"endpoint=h&disableSSL=true":            "http://h",
		"endpoint=https://h&disableSSL=true":    "https://h",
		"endpoint=https://h&disable_https=true": "http://h",
	} {
		where, err := locationOf("s3://b?"+options, "/")
		if err != nil || where.s3Endpoint() != want {
			t.Errorf("%s: got %q, %v; want %q", options, where.s3Endpoint(), err, want)
		}
	}
}

func TestFileCell(t *testing.T) {
	celltest.Run(t, func(t *testing.T) cell.Cell {
		dir := t.TempDir()
		return folder{}.Cell("name", dir+"/"+markerFile, dir+"/"+noteFile)
	})
}
