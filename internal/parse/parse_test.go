package parse

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

func wantError(t *testing.T, text string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("%q: got %v, want an error with %q", text, err, want)
	}
}

func TestDuration(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"0": 0, "0d": 0, "90s": 90 * time.Second, "1d": day, "1.5d": 36 * time.Hour, "2w": 14 * day,
		"5 min": 5 * time.Minute, "1h 30m": 90 * time.Minute, "1d12h": 36 * time.Hour, "3 Days": 3 * day,
		"1 hour and 5 minutes": 65 * time.Minute, "1 hour, 5 mins": 65 * time.Minute, " 15m\r\n": 15 * time.Minute,
		`"15m"`: 15 * time.Minute, "5\u00a0min": 5 * time.Minute, "2H": 2 * time.Hour, "250 ms": time.Second / 4,
	} {
		got, err := Duration(text)
		if err != nil || got != want {
			t.Errorf("%q: got %v, %v, want %v", text, got, err, want)
		}
	}
	for text, want := range map[string]string{
		"": "not a duration", "d": "not a duration", "1h 30": "not a duration", "1,5h": "not a duration",
		"1 000s": "not a duration", "1M": "not a duration", "1 month": "not a duration", "1h -5m": "not a duration",
		"15": "has no unit", "-1d": "is negative", "-5s": "is negative", "106752d": "too long",
		"100000d 100000d": "too long", "9999999999h": "too long", strings.Repeat("1d", 1000): "not a duration",
	} {
		_, err := Duration(text)
		wantError(t, text, err, want)
	}
}

func TestDurationReadsWhatGoPrints(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	spaced := strings.NewReplacer("h", " h ", "ms", " ms", "m", " min ")
	for range 2000 {
		want := time.Duration(random.Int64() >> random.IntN(63))
		for _, text := range []string{want.String(), spaced.Replace(want.String())} {
			got, err := Duration(text)
			if err != nil || got != want {
				t.Fatalf("%q: got %v, %v", text, got, err)
			}
		}
	}
}

func TestSwitch(t *testing.T) {
	for text, want := range map[string]bool{
		"yes": true, "ON": true, "True\n": true, "1": true, `"true"`: true, "no": false, "off": false, "0": false,
	} {
		got, err := Switch(text)
		if err != nil || got != want {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "2", "maybe"} {
		_, err := Switch(text)
		wantError(t, text, err, "true or false")
	}
}

func TestTime(t *testing.T) {
	want := time.Date(2026, 1, 2, 15, 4, 0, 0, time.UTC)
	for _, text := range []string{
		"2026-01-02T15:04:00Z", "2026-01-02T15:04:00+0000", "2026-01-02 16:04:00+01:00", "2026-01-02 10:04:00 -0500",
		"2026-01-02t15:04z", "2026-01-02 15:04:00 UTC\n", "2026-01-02T17:04:00,000+02", want.String(),
	} {
		got, err := Time(text)
		if err != nil || !got.Equal(want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"2026-01-02T15:04:00": "no zone", "2026-01-02 15:04:00 CST": "RFC 3339", "2026-02-30T15:04:00Z": "RFC 3339",
		"tomorrow": "RFC 3339",
	} {
		_, err := Time(text)
		wantError(t, text, err, want)
	}
}

func TestDaemonURLs(t *testing.T) {
	for text, want := range map[string][]string{
		"localhost:7420":           {"http://localhost:7420"},
		"127.0.0.1:7420\n":         {"http://127.0.0.1:7420"},
		"[::1]:7420/":              {"http://[::1]:7420"},
		"https://a/, https://b:1,": {"https://a", "https://b:1"},
	} {
		got, err := DaemonURLs(text)
		if err != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v", text, got, err)
		}
	}
	for text, want := range map[string]string{
		"lockd.example:7420": "start it with https://", ",": "not a URL", "localhost": "not a URL",
		"ftp://a": "not a URL", "https://user:secret@a": `"a" is not a URL`, "user:secret@localhost:1": `"localhost:1"`,
	} {
		_, err := DaemonURLs(text)
		wantError(t, text, err, want)
	}
}
