package manual

import (
	"regexp"
	"strings"
	"testing"
)

// command is a line that a page tells its reader to type, and what the page says that it prints.
type command struct {
	line, output string
	showsOutput  bool
}

func commands(b block) (all []command) {
	for line := range strings.Lines(b.text) {
		typed, prompted := strings.CutPrefix(line, "$ ")
		switch {
		case b.language == "sh":
			all = append(all, command{line: withoutComment(line)})
		case prompted || len(all) == 0:
			all = append(all, command{line: withoutComment(typed), showsOutput: true})
		default:
			all[len(all)-1].output += line
		}
	}
	return all
}

func withoutComment(line string) string {
	code, _, _ := strings.Cut(line, " # ")
	return strings.TrimRight(code, " \n")
}

// varying finds what differs from one run to the next: a time of day, or a duration in seconds or a few minutes.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d[ T][\d:.]+Z?|\b(\d+m)?\d[\d.]*m?s\b|\b\dm\b`)

// matches reports whether a command printed what a page shows. The page may break lines and align columns as it likes,
// and "…" stands for any text.
func matches(shown, printed string) bool {
	pattern := regexp.QuoteMeta(normalise(shown))
	pattern = regexp.MustCompile(` ?… ?`).ReplaceAllString(pattern, ".*")
	return regexp.MustCompile("^" + pattern + "$").MatchString(normalise(printed))
}

func normalise(output string) string {
	return varying.ReplaceAllString(strings.Join(strings.Fields(output), " "), "TIME")
}

func TestTranscriptsMatchOnlyWhatWasPrinted(t *testing.T) {
	const printed = "a.b   ended 1m3s ago\nat 2031-01-02 03:04:05 UTC\nexit code 137\n"
	for shown, want := range map[string]bool{
		"a.b ended\n2s ago at 2026-03-02 02:14:07 UTC\nexit code 137": true,
		"…\nexit code 137\n":  true,
		"a.b … code 137\n…":   true,
		"…\nexit code 13":     false,
		"exit code 137":       false,
		"a.. ended …":         false,
		"… exit code … a.b …": false,
		"":                    false,
	} {
		if matches(shown, printed) != want {
			t.Errorf("%q matches: %v, want %v", shown, !want, want)
		}
	}
}
