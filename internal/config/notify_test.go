package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadBeside(t *testing.T, config string) (*Config, error) {
	dir := t.TempDir()
	files := map[string]string{"lockd.yaml": config, "hook": "\ufeffhttps://hooks.example/hidden\r\n", "empty": "\n"}
	for name, content := range files {
		err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600)
		if err != nil {
			t.Fatal(err)
		}
	}
	return Load(filepath.Join(dir, "lockd.yaml"))
}

func TestEntriesWithOneURLAreOneReceiver(t *testing.T) {
	c, err := loadBeside(t,
		"notify:\n- {match: 'a/**', url_file: hook}\n- {match: b, url: 'https://hooks.example/hidden'}")
	if err != nil {
		t.Fatal(err)
	}
	r := c.Receivers()
	if len(r) != 1 || !r[0].Matches("a/x") || !r[0].Matches("b") || r[0].Matches("c") {
		t.Errorf("the receivers are %+v", r)
	}
}

func TestBadNotifyEntryNamesItsCauseAndNotItsURL(t *testing.T) {
	for entry, want := range map[string]string{
		"{url: 'https://h/hidden'}":                                                "no match",
		"{match: a}":                                                               "either url or url_file",
		"{match: a, url: 'h/hidden'}":                                              "not a URL",
		"{match: a, url: 'https://h/%hidden'}":                                     "not a URL",
		"{match: a, url_file: 'https://h/hidden'}":                                 "path of a file",
		"{match: a, url_file: missing}":                                            "no such file",
		"{match: a, url_file: hook, secret_file: empty}":                           "is empty",
		"{match: a, uri: 'https://h/hidden'}":                                      `did you mean "url"`,
		"{match: a, url_file: hook}\n- {match: b, url_file: hook, secret: hidden}": "another secret",
	} {
		_, err := loadBeside(t, "notify:\n- "+entry)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hidden") {
			t.Errorf("%s: got %v, want %q", entry, err, want)
		}
	}
}
