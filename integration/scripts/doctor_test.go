package scripts

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	"github.com/lockd/lockd/integration/cluster"
	"github.com/lockd/lockd/internal/doctor"
)

func TestDoctor(t *testing.T) {
	stories(t, map[string]func(*site){
		"a row for each stack":   doctorRows,
		"a run that would fail":  doctorFailures,
		"errors and the version": jsonErrors,
	})
}

func (s *site) doctor(code int, script string) map[string]doctor.Report {
	s.t.Helper()
	var result struct{ Stacks []doctor.Report }
	err := json.Unmarshal([]byte(s.sh(script+" --json").Expect(code)), &result)
	if err != nil {
		s.t.Fatal(err)
	}
	byDir := map[string]doctor.Report{}
	for _, r := range result.Stacks {
		byDir[filepath.Base(r.Dir)] = r
	}
	return byDir
}

func doctorRows(s *site) {
	s.onS3(gated, "busy")
	s.Write("fresh/main.tf", "\ufeff"+strings.ReplaceAll(s.s3Backend("fresh/state"), "\n", "\r\n"))
	s.Write("local/main.tf", "provider \"terraform\" {}\n")
	s.Write("web/main.tf", s.otherServer().backend())
	s.Write("stored/main.tf", httpBackend)
	s.Write("unit/terragrunt.hcl", "")
	s.Write("modules/child/main.tf", thing("a"))
	s.Write("program/Pulumi.yaml", "name: shop\nruntime: yaml\nbackend:\n  url: file://"+s.Dir+"\n")
	s.Write("program/Pulumi.prod.yaml", "")
	s.atGate("a", "cd busy; exec lockd run --who ci -- "+apply)
	lock, _ := s.object("busy/state.tflock")

	got := s.doctor(0, "lockd doctor")
	for dir, want := range map[string]struct {
		backend string
		covered bool
	}{
		"busy": {"s3", true}, "fresh": {"s3", true}, "local": {"local", false}, "web": {"http", false},
		"stored": {"http", true}, "unit": {"unknown", false}, "program": {"pulumi", true},
	} {
		if got[dir].Backend != want.backend || got[dir].Covered != want.covered {
			s.t.Errorf("%s: got %+v, want %+v", dir, got[dir], want)
		}
	}
	busy, fresh := got["busy"], got["fresh"]
	if len(got) != 7 || busy.Name != s.s3Name("busy") ||
		!strings.Contains(busy.Lock, "ci") || !strings.Contains(busy.Daemon, "held by ci") {
		s.t.Errorf("got %+v", got)
	}
	if fresh.Credentials != "work" || fresh.ConditionalWrites != "work" || fresh.Lock != "" {
		s.t.Errorf("got %+v", fresh)
	}
	s.sh("lockd doctor busy web").Expect(0, "covered work", "passed through")
	after, _ := s.object("busy/state.tflock")
	if after != lock || s.s3State("fresh") != "" || s.Has("fresh/.terraform") {
		s.t.Error("doctor has changed something")
	}
	s.expectLocked("fresh", false)
}

func doctorFailures(s *site) {
	s.Write("net/main.tf", s.s3Backend("net/state"))
	s.Write("web/main.tf", s.otherServer().backend())
	for script, dir := range map[string]string{
		"AWS_SECRET_ACCESS_KEY=wrong lockd doctor net":                     "net",
		"LOCKD_ADDR=http://" + cluster.FreeAddress() + " lockd doctor net": "net",
		"lockd doctor --strict web":                                        "web",
	} {
		report := s.doctor(1, script)[dir]
		if report.Problem == "" {
			s.t.Errorf("%s: got %+v", script, report)
		}
	}
	s.sh("mkdir empty; lockd doctor empty").Expect(1, "there is no root module")
	s.sh("lockd doctor net/main.tf").Expect(1, "is not a folder")
}

func jsonErrors(s *site) {
	for _, command := range []string{"doctor missing --json", "status --bogus --json", "history --json 'a//b'"} {
		var failure struct{ Error string }
		output := s.sh("lockd " + command).Expect(1)
		err := json.Unmarshal([]byte(output), &failure)
		if err != nil || failure.Error == "" {
			s.t.Errorf("lockd %s printed %q", command, output)
		}
	}
	if s.sh("lockd version").Expect(0) != s.sh("lockd --version").Expect(0) {
		s.t.Error("the two ways to ask for the version differ")
	}
}
