package config

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/lockd/lockd/pkg/lease"
)

const layered = `policies:
  - match: "**"
    timeout: 1h
  - match: "prod/**"
    ttl: 5m
    soft_timeout: 15m
    timeout: 20m
    unwatched_ttl: 2h
    on_crash: review
    on_loss: Kill
    share_plans: true
  - match: prod/db
    timeout: 0s
    share_plans: false
    keep_versions: 300
`

func mustParse(t testing.TB, text string) *Config {
	t.Helper()
	config, err := Parse("c.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return config
}

func durationAt(d time.Duration, line int) lease.Setting[lease.Duration] {
	return lease.Setting[lease.Duration]{Value: lease.Duration(d), Source: fmt.Sprint("c.yaml:", line)}
}

func TestLaterEntriesWinKeyByKey(t *testing.T) {
	dev := lease.DefaultPolicy()
	dev.Timeout = durationAt(time.Hour, 3)
	prod := lease.Policy{
		TTL:          durationAt(5*time.Minute, 5),
		SoftTimeout:  durationAt(15*time.Minute, 6),
		Timeout:      durationAt(20*time.Minute, 7),
		UnwatchedTTL: durationAt(2*time.Hour, 8),
		OnCrash:      lease.Setting[lease.CrashAction]{Value: lease.CrashReview, Source: "c.yaml:9"},
		OnLoss:       lease.Setting[lease.LossAction]{Value: lease.LossKill, Source: "c.yaml:10"},
		SharePlans:   lease.Setting[bool]{Value: true, Source: "c.yaml:11"},
		KeepVersions: dev.KeepVersions,
	}
	db := prod
	db.Timeout = durationAt(0, 13)
	db.SharePlans = lease.Setting[bool]{Source: "c.yaml:14"}
	db.KeepVersions = lease.Setting[int]{Value: 300, Source: "c.yaml:15"}

	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(layered)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for form, text := range map[string]string{
		"clean": layered, "CRLF": strings.ReplaceAll(layered, "\n", "\r\n"), "BOM": "\ufeff" + layered,
		"UTF-16": string(wide), "final separator": layered + "---\n",
	} {
		config := mustParse(t, text)
		for name, want := range map[string]lease.Policy{"dev/a": dev, "prod/net": prod, "prod/db": db} {
			got := config.Policy(name)
			if got != want {
				t.Errorf("%s, %s:\n got %+v\nwant %+v", form, name, got, want)
			}
		}
	}
}

func TestNoPoliciesGiveTheDefaults(t *testing.T) {
	configs := []*Config{nil, {}}
	for _, text := range []string{"", "# nothing yet\n", "---\n", "policies:\n", "policies: []", "{}"} {
		configs = append(configs, mustParse(t, text))
	}
	for i, config := range configs {
		got := config.Policy("a")
		if got != lease.DefaultPolicy() {
			t.Errorf("case %d: got %+v", i, got)
		}
	}
}

func TestMergedKeysKeepTheirOwnLine(t *testing.T) {
	const text = "policies:\n- &base\n  match: a\n  ttl: 1m\n  timeout: 1h\n- <<: *base\n  match: b\n  timeout: 2h\n"
	got := mustParse(t, text).Policy("b")
	if got.TTL != durationAt(time.Minute, 4) || got.Timeout != durationAt(2*time.Hour, 8) {
		t.Errorf("got %+v", got)
	}
}

func TestBadFileIsRefusedWithLineAndFix(t *testing.T) {
	const head = "policies:\n  - match: a\n    "
	bomb := "a0: &a0 [x]\n"
	for i := range 30 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d, *a%[2]d]\n", i+1, i)
	}
	for _, c := range []struct{ text, place, advice string }{
		{head + "soft-timeout: 1m", ":3:", `did you mean "soft_timeout"?`},
		{head + "TTL: 1m", ":3:", `did you mean "ttl"?`},
		{head + "colour: red", ":3:", "use one of match, ttl,"},
		{"polices: []", ":1:", `did you mean "policies"?`},
		{head + "ttl: 300", ":3:", "write 300s for seconds"},
		{head + "timeout: 1y", ":3:", "1h30m or 3d"},
		{head + "timeout: -1m", ":3:", "negative"},
		{head + "ttl: 0s", ":3:", "remove the key"},
		{head + "unwatched_ttl: 0", ":3:", "remove the key"},
		{head + "ttl: 24h1s", ":3:", "above the limit of 24h"},
		{head + "ttl:", ":3:", "the value is missing"},
		{head + "ttl: [1m]", ":3:", "single value"},
		{head + "on_crash: reveiw", ":3:", `did you mean "review"?`},
		{head + "on_loss: stop", ":3:", "use one of interrupt, kill"},
		{head + "share_plans: maybe", ":3:", "write true or false"},
		{head + "keep_versions: 0", ":3:", "from 1 to 300"},
		{head + "keep_versions: 301", ":3:", "from 1 to 300"},
		{head + "keep_versions: 30d", ":3:", "whole number"},
		{head + "match: b", ":3:", "already set on line 2"},
		{head + "soft_timeout: 20m\n    timeout: 20m", ":3:", "try soft_timeout: 15m"},
		{"policies:\n  - ttl: 1m", ":2:", "has no match"},
		{"policies:\n  match: a", ":1:", "must be a list"},
		{"policies:\n  - prod/**", ":2:", "starting with `match:`"},
		{"- match: a", ":1:", "starting with `policies:`"},
		{"policies:\n  - match: prod/", ":2:", "trailing or doubled slash"},
		{"policies:\n  - match: ./prod", ":2:", "can match no name"},
		{"policies:\n  - match: ''", ":2:", "can match no name"},
		{"policies:\n  - match: prod**", ":2:", "write prod/**"},
		{"policies:\n  - match: 'prod/[a'", ":2:", "only wildcards"},
		{"policies:\n  - match: '!prod'", ":2:", "only wildcards"},
		{"policies:\n  - match: “prod”", ":2:", "plain quotes"},
		{"policies:\n  - match: **/db", ":2:", "needs quotes"},
		{"policies:\n\t- match: a", ":2:", "not tabs"},
		{"policies:\n  - match: caf\xe9 x\n", ":2:", "UTF-8"},
		{head + "ttl:\u00a01m\n    timeout: 1h", ":4:", "line 3 has a no-break space"},
		{"policies: []\naccess: ci", ":2:", "must be a list"},
		{"policies: []\n---\npolicies: []", ":3:", "second YAML document"},
		{"policies: &p [*p]", ":1:", "inside its own anchor"},
		{bomb, ":14:", "aliases expand"},
		{strings.Repeat("[", 100_000), ":1:", "depth"},
		{strings.Repeat("#", 1<<20+1), ": ", "limit of 1 MiB"},
	} {
		config, err := Parse("c.yaml", []byte(c.text))
		refusedAtPlace := config == nil && err != nil && strings.HasPrefix(err.Error(), "c.yaml"+c.place)
		if !refusedAtPlace || !strings.Contains(err.Error(), c.advice) {
			t.Errorf("%.60q: got %v, want c.yaml%s and %q", c.text, err, c.place, c.advice)
		}
	}
}

func TestLoadNamesThePath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "lockd.yaml")
	_, err := Load(path)
	if !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("missing file: got %v", err)
	}
	err = os.WriteFile(path, []byte(layered), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	config, err := Load(path)
	if err != nil || config.Policy("a").Timeout.Source != path+":3" {
		t.Errorf("got %+v, %v", config.Policy("a"), err)
	}
}

func TestConflicts(t *testing.T) {
	const soft, hard = "- {match: 'prod/**', soft_timeout: 30m}\n", "- {match: '**/db', timeout: 20m}\n"
	for name, c := range map[string]struct{ entries, want string }{
		"one entry":      {"- {match: a, soft_timeout: 1m, timeout: 1m}", "1m0s:2 1m0s:2 "},
		"overlap":        {soft + hard, "30m0s:2 20m0s:3 prod/x/x/db"},
		"the shortest":   {soft + hard + "- {match: prod/a, timeout: 5m}", "30m0s:2 5m0s:4 prod/a"},
		"no overlap":     {soft + "- {match: 'dev/**', timeout: 20m}", ""},
		"lifted later":   {soft + hard + "- {match: 'prod/**', timeout: 0s}", ""},
		"replaced later": {soft + hard + "- {match: '**/db', soft_timeout: 10m}", ""},
	} {
		conflicts, err := Conflicts("c.yaml", []byte("policies:\n"+c.entries))
		got := ""
		for _, c := range conflicts {
			got += fmt.Sprintf("%v:%d %v:%d %s",
				c.Soft.Value, c.Soft.Field.Line(), c.Hard.Value, c.Hard.Field.Line(), c.Name)
		}
		if err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
	mustParse(t, "policies:\n"+soft+hard)
}

func BenchmarkPolicyOf100Entries(b *testing.B) {
	text := "policies:\n"
	for i := range 100 {
		text += fmt.Sprintf("- {match: 'team-%d/**', ttl: 1m}\n", i)
	}
	config := mustParse(b, text)
	for b.Loop() {
		config.Policy("team-50/prod/network")
	}
}
