package pulumi

import (
	"strings"
	"testing"
)

func TestCommandLines(t *testing.T) {
	for line, want := range map[string]command{
		"--non-interactive up -s dev":            {locks: true, stack: "dev"},
		"--color never -C app destroy -ysdev":    {locks: true, stack: "dev", dir: "app"},
		"up --skip-preview --stack=dev -mstrict": {locks: true, stack: "dev"},
		"up -m -sorry --diff":                    {locks: true},
		"stack rm --yes old":                     {locks: true, stack: "old"},
		"stack init --secrets-provider x new":    {locks: true, stack: "new"},
		"stack rename new":                       {locks: true},
		"state delete urn":                       {locks: true},
		"preview":                                {},
		"stack output up":                        {},
		"up --help":                              {},
	} {
		if got, err := parse(strings.Fields("pulumi " + line)); err != nil || got != want {
			t.Errorf("%s: got %+v, %v; want %+v", line, got, err, want)
		}
	}
}

func TestBackendURLs(t *testing.T) {
	for url, want := range map[string]string{
		"file://.":                          "/dir/f",
		"file:///var/state/?no_tmp_dir=1":   "/var/state/f",
		"s3://b":                            "s3://b/f",
		"s3://b/team/?endpoint=host:9000":   "s3://b/team/f host:9000",
		"s3://b?endpoint=h&disableSSL=true": "s3://b/f http://h",
		"s3://b/team?prefix=org/":           "s3://b/org/team/f",
		"postgres://me:secret@host/db":      `lockd can look after the locks of file:// and s3:// backends only, and this one is "postgres"`,
		"s3://me:secret@%/":                 "the backend's URL is not like s3://BUCKET/PREFIX",
	} {
		place, err := placeOf(url, "/dir")
		got := strings.TrimSpace(place.address("f") + " " + place.Access.Endpoint)
		if err != nil {
			got = err.Error()
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", url, got, want)
		}
	}
}

func TestAStackCannotNameAnotherFolder(t *testing.T) {
	for _, reference := range []string{"..", "organization/../dev", "acme/dev", "organization/a/b/c", "organization/"} {
		if project, stack, err := (project{Name: "shop"}).qualify(reference); err == nil {
			t.Errorf("%s: got %s and %s", reference, project, stack)
		}
	}
}
