package lint

import (
	"os"
	"strings"
	"testing"
)

func TestFixKeepsCommentsAndLayout(t *testing.T) {
	// A line that starts with - goes, and one with + comes.
	const change = `=# Deploys.
=on: push
-concurrency: {group: g,   cancel-in-progress: true}  # one at a time
+concurrency: {group: g,   cancel-in-progress: false}  # one at a time
=
=jobs:
=    apply:
=        timeout-minutes: 30
=        steps:   # in order
+        -   uses: lockd/lockd/deploy/setup@main
+            with:
+              timeout: 27m
=        # The network first.
-        -   run: 'terraform apply -lock-timeout=3600'   # é
+        -   run: 'terraform apply -lock-timeout=10m'   # é
=        -   run: terraform apply -lock=false`
	side := func(drop string) string {
		var kept []string
		for line := range strings.SplitSeq(change, "\n") {
			if line[:1] != drop {
				kept = append(kept, line[1:])
			}
		}
		return strings.Join(kept, "\n")
	}
	for title, saved := range map[string]func(string) string{
		"plain":   func(text string) string { return text + "\n" },
		"Windows": func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") },
	} {
		inFolder(t, map[string]string{"a.yml": saved(side("+"))})
		report, err := Fix([]string{"."}, anyLine)
		got, _ := os.ReadFile("a.yml")
		if err != nil || string(got) != saved(side("-")) {
			t.Errorf("%s: got %v\n%s", title, err, got)
		}
		// Whether a lock may be turned on is for a person to say.
		if summary(report.Findings) != "14 state-not-locked" || len(report.Fixed) < 3 {
			t.Errorf("%s: %q is left, and %q fixed", title, summary(report.Findings), summary(report.Fixed))
		}
	}
}

func TestFixLeavesAFileThatItMayNotWrite(t *testing.T) {
	wide := "\xff\xfe" + strings.Join(strings.Split(badWorkflow, ""), "\x00") + "\x00"
	inFolder(t, map[string]string{"wide.yml": wide, "locked.yml": badWorkflow})
	err := os.Chmod("locked.yml", 0o400)
	if err != nil {
		t.Fatal(err)
	}
	report, err := Fix([]string{"."}, anyLine)
	if err == nil || len(report.Findings) != 2 || len(report.Fixed) > 0 {
		t.Fatalf("got %+v, %v", report, err)
	}
	for _, want := range []string{"wide.yml was not changed: it is UTF-16",
		"locked.yml was not changed: it is read-only"} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("got %q, want %q in it", err, want)
		}
	}
}
