package marker

import (
	"bytes"
	"cmp"
	"encoding/json"
	"flag"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "also check that the simulation catches each safeguard being taken out")

// mutant is the marker with one safeguard taken out: text that is in the file exactly once is replaced.
type mutant struct{ name, file, text, replacement string }

var mutants = []mutant{
	{"SafeForLongerThanATTL", "rules.go", "began.Add(ttl / 10 * 9)", "began.Add(ttl / 10 * 11)"},
	{"SafeFromTheAnswer", "renew.go", "s.renewed = s.last.began", "s.renewed = time.Now()"},
	{"NoAllowanceForResolution", "rules.go", "Add(r.ttl() + cell.Resolution).Sub(r.Now)", "Add(r.ttl()).Sub(r.Now)"},
	{"StaleByTheWaitersClock", "rules.go", "cell.Resolution).Sub(r.Now)", "cell.Resolution).Sub(r.sent)"},
	{"StampByTheHoldersClock", "renew.go", "= r.Now.UTC(), landBy", "= r.sent.UTC(), landBy"},
	{"WatchIgnoresBeats", "rules.go", "w.id == r.meta.ID && w.beat == r.meta.Beat", "w.id == r.meta.ID"},
	{"ForeignLockGoesStale", "judge.go", "case r.kind != format2:", "case false:"},
	{"LeftoverMetadataCounts", "format.go", " && m.ID == r.info.ID", ""},
	{"AnyEndingProvesExit", "rules.go", "e.End == lease.EndCrashed ||", "true ||"},
	{"AnyDaemonProvesExit", "rules.go", " && m.Store == own.Store", ""},
	{"NoWaitAfterConfirmedExit", "judge.go", "if fresh && ", "if false && "},
	{
		"FailedTakeIsSuccess", "take.go",
		"a.mayHaveWritten || !certain\n\t\tif err != nil {",
		"a.mayHaveWritten\n\t\tif certain {",
	},
	{"FailedRenewalIsSuccess", "renew.go", "limit, timeout)\n\tif err != nil {", "limit, timeout)\n\tif false {"},
	{
		"RenewsAnothersMarker", "renew.go",
		"if !r.isOwn(s.holder.ID) || !heldThroughout(",
		"if r.kind == free || !heldThroughout(",
	},
	{
		"RenewsARemovedMarker", "renew.go",
		"if !r.isOwn(s.holder.ID) || !heldThroughout(",
		"if r.kind != free && !r.isOwn(s.holder.ID) || r.kind != free && !heldThroughout(",
	},
	{"LateAnswerCounts", "renew.go", "!inTime(receipt.Now, limit)", "false"},
	{"LateWriteCounts", "rules.go", "inTime(r.Written, later(writes.LandBy, r.meta.LandBy))", "true"},
	{"SuccessorLeavesAtOnce", "take.go", "a.delayDelete(landed.Now)", ""},
	{"ResumedIsSafe", "session.go", "renewed: now.Add(-h.TTL)", "renewed: now"},
	{"ResumedDeletesAtOnce", "renew.go", "s.delayDelete(r.Now) //", "//"},
	{"DeleteNeverExpires", "release.go", "Delete(ctx, r.Record, until)", "Delete(ctx, r.Record, time.Time{})"},
	{"DeleteOutlastsTheTTL", "rules.go", "if fresh.Before(limit) {", "if fresh.IsZero() {"},
	{
		"DeleteIsRepeatedAtOnce", "release.go",
		"s.noDeleteUntil, s.lock.deleteInFlight = until, true",
		"s.lock.deleteInFlight = true",
	},
	{"DeletesAnothersLock", "release.go", "err == nil && r.isOwn(s.holder.ID)", "err == nil && r.kind != free"},
	{
		"ReleaseHidesALoss", "release.go",
		"case !r.isOwn(s.holder.ID):\n\t\treturn lost",
		"case foundLost:\n\t\treturn nil",
	},
	{"MissingLockIsARefusal", "renew.go", "cell.ErrRefused) && s.writes.Version != \"\"", "cell.ErrRefused) && false"},
	{"SafeWhileOneCellIs", "multi.go", "one.SafeUntil.Before(", "one.SafeUntil.After("},
	{"NoNoteAtTakeOver", "take.go", "noteEnding(ctx, a.holder, a.lock.Cell, *a.replaced)", "nil"},
}

// scripted are the mutants that need more coincidences than the simulation finds soon, or a service that it does not
// have, each with the test that catches it.
var scripted = map[mutant]string{
	{
		"EarlierAttemptCounts", "rules.go",
		"had been removed.\n\t\treturn false", "had been removed.\n\t\treturn true",
	}: "TestCopyOfAnEarlierWriteIsLost",
	{
		"AdoptsADoomedMarker", "take.go",
		"if !l.deleteInFlight {", "if true {",
	}: "TestTakeOutlivesItsOwnDelete",
	{
		"NoTestOfConditions", "take.go",
		"if !a.lock.conditionsTested {", "if false {",
	}: "TestServiceThatIgnoresConditions",
	{
		"WritesBeforeTesting", "take.go",
		"first && a.lock.conditionsTested &&", "first &&",
	}: "TestServiceThatIgnoresConditions",
}

// TestMutants always checks that each mutation still applies.
func TestMutants(t *testing.T) {
	for _, m := range slices.AppendSeq(slices.Clone(mutants), maps.Keys(scripted)) {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			overlay := m.overlay(t)
			if *runMutants {
				expectCaught(t, overlay, cmp.Or(scripted[m], "TestSimulation"))
			}
		})
	}
}

// overlay returns a file for the go command's -overlay, which applies the mutation and leaves the checkout as it is.
func (m mutant) overlay(t *testing.T) string {
	source := string(must(os.ReadFile(m.file))(t))
	n := strings.Count(source, m.text)
	if n != 1 {
		t.Fatalf("the mutation no longer applies: %s has %q %d times, want once", m.file, m.text, n)
	}
	dir := t.TempDir()
	mutated, overlay := filepath.Join(dir, "mutant.go"), filepath.Join(dir, "overlay.json")
	replace := map[string]string{must(filepath.Abs(m.file))(t): mutated}
	check(t, os.WriteFile(mutated, []byte(strings.Replace(source, m.text, m.replacement, 1)), 0o600))
	check(t, os.WriteFile(overlay, must(json.Marshal(struct{ Replace map[string]string }{replace}))(t), 0o600))
	return overlay
}

var brokenRule = regexp.MustCompile(`_test.go:\d+: .*`)

func expectCaught(t *testing.T, overlay, test string) {
	// Optimisation is off, since most mutants would take longer to compile than to catch.
	cmd := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-gcflags=-N -l -dwarf=false",
		"-overlay", overlay, ".", "-run="+test, "-failfast", "-timeout=1h", "-operations=1000000")
	output, _ := cmd.CombinedOutput() // it is meant to fail, and what it prints says how
	caught := brokenRule.Find(output)
	if caught == nil || !bytes.Contains(output, []byte("--- FAIL")) || bytes.Contains(output, []byte(tooMild)) {
		t.Fatalf("no rule was broken:\n%s", output)
	}
	t.Logf("caught: %s", caught)
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		check(t, err)
		return value
	}
}
